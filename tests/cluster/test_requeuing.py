"""When waiting runs take every slot, the scheduler requeues one, so that a cleared earlier run can start."""

from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from tests.cluster.cases import parametrize_cases

STALLED_RUN_STATES = ["queued", "running", "running"]


class Result(NamedTuple):
    run_states: list
    loaded_hours: list
    requeue_count: int


def get_result(dag):
    query = "select count(*) from log where dag_id = :dag_id and event like 'skipguard%requeue%'"
    [(requeue_count,)] = dag.cluster.execute_sql(query, dag_id=dag.dag_id)
    loaded_hours = [int(event.split("@")[1]) for event in dag.get_events() if event.startswith("done:load@")]
    return Result([run.state for run in dag.get_runs().values()], loaded_hours, requeue_count)


def wait_for_blocked_runs(dag, hours):
    """Wait until 02:00 has failed, and only `load` and `other` are unfinished in the runs at `hours`."""

    def are_blocked():
        runs = dag.get_runs()
        return all(
            hour in runs
            and runs[hour].state == "running"
            and all(
                state == "success" for label, state in runs[hour].task_states.items() if label not in ("load", "other")
            )
            for hour in hours
        )

    dag.wait_for_runs(2)
    dag.wait_until(are_blocked, f"runs {hours} to wait")
    dag.wait_for_scheduler_loops()
    assert get_result(dag).requeue_count == 0, "no run is queued before the waiting ones yet"


def clear_failure(dag):
    dag.unset_flags("fail:load@2")
    dag.clear_tasks("load", run=2)


def get_final_result(dag, last_hour):
    """Wait for all runs. Stock Airflow never finishes them, so there wait for a few scheduler loops."""
    if dag.is_stock:
        dag.wait_for_scheduler_loops(5)
    else:
        dag.wait_for_runs(*range(2, last_hour + 1))
    return get_result(dag)


def clear_behind_waiting_runs(dag, waiting_hours, last_hour=4, is_backfill=False):
    # The DAG is still paused: after a lock error on SQLite, Airflow deletes the runs that it has created so far,
    # which crashes a scheduler that has started them.
    if is_backfill:
        dag.create_backfill(2, last_hour, max_active_runs=2)
    dag.unpause("fail:load@2")
    wait_for_blocked_runs(dag, waiting_hours)
    clear_failure(dag)
    return get_final_result(dag, last_hour)


SCRIPTS = {
    "one_slot": partial(clear_behind_waiting_runs, waiting_hours=[3]),
    "one_slot_after_gate": partial(clear_behind_waiting_runs, waiting_hours=[3], last_hour=3),
    "two_slots": partial(clear_behind_waiting_runs, waiting_hours=[3, 4]),
    "backfill_slots": partial(clear_behind_waiting_runs, waiting_hours=[3, 4], is_backfill=True),
}
PORTABILITY_SCRIPTS = {dag_id: SCRIPTS[dag_id] for dag_id in ("one_slot", "backfill_slots")}


def assert_finished_in_order(result):
    assert set(result.run_states) == {"success"}
    assert result.loaded_hours == list(range(2, 2 + len(result.run_states)))
    assert result.requeue_count == 1


@parametrize_cases(SCRIPTS)
def test_cleared_run_gets_slot(stock, guarded):
    assert stock.run_states[:2] == ["queued", "running"]
    assert stock.loaded_hours == []
    assert_finished_in_order(guarded)


@parametrize_cases(PORTABILITY_SCRIPTS)
def test_cleared_run_gets_slot_on_sqlite(on_sqlite):
    assert_finished_in_order(on_sqlite)


@parametrize_cases(PORTABILITY_SCRIPTS)
def test_cleared_run_gets_slot_on_mysql(on_mysql):
    assert_finished_in_order(on_mysql)


def clear_behind_skipped_run(dag):
    dag.unpause("fail:load@2")
    if dag.is_stock:
        dag.wait_for_runs(2, 3, 4)
    else:
        wait_for_blocked_runs(dag, [4])
    clear_failure(dag)
    dag.wait_for_runs(2, 3, 4)
    return get_result(dag)


