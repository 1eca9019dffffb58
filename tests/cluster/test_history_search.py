"""Which earlier run a `depends_on_past` task instance waits for, and how it explains the wait."""

from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from tests.cluster.cases import parametrize_cases
from tests.support.dag_driver import format_logical_date


class Result(NamedTuple):
    #: The state of the last run's `load` while an earlier one is failed, and after that failure is resolved.
    states: tuple
    wait_reasons: str


def get_settled_state(dag, run, *, expects_start):
    """Return the state of `load`, once it has finished or the scheduler has had several chances to start it."""
    if expects_start:
        dag.wait_for_state("load", run)
    dag.wait_for_scheduler_loops()
    [state] = dag.get_states("load", run)
    return state


def start_scheduled_runs(dag):
    dag.unpause("fail:load@2")


def start_manual_runs(dag):
    dag.unpause("fail:load@2")
    for hour in (2, 3, 4):
        dag.trigger_run(hour)


def start_backfill(dag):
    dag.unpause("fail:load@2")
    dag.create_backfill(2, 4)


def mark_task_skipped(dag, run):
    dag.mark_tasks("skipped", "load", run=run)


def mark_run_failed(dag, run):
    dag.call_api("PATCH", f"/dagRuns/{dag.get_run_id(run)}", {"state": "failed"})


def expire_run(dag, run):
    query = "update dag_run set start_date = :start_date where dag_id = :dag_id and run_id = :run_id"
    start_date = datetime(2024, 1, 1, tzinfo=UTC)
    dag.cluster.execute_sql(query, start_date=start_date, dag_id=dag.dag_id, run_id=dag.get_run_id(run))


def mark_failure_successful(dag):
    dag.mark_tasks("success", "load", run=2)


def skip_after_failure(
    dag, start=start_scheduled_runs, skip=mark_task_skipped, resolve=mark_failure_successful, last=4
):
    """Fail `load` at 02:00, skip it in each later run but the last, then resolve the failure."""
    start(dag)
    dag.wait_for_runs(2)
    dag.wait_until(lambda: last in dag.get_runs() and dag.get_runs()[last].state == "running", "the last run to start")
    for hour in reversed(range(3, last)):
        skip(dag, hour)
        dag.wait_for_state("load", hour, "skipped")
    blocked_state = get_settled_state(dag, last, expects_start=dag.is_stock)
    wait_reasons = dag.get_wait_reasons("load", last)
    resolve(dag)
    return Result((blocked_state, get_settled_state(dag, last, expects_start=True)), wait_reasons)


SKIPPING_SCRIPTS = {
    "marked_skipped": skip_after_failure,
    "many_skipped_runs": partial(skip_after_failure, last=22),
    "timed_out_run": partial(skip_after_failure, skip=expire_run),
    "run_marked_failed": partial(skip_after_failure, skip=mark_run_failed),
    "manual_runs": partial(skip_after_failure, start=start_manual_runs),
    "backfill_runs": partial(skip_after_failure, start=start_backfill),
    "task_start_date": partial(skip_after_failure, resolve=lambda dag: dag.deploy_new_version()),
}


@parametrize_cases(SKIPPING_SCRIPTS)
def test_waits_for_failure_before_skips(stock, guarded):
    assert stock.states == ("success", "success")
    assert guarded.states == (None, "success")


@parametrize_cases(skip_after_failure, "marked_skipped")
def test_ui_names_blocking_instance_and_remedy(guarded):
    for expected in (f"scheduled__{format_logical_date(2)}", "load", "failed", "Clear", "successful"):
        assert expected in guarded.wait_reasons


def resolve_failure_before_unexecutable_instance(dag):
    blocked_state = get_settled_state(dag, 4, expects_start=False)
    mark_failure_successful(dag)
    return blocked_state, get_settled_state(dag, 4, expects_start=not dag.is_stock)


