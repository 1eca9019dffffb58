"""A skip persists: a task in a gate's current decision never runs, however it is cleared."""

from functools import partial
from typing import NamedTuple

from tests.cluster.cases import parametrize_cases


class Result(NamedTuple):
    """What became of `target` after it was cleared."""

    states: set
    events: list
    reached_worker: bool


SKIPPED_BY_SCHEDULER = Result({"skipped"}, [], reached_worker=False)
SKIPPED_BY_GUARD = Result({"skipped"}, [], reached_worker=True)


def get_result(dag, hour, event_count):
    reached_worker = any(label.startswith("target") for label in dag.get_runs()[hour].executed_labels)
    events = [event for event in dag.get_events()[event_count:] if "target" in event]
    return Result(dag.get_states("target", hour), events, reached_worker)


def clear_target(dag, hour):
    event_count = len(dag.get_events())
    dag.clear_tasks("target", run=hour)
    dag.wait_for_runs(hour)
    return get_result(dag, hour, event_count)


def clear_skipped_target(dag):
    dag.unpause()
    dag.wait_for_runs(3)
    return clear_target(dag, 3)


def close_outer_gate(dag):
    dag.unpause()
    dag.wait_for_runs(2)
    dag.set_flags("invert:gate@2")
    dag.clear_tasks("gate")
    dag.wait_for_runs(2)
    return clear_target(dag, 2)


def mark_gate_failed(dag):
    """Mark the gate failed, which does not replace its decision: only running it again does."""
    dag.unpause()
    dag.wait_for_runs(3)
    dag.mark_tasks("failed", "gate", run=3)
    return clear_target(dag, 3)


SCRIPTS = {
    "gate_marked_failed": mark_gate_failed,
    "outer_gate_closes": close_outer_gate,
    **dict.fromkeys(
        [
            *("none_failed", "all_done", "all_skipped", "always", "none_failed_min_one_success", "one_success"),
            *("one_done", "empty_target", "mapped_target", "target_in_mapped_group", "overridden_pre_execute"),
            *("deferrable_target", "start_from_trigger", "reschedule_sensor", "target_with_listener"),
            *("gate_subclass", "no_xcom_push", "decorated_gate", "custom_backend", "skipping_branch"),
        ],
        clear_skipped_target,
    ),
}


@parametrize_cases(SCRIPTS)
def test_scheduler_skips_cleared_task(stock, guarded):
    assert stock.states == {"success"}
    assert guarded == SKIPPED_BY_SCHEDULER


@parametrize_cases(clear_skipped_target, "failing_template", "stub_target")
def test_scheduler_skips_task_that_no_hook_reaches(stock, guarded):
    assert stock == Result({"failed"}, [], reached_worker=True)
    assert guarded == SKIPPED_BY_SCHEDULER


@parametrize_cases(clear_skipped_target, "direct_downstream", "unfollowed_branch", "latest_only")
def test_direct_downstream_stays_skipped_as_on_stock(stock, guarded):
    assert guarded == stock == SKIPPED_BY_SCHEDULER


@parametrize_cases(clear_skipped_target, "target_without_pool_slot")
def test_skip_needs_no_pool_slot(guarded):
    assert guarded == SKIPPED_BY_SCHEDULER


@parametrize_cases(clear_skipped_target, "plain_skip_mixin_gate")
def test_decision_of_plain_skip_mixin_persists(stock, guarded):
    assert stock.states == {"success"}
    assert guarded in (SKIPPED_BY_GUARD, SKIPPED_BY_SCHEDULER)


def clear_target_while_gate_runs(dag, flags=()):
    """Return the state of `target` while the gate's second try runs, and its final result."""
    dag.unpause()
    dag.wait_for_runs(3)
    dag.set_flags("block:gate@3", *flags)
    dag.clear_tasks("gate")
    dag.wait_for_event("start:gate@3", count=2)
    dag.clear_tasks("target")
    if dag.is_stock:
        dag.wait_for_state("target", 3)
    dag.wait_for_scheduler_loops()
    undecided_states = dag.get_states("target", 3)
    dag.unset_flags("block:gate@3")
    dag.wait_for_runs(3)
    return undecided_states, get_result(dag, 3, 0)


