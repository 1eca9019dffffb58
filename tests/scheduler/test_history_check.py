from datetime import timedelta

import pytest
from airflow.models.backfill import Backfill, BackfillDagRun
from airflow.ti_deps.dep_context import DepContext
from airflow.utils.types import DagRunTriggeredByType

from policies.scheduler import history_check
from tests.scheduler.dags import build_load_dag, create_dag, create_task
from tests.support.dag_imports import START, Asset, BashOperator


def create_history(scheduler, *load_states, **options):
    """Create a finished run for each state of `load`, and then a running one. Return that run's hour."""
    for hour, state in enumerate(load_states):
        scheduler.create_run(hour, "failed", tasks={"load": state, "publish": "success"}, **options)
    scheduler.create_run(len(load_states), **options)
    return len(load_states)


def is_started(scheduler, hour):
    scheduler.run_pass()
    return scheduler.get_state(hour, "load") == "scheduled"


def count_searches(statements):
    return sum("EXISTS" in statement and "GROUP BY" in statement for statement in statements)


@pytest.mark.parametrize(
    ("load_states", "expected"),
    [
        ((), True),
        (("success",), True),
        (("failed",), False),
        (("skipped", "skipped"), True),
        (("failed", "skipped", "skipped"), False),
        (("upstream_failed", "skipped"), False),
        (("running", "skipped"), False),
        (("failed", "success", "skipped"), True),
        (("success", "removed"), True),
        (("failed", "removed"), False),
        (("success", None), True),
        (("failed", None, "skipped"), False),
    ],
)
def test_waits_for_last_executable_instance(create_scheduler, load_states, expected):
    scheduler = create_scheduler(build_load_dag())
    assert is_started(scheduler, create_history(scheduler, *load_states)) is expected


def test_waits_for_unstarted_instance_of_unfinished_run(create_scheduler):
    scheduler = create_scheduler(build_load_dag())
    scheduler.create_run(0, "queued", run_after=START + timedelta(days=36500))
    scheduler.create_run(1, "success", tasks={"load": "skipped"})
    scheduler.create_run(2)
    assert not is_started(scheduler, 2)


def test_reason_names_blocker_and_marking_it_ends_wait(create_scheduler):
    scheduler = create_scheduler(build_load_dag())
    hour = create_history(scheduler, "failed", "skipped")
    assert not is_started(scheduler, hour)
    assert scheduler.get_reasons(hour, "load") == [
        "depends_on_past: `load` is `failed` in run `scheduled__0`. Clear it or mark it successful."
    ]
    scheduler.set_states(0, load="success")
    assert is_started(scheduler, hour)


@pytest.mark.parametrize("blocking_hour", [0, 1])
def test_wait_for_downstream_checks_last_executable_run_and_previous_run(create_scheduler, blocking_hour):
    scheduler = create_scheduler(build_load_dag({"wait_for_downstream": True}))
    hour = create_history(scheduler, "success", "skipped")
    scheduler.set_states(blocking_hour, publish="failed")
    assert not is_started(scheduler, hour)
    assert scheduler.get_reasons(hour, "load")[0].startswith("wait_for_downstream: `publish` is `failed`")
    scheduler.set_states(blocking_hour, publish="success")
    assert is_started(scheduler, hour)


@pytest.mark.parametrize("catchup", [True, False])
def test_ignores_manual_runs_under_catchup(create_scheduler, catchup):
    scheduler = create_scheduler(build_load_dag(catchup=catchup))
    scheduler.create_run(0, "failed", run_type="manual", tasks={"load": "failed"})
    scheduler.create_run(1, "success", tasks={"load": "skipped"})
    scheduler.create_run(2)
    assert is_started(scheduler, 2) is catchup


def test_search_stops_at_task_start_date(create_scheduler):
    scheduler = create_scheduler(build_load_dag())
    hour = create_history(scheduler, "failed", "skipped")
    scheduler.dag.get_task("load").start_date = START + timedelta(hours=1)
    assert is_started(scheduler, hour)


@pytest.mark.parametrize(("first_state", "expected"), [("skipped", True), ("failed", False)])
def test_backfill_search_stops_at_from_date(create_scheduler, session, first_state, expected):
    scheduler = create_scheduler(build_load_dag())
    scheduler.create_run(0, "failed", tasks={"load": "failed"})
    session.add(Backfill(id=1, dag_id="example", from_date=START + timedelta(hours=1), to_date=START + timedelta(1)))
    for hour in (1, 2, 3):
        run = scheduler.create_run(hour, run_type="backfill", backfill_id=1)
        session.add(BackfillDagRun(backfill_id=1, dag_run_id=run.id, logical_date=run.logical_date, sort_ordinal=hour))
    session.commit()
    assert is_started(scheduler, 1)
    scheduler.set_states(1, load=first_state)
    scheduler.set_states(2, load="skipped")
    assert is_started(scheduler, 3) is expected


