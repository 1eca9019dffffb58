"""Exempt a task instance from the decisions that skip it, and clear it."""

from datetime import UTC, datetime

from policies.airflow_compat.metadata.orm import TaskInstance, TaskInstanceState
from policies.history.actions.action import Action, ActionRefused
from policies.history.decisions import RunDecisions
from policies.history.explanation import explain_instance, format_trigger_rule, is_empty_expansion
from policies.history.forecast import find_released, forecast_states
from policies.history.results import ActionResult, HistoryError, Remedy
from policies.history.runs import Run
from policies.model.formatting import format_list
from policies.model.stored_formats import format_force_note
from policies.scheduler.dag_profile import get_runtime_mode


def force_instance(action: Action) -> ActionResult:
    run, request, database = action.run, action.request, action.run.database
    ti = action.select_target()
    target = database.describe_instance(ti)
    decisions = RunDecisions(run)
    if run.is_unexpanded(ti) and request.map_index is not None:
        target = target.model_copy(update={"map_index": request.map_index})
    gates = decisions.find_skipping_gates(ti, target.map_index)
    _validate_target(action, decisions, ti, gates)

    downstream = action.find_downstream([ti])
    candidates = [other for other in downstream if other.state in (None, TaskInstanceState.SKIPPED)]
    # A downstream instance that another gate skips, or whose trigger rule stays unmet, is left as it is.
    exempting_gates = [*gates, *decisions.find_skipping_gates(ti)]
    states = forecast_states(run, decisions, [ti, *candidates] if request.downstream else [ti], exempting_gates)
    if states[ti] != TaskInstanceState.SUCCESS:
        reason = f"{target.label!r} would still not run, because {format_trigger_rule(run, ti)}."
        raise ActionRefused(reason, explain_instance(run, ti, request.map_index).remedies)
    forced = [ti, *(other for other in candidates if request.downstream and states[other] == TaskInstanceState.SUCCESS)]
    released = [other for other in find_released(forecast_states(run, decisions), states) if other not in forced]
    _validate_side_effects(action, ti, released)
    still_skipped = action.describe_instances(
        other for other in downstream if states.get(other, other.state) == TaskInstanceState.SKIPPED
    )

    # Clearing a gate would delete the exemption.
    relatives = [other for other in action.find_setups_and_teardowns(forced) if other not in gates]
    remaining = [] if request.downstream else candidates
    remedies = _build_downstream_remedies(action, decisions, ti, remaining, exempting_gates, states)

    if not request.dry_run:
        note = format_force_note(action.user, datetime.now(UTC), request.reason)
        map_indexes = {other: _get_forced_index(run, other, ti, target.map_index) for other in forced}
        skipping_gates = {other: decisions.find_skipping_gates(other, index) for other, index in map_indexes.items()}
        for gate in gates:
            exempted = {other: index for other, index in map_indexes.items() if gate in skipping_gates[other]}
            decisions.exempt_instances(gate, exempted, note)
    gate_instances, released_instances = action.describe_instances(gates), action.describe_instances(released)
    # Clearing also queues a finished run again.
    cleared, archived = action.clear_instances(
        [each for each in (*forced, *relatives) if each.state or not run.is_active]
    )
    labels = [target.label, *(instance.label for instance in action.describe_instances(forced[1:]))]
    action.write_log(ti, gates=[gate.label for gate in gate_instances], forced=labels)

    message = f"{'Would force' if request.dry_run else 'Forced'} {format_list([repr(label) for label in labels])}"
    message += f" in run {ti.run_id!r}"
    message += f" past gate {database.format_labels(gates)}, until that gate runs again." if gates else "."
    if target.iteration is not None and any(gate.iteration is None for gate in gate_instances):
        message += " The exemption applies to every iteration of the loop."
    if still_skipped:
        message += f" These downstream tasks stay skipped: {format_list([each.label for each in still_skipped])}."
        message += " To force those that can run, add --downstream." if remedies and request.dry_run else ""
    return action.build_result(
        message,
        changed=cleared,
        archived=archived,
        gates=gate_instances,
        released=released_instances,
        still_skipped=still_skipped,
        remedies=[] if request.dry_run else remedies,
    )


