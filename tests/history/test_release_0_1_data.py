"""The commands on rows that release 0.1 wrote: `load` failed at 02:00, its skip at 03:00 is held, and 04:00 waits."""

from types import SimpleNamespace

import pytest
from airflow import settings

from tests.cluster.upgrade_fixture import FORCED_DAG_ID, HELD_DAG_IDS, restore_runs

RUN_IDS = {hour: f"scheduled__2024-01-01T0{hour}:00:00+00:00" for hour in (2, 3, 4)}


@pytest.fixture
def scheduler(site):
    """Restore the rows, and return a scheduler that examines every DAG."""
    site.execute_sql("update log_template set id = 2")  # The recorded runs refer to this id.
    restore_runs(SimpleNamespace(home="home", engine=settings.engine))
    site.execute_sql("update dag set is_paused = 0")
    return site.add_dag("")


def list_scheduled(site):
    return set(site.execute_sql("select dag_id, run_id, task_id from task_instance where state = 'scheduled'"))


def test_why_audit_and_clear_reach_the_failure_behind_a_held_skip(site, scheduler):
    for dag_id in HELD_DAG_IDS:
        assert "It will be skipped" in site.get_json(f"why {dag_id} {RUN_IDS[3]} load")["message"]
    scheduler.run_pass(3)
    failures = {(dag_id, RUN_IDS[2], "load") for dag_id in HELD_DAG_IDS}
    root_causes = site.get_json("why")["root_causes"]
    blockers = [each["blocker"] for each in site.get_json("audit")["would_wait"]]
    for instances in (blockers, [each["instance"] for each in root_causes]):
        assert {(each["dag_id"], each["run_id"], each["task_id"]) for each in instances} == failures
    for root_cause in root_causes:
        site.apply_remedy(root_cause)
    scheduler.run_pass(3)
    assert list_scheduled(site) == failures


def test_force_keeps_an_earlier_exemption(site, scheduler):
    site.get_text(f"force {FORCED_DAG_ID} {RUN_IDS[3]} report")
    site.get_text(f"clear {FORCED_DAG_ID} {RUN_IDS[3]} load")
    assert ": late file" in site.get_text(f"why {FORCED_DAG_ID} {RUN_IDS[3]} load")
    scheduler.run_pass(2)
    assert list_scheduled(site) == {(FORCED_DAG_ID, RUN_IDS[3], task_id) for task_id in ("load", "report")}