@pytest.mark.parametrize(("schedule", "expected"), [([Asset("input")], False), (None, True)])
def test_orders_runs_without_logical_date_only_on_asset_schedule(create_scheduler, schedule, expected):
    scheduler = create_scheduler(build_load_dag(schedule=schedule, catchup=False))
    hour = create_history(scheduler, "failed", "skipped", has_logical_date=False, run_type="manual", run_after=START)
    assert is_started(scheduler, hour) is expected


def test_dag_test_run_waits_as_on_stock(create_scheduler):
    scheduler = create_scheduler(build_load_dag())
    assert is_started(
        scheduler, create_history(scheduler, "failed", "skipped", triggered_by=DagRunTriggeredByType.TEST)
    )


@pytest.mark.parametrize("ignore_first", [True, False])
def test_previous_run_without_instance_is_left_to_airflow(create_scheduler, session, ignore_first):
    scheduler = create_scheduler(build_load_dag({"ignore_first_depends_on_past": ignore_first}))
    hour = create_history(scheduler, "success")
    session.delete(scheduler.get_tis(0, "load")[0])
    session.commit()
    assert is_started(scheduler, hour) is ignore_first


def test_ignore_depends_on_past_wins(create_scheduler, session):
    scheduler = create_scheduler(build_load_dag())
    (ti,) = scheduler.get_tis(create_history(scheduler, "failed", "skipped"), "load")
    ti.task = scheduler.dag.get_task("load")
    assert not ti.are_dependencies_met(session=session)
    assert ti.are_dependencies_met(DepContext(ignore_depends_on_past=True), session=session)


def test_one_failed_map_index_blocks(create_scheduler, session):
    with create_dag() as dag:
        BashOperator.partial(task_id="load", depends_on_past=True).expand(bash_command=["a", "b"]) >> create_task(
            "publish"
        )
    scheduler = create_scheduler(dag)
    hour = create_history(scheduler, "success", "skipped")
    scheduler.get_tis(0, "load")[1].state = "failed"
    session.commit()
    scheduler.run_pass()
    assert [ti.state for ti in scheduler.get_tis(hour, "load")] == [None, None]
    assert "`load[1]` is `failed`" in scheduler.get_reasons(hour, "load")[0]


def test_archived_attempt_does_not_block(create_scheduler):
    scheduler = create_scheduler(build_load_dag())
    hour = create_history(scheduler, "failed", "skipped")
    scheduler.clear_tasks(0, "load")
    scheduler.set_states(0, load="skipped")
    assert is_started(scheduler, hour)


def test_search_is_not_repeated_until_cache_expires(create_scheduler, statements):
    scheduler = create_scheduler(build_load_dag())
    hour = create_history(scheduler, "failed", "skipped", "skipped")
    scheduler.run_pass(3)
    assert count_searches(statements) == 1
    scheduler.set_states(1, load="success")
    history_check._search_cache._expiry_time = 0
    assert is_started(scheduler, hour)


def test_cached_blocker_that_is_skipped_reveals_older_failure(create_scheduler):
    scheduler = create_scheduler(build_load_dag())
    hour = create_history(scheduler, "failed", "failed", "skipped")
    assert not is_started(scheduler, hour)
    scheduler.set_states(1, load="skipped")
    assert not is_started(scheduler, hour)


def test_query_count_does_not_grow_with_waiting_tasks(create_scheduler, statements):
    task_ids = [f"load_{index}" for index in range(30)]
    with create_dag() as dag:
        for task_id in task_ids:
            create_task(task_id, depends_on_past=True)
    scheduler = create_scheduler(dag)
    scheduler.create_run(0, "failed", tasks=dict.fromkeys(task_ids, "failed"))
    scheduler.create_run(1)
    statements.clear()
    scheduler.run_pass()
    assert len(statements) < len(task_ids)


@pytest.mark.parametrize(
    ("overrides", "expected"), [({"dag": "guard", "tasks": {}}, True), ({"dag": "off", "tasks": {"load": "on"}}, False)]
)
def test_reads_runtime_override_from_stored_dag(create_scheduler, overrides, expected):
    scheduler = create_scheduler(build_load_dag(default_args={"skipguard_runtime": overrides}))
    assert is_started(scheduler, create_history(scheduler, "failed", "skipped")) is expected
