from datetime import timedelta

import pytest
from airflow.models.backfill import Backfill, BackfillDagRun
from airflow.models.dag import DagModel
from airflow.models.log import Log
from sqlalchemy import select

from tests.scheduler.dags import create_dag, create_gate, create_task
from tests.support.dag_imports import START


@pytest.fixture
def create_stall(create_scheduler):
    """Create waiting runs that take every slot, behind run 0, whose failed `load` has been cleared."""

    def create(max_active_runs, create_first=create_gate, side_state="skipped", first_run_options=()):
        with create_dag(max_active_runs=max_active_runs) as dag:
            create_first("first") >> create_task("load", depends_on_past=True)
            create_task("side")
        scheduler = create_scheduler(dag)
        tasks = {"first": "success", "load": "failed", "side": "success"}
        scheduler.create_run(0, "failed", tasks=tasks, **dict(first_run_options))
        for hour in range(1, max_active_runs + 1):
            scheduler.create_run(hour, tasks={"first": "success", "side": side_state})
        scheduler.clear_tasks(0, "load")
        return scheduler

    return create


def get_run_states(scheduler, count):
    return [scheduler.get_run(hour).state for hour in range(count)]


@pytest.mark.parametrize(("max_active_runs", "create_first"), [(1, create_gate), (3, create_task)])
def test_requeues_one_run_and_oldest_starts(create_stall, session, max_active_runs, create_first):
    scheduler = create_stall(max_active_runs, create_first)
    scheduler.run_pass(4)
    assert scheduler.get_state(0, "load") == "scheduled"
    assert get_run_states(scheduler, max_active_runs + 1).count("queued") == 1
    (log,) = session.scalars(select(Log).where(Log.event == "skipguard_requeue"))
    assert (log.owner, log.dag_id, log.run_id) == ("skipguard", "example", "scheduled__1")


def test_requeued_run_resumes_before_later_queued_run(create_stall):
    scheduler = create_stall(1)
    scheduler.create_run(2, "queued")
    scheduler.run_pass(2)
    scheduler.set_states(0, load="success")
    scheduler.run_pass(2)
    assert get_run_states(scheduler, 3) == ["success", "running", "queued"]


def test_runs_do_not_alternate_when_oldest_has_later_run_after(create_stall):
    scheduler = create_stall(1, first_run_options={"run_after": START + timedelta(hours=5)})
    scheduler.run_pass(2)
    assert get_run_states(scheduler, 2) == ["running", "queued"]


def test_keeps_only_slot_after_real_work_and_names_command(create_stall):
    scheduler = create_stall(1, create_task)
    scheduler.run_pass(2)
    assert get_run_states(scheduler, 2) == ["queued", "running"]
    assert scheduler.get_reasons(1, "load")[0].endswith("skipguard requeue example scheduled__1")


@pytest.mark.parametrize("state", ["up_for_retry", "up_for_reschedule"])
def test_keeps_only_slot_when_waiting_task_has_already_tried(create_stall, session, state):
    scheduler = create_stall(1)
    (ti,) = scheduler.get_tis(1, "load")
    ti.state, ti.end_date, ti.retry_at = state, START, START
    session.commit()
    scheduler.run_pass(2)
    assert get_run_states(scheduler, 2) == ["queued", "running"]


@pytest.mark.parametrize("side_state", [None, "running", "deferred", "up_for_retry"])
def test_keeps_run_with_ready_or_active_instance(create_stall, session, side_state):
    scheduler = create_stall(2, side_state=side_state)
    for hour in (1, 2):
        scheduler.get_tis(hour, "side")[0].retry_at = START + timedelta(days=36500)
    session.commit()
    scheduler.run_pass(2)
    assert get_run_states(scheduler, 3) == ["queued", "running", "running"]


def test_keeps_run_when_oldest_is_not_due(create_stall):
    scheduler = create_stall(1, first_run_options={"run_after": START + timedelta(days=36500)})
    scheduler.run_pass()
    assert get_run_states(scheduler, 2) == ["queued", "running"]


@pytest.mark.parametrize(
    ("is_paused", "execute_callbacks", "max_active_runs", "expected"),
    [
        (False, False, 1, "queued"),
        (True, False, 1, "running"),
        (False, True, 1, "running"),
        (False, False, 2, "running"),
    ],
)
def test_requeues_only_for_scheduler_and_unpaused_dag_with_no_free_slot(
    create_stall, session, is_paused, execute_callbacks, max_active_runs, expected
):
    scheduler = create_stall(1)
    model = session.get(DagModel, "example")
    model.is_paused, model.max_active_runs = is_paused, max_active_runs
    session.commit()
    run = scheduler.get_run(1)
    run.dag = scheduler.dag
    run.update_state(session=session, execute_callbacks=execute_callbacks)
    assert run.state == expected


@pytest.mark.parametrize(("is_paused", "expected"), [(False, "running"), (True, "queued")])
def test_backfill_has_slots_of_its_own(create_stall, session, is_paused, expected):
    scheduler = create_stall(2)
    session.get(DagModel, "example").max_active_runs = 16
    session.add(
        Backfill(id=1, dag_id="example", from_date=START, to_date=START, max_active_runs=2, is_paused=is_paused)
    )
    for hour in range(3):
        run = scheduler.get_run(hour)
        run.backfill_id = 1
        session.add(
            BackfillDagRun(backfill_id=1, dag_run_id=run.id, logical_date=run.logical_date, sort_ordinal=hour + 1)
        )
    session.commit()
    scheduler.run_pass(2)
    states = get_run_states(scheduler, 3)
    assert (states[0], states.count("queued")) == (expected, 1)
