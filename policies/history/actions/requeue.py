"""Set a running run to `queued`, which frees its slot under `max_active_runs`."""

from policies.airflow_compat.metadata.orm import DagRunState
from policies.history.actions.action import Action, ActionRefused
from policies.history.results import ActionResult
from policies.history.runs import Run, get_run_order
from policies.scheduler import requeue


def requeue_run(action: Action) -> ActionResult:
    run, run_id, session = action.run, action.request.run_id, action.run.database.session
    if not run.is_active:
        raise ActionRefused(f"run {run_id!r} has ended as {run.dag_run.state} and holds no slot.")
    if run.dag_run.state == DagRunState.QUEUED:
        return action.build_result(f"Run {run_id!r} is already queued.")
    changed, consequence = [run.describe()], _describe_consequence(run)
    if action.request.dry_run:
        return action.build_result(f"Would set run {run_id!r} to queued. {consequence}", changed=changed)
    requeue.requeue_run(run.dag_run, session, owner=action.user, reason=action.request.reason)
    return action.build_result(f"Run {run_id!r} is queued. {consequence}", changed=changed)


def _describe_consequence(run: Run) -> str:
    """Return sentences that say which earlier run gets the slot of `run`."""
    earlier_ids = [
        other.dag_run.run_id
        for other in run.database.get_active_runs(run.dag_run.dag_id)
        if other.dag_run.state == DagRunState.QUEUED
        and other.dag_run.backfill_id == run.dag_run.backfill_id
        and get_run_order(other.dag_run) < get_run_order(run.dag_run)
    ]
    if not earlier_ids:
        return "No earlier run is queued for its slot, so this ends no wait. Clear the blocking task first."
    consequence = f"It continues after run {earlier_ids[0]!r} has had its slot."
    if requeue.needs_manual_requeue(run.dag, run.dag_run, run.database.session):
        consequence += " It has already run tasks, so the two runs interleave although max_active_runs=1."
    return consequence
