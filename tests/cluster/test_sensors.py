"""`latest_run_of` and `runs_covering` find runs that a real scheduler created, long after those were due."""

from tests.cluster.cases import parametrize_cases
from tests.support.dag_driver import DagDriver


def wait_for_target_dates(dag, count):
    """Return the logical dates that the sensors waited for, once `count` of them have succeeded."""
    DagDriver(dag.cluster, "sensor_producer").unpause()
    dag.unpause()

    def get_run_states():
        return {run.state for run in dag.get_runs().values()}

    dag.wait_until(
        lambda: "failed" in get_run_states() or (len(dag.get_events()) == count and get_run_states() == {"success"}),
        f"{count} sensors to finish",
    )
    assert get_run_states() == {"success"}, dag.cluster.read_task_log(dag.dag_id, "sensor")
    return dag.get_events()


def run_and_clear_sensor(dag):
    wait_for_target_dates(dag, 1)
    dag.clear_tasks("sensor")
    return wait_for_target_dates(dag, 2)


@parametrize_cases(run_and_clear_sensor, "interval_sensor")
def test_latest_run_of_returns_same_run_after_clear(guarded):
    assert guarded == ["08T10", "08T10"]


@parametrize_cases(lambda dag: wait_for_target_dates(dag, 1), "covering_sensor")
def test_runs_covering_returns_every_run_in_interval(guarded):
    assert guarded == ["08T06,08T08,08T10"]


def trigger_manual_runs(dag):
    dag.call_api("POST", "/dagRuns", {"logical_date": "2024-03-08T11:30:00Z"})
    dag.trigger_run()
    return wait_for_target_dates(dag, 2)


@parametrize_cases(trigger_manual_runs, "manual_sensor")
def test_latest_run_of_handles_manual_runs_with_and_without_logical_date(guarded):
    assert sorted(guarded) == ["08T10", "08T12"]
