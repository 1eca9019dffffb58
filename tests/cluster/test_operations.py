"""The runbook's commands, and `force` through an XCom backend, on a real scheduler."""

import json
import re
from pathlib import Path

import pytest

from tests.support.dag_driver import DagDriver
from tests.support.installation import PROJECT_ROOT

RUN_IDS = {hour: f"scheduled__2024-01-01T0{hour}:00:00+00:00" for hour in (2, 3, 4)}


@pytest.fixture(scope="module")
def dags(cluster):
    """Start every DAG at once, because most of their time is waiting."""
    dag_ids = cluster.deploy_dag_file(Path(__file__).parent / "dags/operations.py")
    drivers = {dag_id: DagDriver(cluster, dag_id) for dag_id in dag_ids}
    for driver in drivers.values():
        driver.unpause("fail:load@2")
    return drivers


def list_starts(dag, hour):
    return [match[1] for event in dag.get_events() if (match := re.fullmatch(rf"start:(.*)@{hour}", event))]


def test_runbook(cluster, dags):
    dag = dags["orders"]
    blocks = iter(re.findall(r"```sh\n(.*?)```", (PROJECT_ROOT / "docs/runbook.md").read_text(), re.DOTALL))

    def run_next_block():
        return {command: cluster.run_shell(command).stdout for command in next(blocks).splitlines()}

    dag.wait_for_state("extract", 4, "success")
    dag.wait_until(lambda: "Poking for" in cluster.read_task_log("order_report", "wait"), "the sensor's first poke")
    listing, alert = run_next_block().values()
    # The second blocked instance is the sensor.
    assert re.search(rf" 2 +failed +orders +{re.escape(RUN_IDS[2])} +load +failed", listing)
    assert alert == "Nothing has been blocked for that long.\n"
    [explanation] = run_next_block().values()

    dag.unset_flags("fail:load@2")
    [clear] = run_next_block()
    dag.wait_for_scheduler_loops()
    assert dag.get_runs()[2].state == "queued"
    [requeue] = run_next_block()
    assert f"  {clear}\n  {requeue}\n" in explanation
    assert [states["load"] for states in dag.wait_for_runs(2, 3, 4).values()] == ["success", "skipped", "success"]
    assert [event for event in dag.get_events() if event.startswith("done:load")] == ["done:load@2", "done:load@4"]

    run_next_block()
    assert dag.wait_for_runs(3)[3] == {"gate": "success", "extract": "success", "load": "success"}
    run_next_block()
    assert dag.wait_for_runs(3)[3] == {"gate": "success", "extract": "skipped", "load": "skipped"}
    assert list_starts(dag, 3) == ["gate", "extract", "load", "gate"]
    assert next(blocks, None) is None
    findings = json.loads(cluster.run_shell("skipguard audit --dag orders --format json").stdout)["findings"]
    assert [(each["kind"], each["task_id"]) for each in findings] == [("forced", "extract"), ("forced", "load")]


def test_force_runs_one_map_index_through_an_xcom_backend(cluster, dags):
    dag = dags["forced_backend"]
    dag.wait_for_runs(3)
    cluster.run_shell(f"skipguard force forced_backend {RUN_IDS[3]} late --map-index 2")
    states = dag.wait_for_runs(3)[3]
    assert [states[f"late[{index}]"] for index in range(3)] == ["skipped", "skipped", "success"]
    assert list_starts(dag, 3) == ["gate", "late[2]"]
