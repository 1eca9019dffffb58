"""Describe a root of the wait graph, and the actions that end it."""

from typing import NamedTuple

from policies.airflow_compat.metadata.orm import DagRunState, Operator, State, TaskInstance, TaskInstanceState
from policies.history.results import ActionRequest, Instance, Remedy, RootCauseKind
from policies.history.runs import Database, Run, get_run_order
from policies.history.waits.graph import Traversal, WaitGraph
from policies.history.waits.nodes import RESUME_ADVICE, Node, Unresolved
from policies.model.formatting import format_list
from policies.scheduler.dag_profile import get_runtime_mode
from policies.scheduler.requeue import needs_manual_requeue

_INTERLEAVING_WARNING = " (the two runs then interleave, although max_active_runs=1)"


class RootDescription(NamedTuple):
    kind: RootCauseKind
    instance: Instance
    message: str
    remedies: list[Remedy]


def describe_node(database: Database, node: Node) -> Instance:
    if isinstance(node, Unresolved):
        return node.instance
    return node.describe() if isinstance(node, Run) else database.describe_instance(node)


def format_subject(instance: Instance) -> str:
    run = f"run {instance.run_id!r} of DAG {instance.dag_id!r}"
    return run if instance.task_id is None else f"task {instance.label!r} in {run}"


def describe_root(graph: WaitGraph, traversal: Traversal, root: Node) -> RootDescription:
    if isinstance(root, Unresolved):
        remedies = [Remedy(purpose=root.advice)] if root.advice else []
        return RootDescription(root.kind, root.instance, root.message, remedies)
    database = graph.database
    instance = describe_node(database, root)
    run = root if isinstance(root, Run) else database.get_run_of(root)
    subject = format_subject(instance)
    message = f"{subject[0].upper()}{subject[1:]} is {instance.state or 'waiting'}."
    pause_reason = run.get_pause_reason()
    resume_remedies = [Remedy(purpose=RESUME_ADVICE)] if pause_reason else []
    if cycle := traversal.cycles.get(root):
        explanation, remedy = _describe_cycle(graph, run, cycle)
        return RootDescription("deadlock", instance, f"{message} {explanation}", [remedy, *resume_remedies])
    if not run.is_active or instance.state in State.finished:
        if instance.state is None:
            message += f" Its run has ended as {instance.run_state}, so it will not start."
        remedies = [*_build_finished_remedies(graph, run, root), *resume_remedies]
        return RootDescription("failed", instance, " ".join(filter(None, (message, pause_reason))), remedies)
    if pause_reason:
        return RootDescription("paused", instance, f"{message} {pause_reason}", resume_remedies)
    return RootDescription("in-progress", instance, f"{message} Wait for it to finish.", [])


def _describe_cycle(graph: WaitGraph, run: Run, cycle: list[Node]) -> tuple[str, Remedy]:
    if run in cycle and graph.is_blocked(run):
        holders = graph.get_slot_holders(run)
        limit = run.max_active_runs or 1
        explanation = f"The runs that hold every slot (max_active_runs={limit}) wait for it."
        if all(_get_past_waiting_tasks(graph, each) and _is_requeued_by_scheduler(graph, each) for each in holders):
            return explanation, Remedy(
                purpose="Wait: the scheduler requeues one of them when none of its tasks is active"
            )
        purpose = f"To free a slot, requeue the waiting run{_INTERLEAVING_WARNING if limit == 1 else ''}"
        return explanation, Remedy(purpose=purpose, actions=_build_requeue_actions(holders[limit - 1 :]))
    subjects = format_list([format_subject(describe_node(graph.database, node)) for node in cycle])
    remedy = Remedy(purpose="Mark one sensor of the cycle successful or failed in Airflow's UI, and correct the DAGs")
    return f"It is part of a cycle of waits: {subjects}.", remedy


def _build_finished_remedies(graph: WaitGraph, run: Run, root: TaskInstance | Run) -> list[Remedy]:
    if isinstance(root, Run):
        return [Remedy(purpose="Clear the run or change its state in Airflow's UI")]
    if root.state == TaskInstanceState.REMOVED or (root.state is None and run.backfill and run.backfill.is_paused):
        return [Remedy(purpose="Mark it successful in Airflow's UI")]
    if root.state in State.success_states:
        return [Remedy(purpose="Mark the waiting task successful or failed in Airflow's UI")]
    tis = [ti for ti in run.task_instances[root.task_id] if ti.state == root.state]
    actions = [graph.database.describe_instance(ti).build_action("clear") for ti in tis]
    if len(actions) > 1 and root.state == TaskInstanceState.FAILED:
        # Without an index, `clear` selects every failed instance of the task.
        actions = [ActionRequest(action="clear", dag_id=root.dag_id, run_id=root.run_id, task_id=root.task_id)]
    purpose = "To resolve it, fix the cause and clear it"
    if requeue_actions := _build_slot_actions(graph, run):
        purpose += f", then requeue the waiting run{_INTERLEAVING_WARNING if run.max_active_runs == 1 else ''}"
    return [
        Remedy(purpose=purpose, actions=[*actions, *requeue_actions]),
        Remedy(purpose="To give up that work, mark it successful in Airflow's UI"),
    ]


def _build_slot_actions(graph: WaitGraph, run: Run) -> list[ActionRequest]:
    """Return the requeues that give `run` a slot once it is queued, unless the scheduler applies them itself."""
    limit = run.max_active_runs
    if run.dag_run.state == DagRunState.RUNNING or not limit:
        return []
    order = get_run_order(run.dag_run)
    later = [holder for holder in graph.get_slot_holders(run) if get_run_order(holder.dag_run) > order]
    blocked = [holder for holder in later if _get_past_waiting_tasks(graph, holder)][limit - 1 :]
    return _build_requeue_actions([holder for holder in blocked if not _is_requeued_by_scheduler(graph, holder)])


def _get_past_waiting_tasks(graph: WaitGraph, run: Run) -> list[Operator]:
    tis = [wait.target for wait in graph.get_waits(run) if isinstance(wait.target, TaskInstance)]
    return [run.get_task(ti) for ti in tis if graph.get_waits(ti)[0].kind == "past"]


def _is_requeued_by_scheduler(graph: WaitGraph, run: Run) -> bool:
    if any(get_runtime_mode(task) != "on" for task in _get_past_waiting_tasks(graph, run)):
        return False
    return run.max_active_runs != 1 or not needs_manual_requeue(run.dag, run.dag_run, graph.database.session)


def _build_requeue_actions(runs: list[Run]) -> list[ActionRequest]:
    return [run.describe().build_action("requeue") for run in runs]