@parametrize_cases(clear_behind_skipped_run, "one_slot_after_skipped_run")
def test_wait_that_stock_lacks_does_not_stall(stock, guarded):
    assert stock == Result(["success"] * 3, [4, 2], 0)
    assert guarded == Result(["success"] * 3, [2, 4], 1)


def clear_with_free_slot(dag):
    dag.unpause("fail:load@2")
    wait_for_blocked_runs(dag, [3, 4])
    clear_failure(dag)
    dag.wait_for_runs(2, 3, 4)
    return get_result(dag)


@parametrize_cases(clear_with_free_slot, "free_slot")
def test_requeues_nothing_while_slot_is_free(stock, guarded):
    assert guarded == stock == Result(["success"] * 3, [2, 3, 4], 0)


def clear_behind_other_work(dag):
    dag.unpause("fail:load@2")
    wait_for_blocked_runs(dag, [3])
    clear_failure(dag)
    dag.wait_for_scheduler_loops(5)
    stalled, wait_reasons = get_result(dag), dag.get_wait_reasons("load", 3)
    dag.mark_tasks("success", "load", run=2)
    dag.wait_for_runs(2, 3)
    return stalled, get_result(dag), wait_reasons


@parametrize_cases(clear_behind_other_work, "one_slot_after_other_work")
def test_never_interleaves_runs_of_single_run_dag(stock, guarded):
    stalled, final, wait_reasons = guarded

    assert stalled == stock[0] == Result(["queued", "running"], [], 0)
    assert final == stock[1] == Result(["success", "success"], [3], 0)
    assert "skipguard requeue" in wait_reasons


def clear_while_other_task_runs(dag):
    dag.unpause("fail:load@2", "block:other@3", "block:other@4")
    wait_for_blocked_runs(dag, [3, 4])
    clear_failure(dag)
    dag.wait_for_scheduler_loops(5)
    stalled = get_result(dag)
    dag.unset_flags("block:other@3", "block:other@4")
    return stalled, get_final_result(dag, 4)


def clear_while_backfill_is_paused(dag):
    dag.unpause("fail:load@2")
    backfill_id = dag.create_backfill(2, 4, max_active_runs=2)
    wait_for_blocked_runs(dag, [3, 4])
    dag.cluster.call_api("PUT", f"backfills/{backfill_id}/pause")
    clear_failure(dag)
    dag.wait_for_scheduler_loops(5)
    stalled = get_result(dag)
    dag.cluster.call_api("PUT", f"backfills/{backfill_id}/unpause")
    return stalled, get_final_result(dag, 4)


@parametrize_cases(
    {"other_task_running": clear_while_other_task_runs, "paused_backfill": clear_while_backfill_is_paused}
)
def test_requeues_only_once_precondition_holds(stock, guarded):
    stalled, final = guarded

    assert stalled == stock[0] == stock[1] == Result(STALLED_RUN_STATES, [], 0)
    assert_finished_in_order(final)


def clear_while_dag_is_paused(dag):
    dag.unpause("fail:load@2")
    wait_for_blocked_runs(dag, [3])
    dag.call_api("PATCH", body={"is_paused": True})
    clear_failure(dag)
    # Once a minute, the scheduler updates the runs of paused DAGs in which a task instance has changed.
    query = "update task_instance set updated_at = :updated_at where id = :id"
    dag.cluster.execute_sql(query, updated_at=datetime(2037, 1, 1, tzinfo=UTC), id=dag.get_instance_id("load", 3))
    dag.wait_for_scheduler_loops(1)
    stalled = get_result(dag)
    dag.unpause()
    return stalled, get_final_result(dag, 3)


@parametrize_cases(clear_while_dag_is_paused, "paused_dag")
def test_requeues_nothing_while_dag_is_paused(guarded):
    stalled, final = guarded

    assert stalled == Result(["queued", "running"], [], 0)
    assert_finished_in_order(final)
