"""Predict the final states of a run from Airflow's own dependency classes, assuming that every task succeeds."""

from collections.abc import Collection

import attrs
from sqlalchemy.orm.attributes import set_committed_value

from policies.airflow_compat.metadata.orm import State, TaskInstance, TaskInstanceState
from policies.history.decisions import RunDecisions
from policies.history.runs import Run
from policies.history.waits.dependencies import evaluate_upstream, find_required_instances

#: With more skipped upstream instances than this, running the gate again is the better remedy.
_MAX_FORCE_STEPS = 25


def forecast_states(
    run: Run,
    decisions: RunDecisions,
    forced: Collection[TaskInstance] = (),
    exempting_gates: Collection[TaskInstance] | None = None,
) -> dict[TaskInstance, str | None]:
    """Return the final state of each unfinished or `forced` instance. None means that it waits indefinitely.

    The `forced` instances are cleared and exempt from the decisions of `exempting_gates`, by default of every gate.
    """
    forced = set(forced)
    pending = [ti for ti in run.get_instances(run.sorted_task_ids) if ti in forced or ti.state not in State.finished]
    actual_states = {ti: ti.state for ti in pending}
    gates = {ti: decisions.find_skipping_gates(ti) for ti in pending}
    finished = [ti for ti in run.dep_context.finished_tis or () if ti not in forced]
    dep_context = attrs.evolve(run.dep_context, finished_tis=finished)
    try:
        for ti in pending:
            # The dependency classes read these objects. A committed value is never flushed.
            set_committed_value(ti, "state", None)
            state: str | None = TaskInstanceState.SKIPPED
            if not gates[ti] or (ti in forced and (exempting_gates is None or set(gates[ti]) <= set(exempting_gates))):
                result = evaluate_upstream(run, ti, dep_context)
                state = result.next_state or (TaskInstanceState.SUCCESS if result.is_met else None)
            set_committed_value(ti, "state", state)
            if state is not None:
                finished.append(ti)
        return {ti: ti.state for ti in pending}
    finally:
        for ti, state in actual_states.items():
            set_committed_value(ti, "state", state)


def find_released(before: dict[TaskInstance, str | None], after: dict[TaskInstance, str | None]) -> list[TaskInstance]:
    """Return the waiting instances that succeed only in the forecast `after`."""
    return [ti for ti, state in before.items() if after[ti] == TaskInstanceState.SUCCESS != state]


def find_force_steps(run: Run, decisions: RunDecisions, target: TaskInstance) -> list[TaskInstance]:
    """Return a minimal list of instances whose forcing makes `target` run, upstream first. Empty if there is none."""
    states = forecast_states(run, decisions)
    skipped = [target]
    for ti in skipped:
        for other in find_required_instances(run, ti):
            if states.get(other, other.state) == TaskInstanceState.SKIPPED and other not in skipped:
                skipped.append(other)
            if len(skipped) > _MAX_FORCE_STEPS:
                return []

    def does_target_run(steps: list[TaskInstance]) -> bool:
        return forecast_states(run, decisions, steps).get(target) == TaskInstanceState.SUCCESS

    steps = run.sort_instances(skipped)
    if not does_target_run(steps):
        return []
    for ti in reversed(steps.copy()):
        if does_target_run(remaining := [step for step in steps if step is not ti]):
            steps = remaining
    return steps