def remove_instance(dag):
    start_scheduled_runs(dag)
    dag.wait_for_runs(2)
    dag.wait_until(lambda: 4 in dag.get_runs(), "the last run")
    dag.store_state("removed", "load", run=3)
    dag.wait_for_runs(3)
    return resolve_failure_before_unexecutable_instance(dag)


def cancel_backfill(dag):
    dag.unpause("block:load@2", "fail:load@2")
    backfill_id = dag.create_backfill(2, 3, max_active_runs=1)
    dag.wait_for_event("start:load@2")
    dag.cluster.call_api("PUT", f"backfills/{backfill_id}/cancel")
    dag.unset_flags("block:load@2")
    dag.wait_for_runs(2)
    assert (dag.get_runs()[3].state, dag.get_states("load", 3)) == ("failed", {None})
    dag.trigger_run(4)
    dag.wait_until(lambda: dag.get_runs()[4].state == "running", "the manual run to start")
    return resolve_failure_before_unexecutable_instance(dag)


@parametrize_cases({"removed_instance": remove_instance, "cancelled_backfill": cancel_backfill})
def test_searches_past_instance_that_cannot_execute(stock, guarded):
    assert stock == (None, None)
    assert guarded == (None, "success")


def fail_manual_run(dag):
    dag.trigger_run(3)
    dag.unpause("block:load@2")
    dag.wait_until(lambda: 6 in dag.get_runs(), "the last run")
    dag.mark_tasks("failed", "load", run=3)
    mark_task_skipped(dag, 4)
    dag.unset_flags("block:load@2")
    return [states["load"] for states in dag.wait_for_runs(2, 3, 4, 6).values()]


@parametrize_cases(fail_manual_run, "manual_run_under_catchup")
def test_ignores_manual_run_under_catchup(stock, guarded):
    assert guarded == stock == ["success", "failed", "skipped", "success"]


def backfill_after_failure(dag):
    dag.unpause("fail:load@2")
    dag.wait_for_runs(dag.trigger_run(2))
    dag.create_backfill(3, 4)
    return [states["load"] for states in dag.wait_for_runs(3, 4).values()]


@parametrize_cases(backfill_after_failure, "failure_before_backfill")
def test_backfill_searches_only_from_its_first_date(stock, guarded):
    assert guarded == stock == ["failed", "skipped", "success"]


def create_asset_run(dag):
    known_keys = set(dag.get_runs())
    [asset] = dag.cluster.call_api("GET", f"assets?dag_ids={dag.dag_id}")["assets"]
    dag.cluster.call_api("POST", "assets/events", {"asset_id": asset["id"]})

    def find_started_runs():
        return [key for key, run in dag.get_runs().items() if key not in known_keys and run.state != "queued"]

    [key] = dag.wait_until(find_started_runs, "an asset-triggered run")
    return key


def fail_first_asset_run(dag):
    dag.unpause("fail:load@*")
    dag.wait_for_runs(first := create_asset_run(dag))
    dag.unset_flags("fail:load@*")
    second = create_asset_run(dag)
    states = [get_settled_state(dag, second, expects_start=dag.is_stock)]
    mark_task_skipped(dag, second)
    third = create_asset_run(dag)
    states.append(get_settled_state(dag, third, expects_start=dag.is_stock))
    dag.mark_tasks("success", "load", run=first)
    return [*states, get_settled_state(dag, third, expects_start=True)]


@parametrize_cases(fail_first_asset_run, "asset_schedule")
def test_orders_asset_triggered_runs(stock, guarded):
    assert stock == ["success", "success", "success"]
    assert guarded == [None, None, "success"]


@parametrize_cases({"marked_skipped": skip_after_failure, "asset_schedule": fail_first_asset_run})
def test_waits_on_sqlite(on_sqlite, guarded):
    assert on_sqlite == guarded


@parametrize_cases({"marked_skipped": skip_after_failure, "asset_schedule": fail_first_asset_run})
def test_waits_on_mysql(on_mysql, guarded):
    assert on_mysql == guarded


def fail_runs_without_date(dag):
    dag.unpause("fail:load@*")
    for _ in range(3):
        grid = dag.wait_for_runs(dag.trigger_run())
    return list(grid.values())