@parametrize_cases(clear_target_while_gate_runs, "gate_closes_again")
def test_waits_for_new_decision(stock, guarded):
    assert stock[0] == {"success"}
    assert guarded == ({None}, SKIPPED_BY_SCHEDULER)


@parametrize_cases(partial(clear_target_while_gate_runs, flags=["invert:gate@3"]), "gate_opens_on_second_try")
def test_new_decision_replaces_previous_one(guarded):
    assert guarded == ({None}, Result({"success"}, ["start:target@3", "done:target@3"], reached_worker=True))


PORTABILITY_SCRIPTS = {"none_failed": clear_skipped_target, "gate_closes_again": clear_target_while_gate_runs}


@parametrize_cases(PORTABILITY_SCRIPTS)
def test_skip_persists_on_sqlite(on_sqlite):
    assert on_sqlite in (SKIPPED_BY_SCHEDULER, ({None}, SKIPPED_BY_SCHEDULER))


@parametrize_cases(PORTABILITY_SCRIPTS)
def test_skip_persists_on_mysql(on_mysql):
    assert on_mysql in (SKIPPED_BY_SCHEDULER, ({None}, SKIPPED_BY_SCHEDULER))


def close_gate_before_hook(dag):
    """Close the gate once `target` has reached a worker. Return its result, and our lines in its log."""
    dag.unpause("pause:target")
    dag.wait_for_event("paused:target")
    dag.set_flags("invert:gate@2")
    dag.clear_tasks("gate")
    dag.wait_for_state("gate", 2, "success")
    event_count = len(dag.get_events())
    dag.unset_flags("pause:target")
    dag.wait_for_runs(2)

    def find_log_lines():
        return [
            line for line in dag.cluster.read_task_log(dag.dag_id, "target").splitlines() if "skipguard force" in line
        ]

    return get_result(dag, 2, event_count), [] if dag.is_stock else dag.wait_until(
        find_log_lines, "the guard's log line"
    )


@parametrize_cases(close_gate_before_hook, "gate_closes_after_queuing")
def test_guard_skips_task_that_was_already_queued(stock, guarded):
    assert stock[0].states == {"success"}
    assert guarded[0] == SKIPPED_BY_GUARD


@parametrize_cases(close_gate_before_hook, "gate_closes_after_queuing")
def test_guard_logs_gate_and_remedy_once(guarded):
    [line] = guarded[1]

    assert "gate `gate`" in line
    assert "skipguard force gate_closes_after_queuing scheduled__2024-01-01T02:00:00+00:00 target" in line


def fail_first_read_of_decision(dag):
    dag.unpause("fail_xcom_reads")
    dag.wait_for_runs(2)
    return get_result(dag, 2, 0), dag.call_api("GET", f"/dagRuns/{dag.get_run_id(2)}/taskInstances/target")[
        "try_number"
    ]


@parametrize_cases(fail_first_read_of_decision, "unreadable_decision")
def test_task_retries_if_guard_cannot_read_decision(stock, guarded):
    ran_once = Result({"success"}, ["start:target@2", "done:target@2"], reached_worker=True)

    assert stock == (ran_once, 1)
    assert guarded == (ran_once, 2)


def clear_each_iteration(dag):
    """Return the state of `target` in each iteration after it is cleared there. The gate closed in the second."""
    dag.unpause()
    dag.wait_for_runs(2)
    states = []
    for index in (1, 2):
        dag.clear_tasks(run=2, task_instance_ids=[dag.get_instance_id("target", 2, index)])
        states.append(dag.wait_for_runs(2)[2][f"target[{index}]"])
    return states


@parametrize_cases(clear_each_iteration, "gate_in_loop")
def test_decision_applies_to_its_own_loop_iteration(stock, guarded):
    assert stock == ["success", "success"]
    assert guarded == ["success", "skipped"]
