"""Ask Airflow's dependency classes and the scheduler's checks about one task instance, without changing it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import attrs

from policies.airflow_compat.metadata.orm import (
    SCHEDULER_QUEUED_DEPS,
    DagRun,
    DagRunState,
    DepContext,
    MappedTaskUpstreamDep,
    PrevDagrunDep,
    State,
    TaskInstance,
    TaskInstanceState,
    TriggerRuleDep,
)
from policies.history.results import FailedDependency
from policies.history.runs import Run, select_least_successful, select_representatives
from policies.history.waits.nodes import Wait, build_missing_instance
from policies.scheduler.dag_profile import get_awaited_ids, get_dag_profile, get_runtime_mode
from policies.scheduler.history_check import check_history
from policies.scheduler.skip_check import find_gate_block

_UPSTREAM_DEPS = (TriggerRuleDep(), MappedTaskUpstreamDep())


class UpstreamResult(NamedTuple):
    is_met: bool
    #: The state that the scheduler would give the instance, such as `skipped`. None if it would run or wait.
    next_state: str | None


@contextmanager
def _capture_states(ti: TaskInstance) -> Iterator[list[str | None]]:
    """Collect the states that dependency classes assign to `ti`. Some do so whatever `flag_upstream_failed` is."""
    states: list[str | None] = []

    def capture_state(state: str | None, **_: object) -> bool:
        states.append(state)
        return True

    ti.set_state = capture_state  # type: ignore[method-assign]
    try:
        yield states
    finally:
        del ti.set_state


def evaluate_upstream(run: Run, ti: TaskInstance, dep_context: DepContext | None = None) -> UpstreamResult:
    """Evaluate the trigger rule, the setups and the mapped inputs of `ti`."""
    dep_context = attrs.evolve(dep_context or run.dep_context, flag_upstream_failed=True)
    session = run.database.session
    with _capture_states(ti) as states:
        statuses = [
            status for dep in _UPSTREAM_DEPS for status in dep.get_dep_statuses(ti, dep_context, session=session)
        ]
    return UpstreamResult(all(status.passed for status in statuses), states[0] if states else None)


def list_failed_dependencies(run: Run, ti: TaskInstance) -> list[FailedDependency]:
    """Return what Airflow's `dependencies` endpoint returns for `ti`."""
    if ti.state not in (None, TaskInstanceState.SCHEDULED):
        return []
    dep_context = attrs.evolve(run.dep_context, deps=set(SCHEDULER_QUEUED_DEPS))
    with _capture_states(ti):
        statuses = sorted(ti.get_failed_dep_statuses(dep_context, session=run.database.session))
    return [FailedDependency(name=status.dep_name, reason=status.reason) for status in statuses]


def find_required_instances(run: Run, ti: TaskInstance) -> list[TaskInstance]:
    """Return the instances of the direct upstream tasks, the setups and the mapped inputs of `ti`."""
    task = run.get_task(ti)
    task_ids = set(task.upstream_task_ids)
    if run.has_setups and not task.is_teardown:
        task_ids.update(setup.task_id for setup in task.get_upstreams_only_setups())
    if group := task.get_closest_mapped_task_group():
        task_ids.update(source.task_id for source in group.iter_mapped_dependencies())
    return run.get_upstream_instances(ti, task_ids)


def find_failed_upstream(run: Run, ti: TaskInstance) -> list[TaskInstance]:
    return [other for other in find_required_instances(run, ti) if other.state in State.failed_states]