def fail_partitioned_runs(dag):
    dag.unpause("fail:load@*")
    dag.wait_until(lambda: len(dag.get_runs()) == 3, "three runs")
    return list(dag.wait_for_runs(*dag.get_runs()).values())


@parametrize_cases({"no_schedule": fail_runs_without_date, "partitioned_schedule": fail_partitioned_runs})
def test_leaves_other_runs_without_logical_date_unordered(stock, guarded):
    assert guarded == stock == [{"load": "failed"}] * 3


def fail_first_iteration(dag, *, stock_overtakes):
    dag.unpause("block:gate@4")
    dag.wait_for_runs(2)
    dag.store_state("failed", "load", run=2, index=1)
    dag.unset_flags("block:gate@4")
    dag.wait_for_state("gate", 4)
    if dag.is_stock and stock_overtakes:
        dag.wait_for_runs(4)
    dag.wait_for_scheduler_loops()
    blocked_state = dag.get_grid()[4]["load[1]"]
    dag.store_state("success", "load", run=2, index=1)
    return blocked_state, dag.wait_for_runs(4)[4]["load[2]"]


@parametrize_cases(partial(fail_first_iteration, stock_overtakes=True), "loop_before_skipped_run")
def test_waits_for_every_loop_iteration_before_skip(stock, guarded):
    assert stock == ("success", "success")
    assert guarded == (None, "success")


@parametrize_cases(partial(fail_first_iteration, stock_overtakes=False), "loop_in_previous_run")
def test_waits_for_every_loop_iteration_of_previous_run(stock, guarded):
    assert guarded == stock == (None, "success")


PRINT_DEPENDENCIES_MET = """
from airflow.models import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.ti_deps.dep_context import DepContext
from airflow.utils.session import create_session

with create_session() as session:
    [run] = DagRun.find(dag_id='{dag_id}', run_id='{run_id}', session=session)
    [ti] = run.get_task_instances(session=session)
    ti.task = SerializedDagModel.get_dag(ti.dag_id, session=session).get_task(ti.task_id)
    contexts = DepContext(), DepContext(ignore_depends_on_past=True)
    print(*(ti.are_dependencies_met(context, session=session) for context in contexts))
"""


def run_commands(dag):
    """Run commands for 04:00 and 05:00, while the last instance that was not skipped is 02:00's failure."""
    start_manual_runs(dag)
    dag.wait_for_runs(2)
    dag.call_api("PATCH", body={"is_paused": True})
    mark_task_skipped(dag, 3)
    run_id = dag.get_run_id(4)
    outputs = {"blocking_run_id": dag.get_run_id(2)}
    outputs["failed-deps"] = dag.cluster.run_shell(f"airflow tasks failed-deps {dag.dag_id} load {run_id}").stdout
    source = PRINT_DEPENDENCIES_MET.format(dag_id=dag.dag_id, run_id=run_id)
    outputs["dependencies_met"] = dag.cluster.run_shell(f'python -c "{source}"').stdout.splitlines()[-1]
    mark_task_skipped(dag, 4)
    dag.cluster.run_shell(f"timeout 200 airflow dags test {dag.dag_id} {format_logical_date(5)}")
    return outputs | {"tested_state": dag.get_states("load", 5)}


@parametrize_cases(run_commands, "command_line")
def test_failed_deps_command_names_blocking_run(stock, guarded):
    assert stock["blocking_run_id"] not in stock["failed-deps"]
    assert guarded["blocking_run_id"] in guarded["failed-deps"]


@parametrize_cases(run_commands, "command_line")
def test_ignore_depends_on_past_takes_precedence(stock, guarded):
    assert stock["dependencies_met"] == "True True"
    assert guarded["dependencies_met"] == "False True"


@parametrize_cases(run_commands, "command_line")
def test_dag_test_waits_no_longer_than_on_stock(stock, guarded):
    assert guarded["tested_state"] == stock["tested_state"] == {"success"}
