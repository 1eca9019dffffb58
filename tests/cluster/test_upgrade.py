"""Runs that release 0.1 stored stay correct, whether they were in flight or are cleared later."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.upgrade_fixture import DAG_FILE, FORCED_DAG_ID, HELD_DAG_IDS, restore_runs
from tests.support.dag_driver import DagDriver


def resume_held_runs(dag):
    """Return `load`'s states in the stored runs, before 02:00's failure is cleared, and after 01:00 is cleared too."""

    def get_load_states():
        return [states["load"] for states in dag.get_grid().values()]

    stored_states = get_load_states()
    dag.unpause()
    dag.wait_for_runs(3)
    dag.wait_for_scheduler_loops()
    resumed_states = get_load_states()
    has_report = "report" in dag.get_grid()[1]
    if has_report:
        dag.clear_tasks("report", run=1)
        dag.wait_for_runs(1)
    dag.clear_tasks("load", run=1)
    dag.clear_tasks("load", run=2, include_downstream=True)
    grid = dag.wait_for_runs(0, 1, 2, 3, 4)
    runs = dag.get_runs()
    return {
        "load_states": [stored_states, resumed_states, get_load_states()],
        "skipped_reports": [hour for hour, states in grid.items() if states.get("report") == "skipped"],
        "run_states": {run.state for run in runs.values()},
        "executed_in_skipped_runs": (runs[1].executed_labels | runs[3].executed_labels) - {"gate"},
        "events": [event for event in dag.get_events() if ":load" in event],
    }


def clear_forced_run(dag):
    dag.unpause()
    dag.clear_tasks("load", "report")
    return dag.wait_for_runs(3)[3], dag.get_events()


@pytest.fixture(scope="module", params=["stored_version", "new_version"])
def results(request, cluster):
    """Run each DAG's script: on the DAG version that 0.1 stored, or once the DAG processor has replaced it."""
    cluster.stop_component("dag-processor")
    restore_runs(cluster)
    shutil.copy(DAG_FILE, cluster.home / "dags")
    if request.param == "new_version":
        cluster.run_shell("airflow dags reserialize")
    query = "select count(*) from dag_version where dag_id = 'upgraded_sensor'"
    assert cluster.execute_sql(query) == [(2 if request.param == "new_version" else 1,)]

    scripts = dict.fromkeys(HELD_DAG_IDS, resume_held_runs) | {FORCED_DAG_ID: clear_forced_run}
    with ThreadPoolExecutor() as pool:
        futures = {dag_id: pool.submit(script, DagDriver(cluster, dag_id)) for dag_id, script in scripts.items()}
    yield futures

    (cluster.home / "dags" / DAG_FILE.name).unlink()
    for dag_id in scripts:
        cluster.call_api("DELETE", f"dags/{dag_id}")
        (cluster.home / "control" / f"{dag_id}.events").unlink(missing_ok=True)
    cluster.start_component("dag-processor")


@pytest.mark.parametrize("dag_id", HELD_DAG_IDS)
def test_held_skips_resolve_and_order_holds(results, dag_id):
    result = results[dag_id].result()

    assert result["load_states"] == [
        ["success", "skipped", "failed", None, None],
        ["success", "skipped", "failed", "skipped", None],
        ["success", "skipped", "success", "skipped", "success"],
    ]
    assert result["events"] == ["start:load@2", "done:load@2", "start:load@4", "done:load@4"]
    assert result["run_states"] == {"success"}


@pytest.mark.parametrize("dag_id", HELD_DAG_IDS)
def test_skips_need_no_worker(results, dag_id):
    assert results[dag_id].result()["executed_in_skipped_runs"] == set()


def test_stored_decision_keeps_tolerant_task_skipped(results):
    assert results["upgraded_short_circuit"].result()["skipped_reports"] == [1, 3]


def test_forced_instance_stays_forced(results):
    states, events = results[FORCED_DAG_ID].result()

    assert states == {"gate": "success", "load": "success", "report": "skipped"}
    assert events == ["start:load@3", "done:load@3"]