def _build_downstream_remedies(
    action: Action,
    decisions: RunDecisions,
    ti: TaskInstance,
    candidates: list[TaskInstance],
    gates: list[TaskInstance],
    states: dict[TaskInstance, str | None],
) -> list[Remedy]:
    """Return the commands that force what `--downstream` would have added to the forecast `states`.

    Repeating the command with that flag is refused once `ti` has started, so these name the next tasks.
    """
    if not candidates:
        return []
    run = action.run
    all_states = forecast_states(run, decisions, [ti, *candidates], gates)
    added = [other for other in candidates if all_states[other] == TaskInstanceState.SUCCESS != states.get(other)]
    added_ids = {other.task_id for other in added}
    first = [other for other in added if added_ids.isdisjoint(run.get_task(other).upstream_task_ids)]
    actions = [each.build_action("force", downstream=True) for each in action.describe_instances(first)]
    return [Remedy(purpose="To force the downstream tasks too", actions=actions)] if actions else []


def _get_forced_index(run: Run, ti: TaskInstance, target: TaskInstance, target_index: int) -> int:
    """Return the map index at which to exempt `ti`. Before a mapped group expands, that is the target's index."""
    group = run.get_task(ti).get_closest_mapped_task_group()
    is_in_target_group = group is not None and group is run.get_task(target).get_closest_mapped_task_group()
    if ti is target or (is_in_target_group and run.is_unexpanded(ti)):
        return target_index
    return run.database.resolver.public_map_index(ti)


def _validate_target(action: Action, decisions: RunDecisions, ti: TaskInstance, gates: list[TaskInstance]) -> None:
    run, request = action.run, action.request
    label = run.database.format_labels([ti])
    if running_gates := [gate for gate in gates if gate.state == TaskInstanceState.RUNNING]:
        raise ActionRefused(f"gate {run.database.format_labels(running_gates)} is still running.")
    if is_empty_expansion(run, ti):
        raise ActionRefused(f"{label} expands over an empty list, so it has no instance to run.")
    if gates and run.is_unexpanded(ti) and request.map_index is None and not request.downstream:
        raise HistoryError(f"Task {label} is mapped. Select an index with --map-index, or all with --downstream.")
    if run.is_unexpanded(ti) and request.map_index is not None:
        count = run.get_mapped_count(ti)
        if count is not None and request.map_index >= count:
            raise HistoryError(f"Task {label} has no map index {request.map_index}: it expands to {count}.")
    if gates or ti.state == TaskInstanceState.SKIPPED:
        return
    if ti.state == TaskInstanceState.SUCCESS:
        raise ActionRefused(f"{label} has already succeeded. To run it again, use `skipguard clear`.")
    if forecast_states(run, decisions).get(ti) != TaskInstanceState.SKIPPED and not decisions.get_force_note(ti):
        raise ActionRefused(f"nothing skips {label}.", explain_instance(run, ti).remedies)


def _validate_side_effects(action: Action, ti: TaskInstance, released: list[TaskInstance]) -> None:
    run, request = action.run, action.request
    labels = [instance.label for instance in action.describe_instances(released)]
    # Only the guard and the scheduler's skip check can keep the other indexes skipped.
    if request.map_index is not None and run.is_unexpanded(ti) and get_runtime_mode(run.get_task(ti)) == "off":
        labels.insert(0, f"every index of {ti.task_id}")
    if labels and not request.allow_others:
        retry = request.model_copy(update={"allow_others": True, "dry_run": False})
        raise ActionRefused(
            f"{format_list(labels)} would run as a result.", [Remedy(purpose="To accept that", actions=[retry])]
        )
