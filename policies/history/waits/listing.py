"""List the root causes of every blocking wait, oldest first."""

from collections.abc import Collection
from datetime import UTC, datetime
from itertools import batched

from sqlalchemy import func, or_, select

from policies.airflow_compat.metadata.orm import (
    DagRun,
    DagRunState,
    State,
    TaskInstance,
    TaskInstanceState,
    TaskReschedule,
)
from policies.history.results import MAX_BLOCKED_LISTED, HistoryError, RootCause, RootCausePage, RootCauseQuery
from policies.history.runs import BATCH_SIZE, Database, Run
from policies.history.waits.dependencies import find_required_instances
from policies.history.waits.graph import Traversal, WaitGraph
from policies.history.waits.nodes import get_node_key
from policies.history.waits.root_causes import describe_node, describe_root


def list_root_causes(database: Database, query: RootCauseQuery) -> RootCausePage:
    errors: list[str] = []
    graph = WaitGraph(database, on_error=errors.append)
    start_nodes = _find_start_nodes(graph, query)
    traversal = Traversal(graph, start_nodes)
    now = datetime.now(UTC)
    start_times = {
        get_node_key(node): _get_wait_start(graph, node, now) for node in start_nodes if graph.is_blocked(node)
    }
    groups = []
    for root in traversal.roots:
        blocked = traversal.find_blocked(root)
        since = min(filter(None, map(start_times.get, map(get_node_key, blocked))), default=None)
        if since and (query.older_than is None or now - since >= query.older_than):
            groups.append((since, describe_node(database, root), root, blocked))
    groups.sort(key=lambda group: (group[0], group[1].dag_id, group[1].run_id or "", group[1].label))
    page = groups[query.offset :][: query.limit]
    # The remedies of a failed task instance name the other failed instances of its task.
    root_runs = {database.get_run_of(root) for _, _, root, _ in page if isinstance(root, TaskInstance)}
    database.load_task_instances(root_runs)
    queued_runs = {node for *_, blocked in page for node in blocked if isinstance(node, Run)}
    unfinished_counts = _count_unfinished_instances(database, queued_runs)
    root_causes = [
        RootCause(
            **describe_root(graph, traversal, root)._asdict(),
            since=since,
            age_seconds=int((now - since).total_seconds()),
            blocked_count=sum(
                unfinished_counts.get(node.dag_run.id, 0) if isinstance(node, Run) else 1 for node in blocked
            ),
            blocked_run_count=len({node if isinstance(node, Run) else database.get_run_of(node) for node in blocked}),
            blocked=[describe_node(database, node) for node in blocked[:MAX_BLOCKED_LISTED]],
        )
        for since, _, root, blocked in page
    ]
    return RootCausePage(root_causes=root_causes, total_count=len(groups), errors=list(dict.fromkeys(errors)))


def _find_start_nodes(graph: WaitGraph, query: RootCauseQuery) -> list[TaskInstance | Run]:
    """Return the runs that wait for a slot, and the unfinished instances of runs that contain a blocking wait."""
    database = graph.database
    if query.dag_id is not None:
        database.require_dag(query.dag_id)
    elif query.run_id is not None:
        raise HistoryError("run_id requires dag_id.")
    candidates = graph.get_candidates(query.dag_id)
    database.load_active_runs(candidates.dag_ids)
    if query.dag_id is not None and query.run_id is not None:
        runs = [database.get_run(query.dag_id, query.run_id)]
    else:
        runs = [run for dag_id in sorted(candidates.dag_ids) for run in database.get_active_runs(dag_id)]
    candidate_runs = [run for run in runs if run.dag_run.id in candidates.run_ids]
    database.load_latest_version_ids({run.dag_run.dag_id for run in candidate_runs})
    database.load_task_instances(candidate_runs)
    nodes: list[TaskInstance | Run] = []
    for run in runs:
        if run.is_active and graph.get_waits(run):
            if run.dag_run.state == DagRunState.QUEUED:
                nodes.append(run)
            else:
                nodes += [ti for ti in run.get_instances(run.dag.task_dict) if ti.state not in State.finished]
    return nodes


def _get_wait_start(graph: WaitGraph, node: TaskInstance | Run, now: datetime) -> datetime:
    if isinstance(node, Run):
        return max(node.dag_run.queued_at or node.dag_run.run_after, node.dag_run.run_after)
    database, dag_run = graph.database, node.dag_run
    if graph.get_waits(node)[0].kind == "sensor":
        if node.state == TaskInstanceState.DEFERRED:
            return node.start_date or now
        # In mode `reschedule`, each poke resets `start_date`.
        first_poke = select(func.min(TaskReschedule.start_date)).where(TaskReschedule.ti_id == node.id)
        return database.session.scalar(first_poke) or node.start_date or now
    times = [other.end_date for other in find_required_instances(database.get_run_of(node), node)]
    times.append(dag_run.start_date or dag_run.queued_at)
    if node.try_number:
        # Clearing sets `queued_at`. Without it, an instance of an old run would seem to have waited since then.
        times.append(dag_run.queued_at)
    return max(filter(None, times), default=now)


def _count_unfinished_instances(database: Database, runs: Collection[Run]) -> dict[int, int]:
    is_unfinished = or_(TaskInstance.state.is_(None), TaskInstance.state.not_in(State.finished))
    query = select(DagRun.id, func.count()).select_from(TaskInstance).join(TaskInstance.dag_run).where(is_unfinished)
    return {
        run_id: count
        for batch in batched((run.dag_run.id for run in runs), BATCH_SIZE, strict=False)
        for run_id, count in database.session.execute(query.where(DagRun.id.in_(batch)).group_by(DagRun.id))
    }
