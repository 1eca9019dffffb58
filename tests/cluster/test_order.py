"""Order holds: `load` at 04:00 starts only once 02:00's has succeeded, whatever skipped it at 03:00."""

from functools import partial
from typing import NamedTuple

from tests.cluster.cases import parametrize_cases
from tests.support.dag_driver import FINISHED_STATES

HOURS = (2, 3, 4)


class Result(NamedTuple):
    #: The states of `load` by hour, while 02:00 has not succeeded and once all runs have finished.
    blocked_states: list
    final_states: list
    events: list


def get_load_states(dag):
    return [dag.get_states("load", hour) for hour in HOURS]


def allow_overtaking(dag):
    """Wait until only the earlier runs can keep 04:00's `load` from starting, and return the states of `load`."""

    def is_upstream_finished():
        states = dag.get_grid().get(4, {"gate": None})
        return all(state in FINISHED_STATES for label, state in states.items() if not label.startswith(("load", "pub")))

    dag.wait_for_runs(3)
    dag.wait_until(is_upstream_finished, "the tasks upstream of load@4 to finish")
    if dag.is_stock:
        dag.wait_for_state("load", 4)
    dag.wait_for_scheduler_loops()
    return get_load_states(dag)


def block_first_run(dag, blocked_task_id="load", flags=()):
    dag.unpause(f"block:{blocked_task_id}@2", *flags)
    blocked_states = allow_overtaking(dag)
    dag.unset_flags(f"block:{blocked_task_id}@2")
    dag.wait_for_runs(*HOURS)
    return Result(blocked_states, get_load_states(dag), dag.get_events())


def fail_first_run(dag):
    dag.unpause("fail:load@2")
    dag.wait_for_runs(2)
    blocked_states = allow_overtaking(dag)
    dag.unset_flags("fail:load@2")
    dag.clear_tasks("load", "publish", run=2)
    dag.wait_for_runs(*HOURS)
    return Result(blocked_states, get_load_states(dag), dag.get_events())


def clear_all_runs(dag):
    dag.unpause()
    dag.wait_for_runs(*HOURS)
    event_count = len(dag.get_events())
    dag.set_flags("block:load@2")
    dag.clear_tasks("load")
    result = block_first_run(dag)
    return result._replace(events=result.events[event_count:])


def has_overtaken(events):
    """Return whether 04:00's `load` started before 02:00's tasks were done."""
    index = next(index for index, event in enumerate(events) if event.startswith("start:load") and "@4" in event)
    return any(event.startswith("done:") and event.endswith("@2") for event in events[index:])


def assert_order_held(result):
    assert not has_overtaken(result.events)
    assert result.blocked_states[1:] == [{"skipped"}, {None}]
    assert result.final_states == [{"success"}, {"skipped"}, {"success"}]
    assert not [event for event in result.events if event.endswith("@3") and ":load" in event]


SCRIPTS = {
    "slow_gate": partial(block_first_run, blocked_task_id="gate"),
    "failed_load": fail_first_run,
    "cleared_in_all_runs": clear_all_runs,
    "wait_for_downstream": partial(block_first_run, blocked_task_id="publish"),
    "own_one_failed_rule": partial(block_first_run, flags=["fail:extract@2", "fail:extract@4"]),
    **dict.fromkeys(
        [
            *("slow_load", "indirect_downstream", "default_args", "respected_trigger_rules", "nested_gates"),
            *("taskflow", "branch_descendant", "branch_target", "branch_that_calls_skip", "plain_skip_mixin"),
            *("soft_fail_sensor", "helper_function", "bash_exit_99", "empty_expansion", "sql_insert_without_rows"),
            *("one_success_rule", "mapped_load", "mapped_over_empty_output", "downstream_of_setup"),
        ],
        block_first_run,
    ),
}
PORTABILITY_SCRIPTS = {dag_id: SCRIPTS[dag_id] for dag_id in ("failed_load", "wait_for_downstream", "mapped_load")}


@parametrize_cases(SCRIPTS)
def test_later_run_waits(stock, guarded):
    assert has_overtaken(stock.events)
    assert_order_held(guarded)


@parametrize_cases(PORTABILITY_SCRIPTS)
def test_later_run_waits_on_sqlite(on_sqlite):
    assert_order_held(on_sqlite)


@parametrize_cases(PORTABILITY_SCRIPTS)
def test_later_run_waits_on_mysql(on_mysql):
    assert_order_held(on_mysql)


@parametrize_cases(partial(block_first_run, blocked_task_id="gate"), "empty_operators")
def test_empty_operator_waits(stock, guarded):
    assert stock.blocked_states == [{None}, {"skipped"}, {"success"}]
    assert guarded.blocked_states == [{None}, {"skipped"}, {None}]
    assert guarded.final_states == stock.final_states == [{"success"}, {"skipped"}, {"success"}]
