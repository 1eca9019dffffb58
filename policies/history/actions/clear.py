"""Clear one task instance, or the failed instances of a task, and those left `upstream_failed`."""

from contextlib import suppress

from policies.airflow_compat.metadata.orm import State, TaskInstance, TaskInstanceState
from policies.history.actions.action import Action
from policies.history.decisions import RunDecisions
from policies.history.explanation import build_skip_remedies
from policies.history.forecast import forecast_states
from policies.history.results import ActionResult, HistoryError, Remedy
from policies.model.formatting import format_list


def clear_instance(action: Action) -> ActionResult:
    targets = action.select_failed_targets()
    ti = targets[0]
    states = State.finished if action.request.downstream else {TaskInstanceState.UPSTREAM_FAILED}
    tis = [*targets, *(other for other in action.find_downstream(targets) if other.state in states)]
    warning, remedies = _predict_skip(action, ti)
    cleared, archived = action.clear_instances([*tis, *action.find_setups_and_teardowns(tis)])
    labels = [instance.label for instance in cleared]
    action.write_log(ti, cleared=labels)
    verb = "Would clear" if action.request.dry_run else "Cleared"
    return action.build_result(
        f"{verb} {format_list(labels)} in run {ti.run_id!r}.{warning}",
        changed=cleared,
        archived=archived,
        remedies=remedies,
    )


def _predict_skip(action: Action, ti: TaskInstance) -> tuple[str, list[Remedy]]:
    """Return a warning and its remedies if a gate or the trigger rule will skip `ti` once it is cleared."""
    # The clear itself does not depend on the decisions, which the XCom backend may be unable to read here.
    with suppress(HistoryError):
        decisions = RunDecisions(action.run)
        if forecast_states(action.run, decisions, [ti], exempting_gates=())[ti] == TaskInstanceState.SKIPPED:
            warning = " It will be skipped: clearing overrides neither a gate nor a trigger rule."
            return warning, build_skip_remedies(action.run, decisions, ti)
    return "", []