def find_pending_waits(run: Run, ti: TaskInstance, *, is_thorough: bool) -> list[Wait] | None:
    """Return what a schedulable instance waits for inside its run, or None if the scheduler is about to skip it."""
    required = find_required_instances(run, ti)
    # Most waiting instances have no finished upstream instance, and then only `always` needs Airflow's evaluation.
    if (
        required
        and run.get_task(ti).trigger_rule != "always"
        and not any(each.state in State.finished for each in required)
    ):
        return [Wait("upstream", other) for other in select_representatives(required)]
    result = evaluate_upstream(run, ti)
    if result.next_state == TaskInstanceState.UPSTREAM_FAILED and (failed := find_failed_upstream(run, ti)):
        return [Wait("upstream", other) for other in select_representatives(failed)]
    if result.next_state is not None:
        return None
    if not result.is_met:
        return [Wait("upstream", other) for other in select_representatives(_find_awaited_upstream(run, ti, required))]
    if get_runtime_mode(run.get_task(ti)) == "off" or not (is_thorough or _can_stay_behind_gate(run)):
        return []
    block = find_gate_block(ti, run.dep_context, run.database.session)
    if block is None or not block.is_pending:
        return None if block else []
    gates = select_representatives(run.get_upstream_instances(ti, [block.gate_id]))
    return [Wait("gate", gate, block.reason) for gate in gates]


def _can_stay_behind_gate(run: Run) -> bool:
    """Return False if the scheduler's next pass applies every decision, so that a list need not read them."""
    if run.dag_run.state != DagRunState.RUNNING or run.get_pause_reason():
        return True
    return any(gate.state not in State.finished for gate in run.get_instances(get_dag_profile(run.dag).gate_ids))


def _find_awaited_upstream(run: Run, ti: TaskInstance, required: list[TaskInstance]) -> list[TaskInstance]:
    task = run.get_task(ti)
    unfinished = [other for other in required if other.state not in State.finished]
    if not unfinished and task.is_teardown:
        # A teardown also waits for every task between its setups and itself.
        setups = [upstream for upstream in task.upstream_list if upstream.is_setup]
        scope_ids = {task_id for setup in setups for task_id in setup.get_flat_relative_ids(upstream=False)}
        in_scope = run.get_upstream_instances(ti, scope_ids & task.get_flat_relative_ids(upstream=True))
        unfinished = [other for other in in_scope if other.state not in State.finished]
    # With a `removed` upstream instance, some trigger rules are neither met nor assign a state.
    return unfinished or [other for other in required if other.state != TaskInstanceState.SUCCESS]


def find_past_wait(run: Run, ti: TaskInstance) -> Wait | None:
    """Return the instance in an earlier run for which `depends_on_past` makes `ti` wait."""
    database, task = run.database, run.get_task(ti)
    if not task.depends_on_past:
        return None
    if get_runtime_mode(task) == "on":
        blocker, overrides_airflow = check_history(task, run.check_cache)
        if blocker:
            # The state can change between the check's statement and this one.
            target = database.find_instance(ti.dag_id, blocker.run_id, blocker.task_id, blocker.state)
            return Wait("past", target, blocker.reason) if target else None
        if overrides_airflow:
            return None
    statuses = PrevDagrunDep().get_dep_statuses(ti, run.dep_context, session=database.session)
    reason = next((status.reason for status in statuses if not status.passed), None)
    previous = _get_previous_run(run) if reason else None
    if reason is None or previous is None:
        return None
    if task.task_id not in previous.task_instances:
        advice = (
            f"Set ignore_first_depends_on_past=True on {task.task_id!r}, or clear run {previous.dag_run.run_id!r} on "
            "the latest DAG version, which adds the task to it"
        )
        return Wait("past", build_missing_instance(previous, task.task_id, advice), reason)
    for task_id in get_awaited_ids(task):
        if tis := [other for other in previous.get_instances([task_id]) if other.state not in State.success_states]:
            return Wait("past", select_least_successful(tis), reason)
    return None


def _get_previous_run(run: Run) -> Run | None:
    """Return the run that Airflow's own `depends_on_past` check reads."""
    session = run.database.session
    if run.dag.catchup:
        previous = DagRun.get_previous_scheduled_dagrun(run.dag_run.id, session=session)
    else:
        previous = DagRun.get_previous_dagrun(run.dag_run, session=session)
    return run.database.add_run(previous) if previous else None
