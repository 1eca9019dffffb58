"""The wait graph: an edge leads from a task instance or run to each thing that it waits for."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import UTC, datetime
from typing import cast

from sqlalchemy.exc import DBAPIError

from policies.airflow_compat.metadata.orm import (
    SCHEDULEABLE_STATES,
    DagRunState,
    State,
    TaskInstance,
    TaskInstanceState,
)
from policies.history.results import HistoryError
from policies.history.runs import Database, Run, select_representatives
from policies.history.waits.candidates import Candidates, select_candidates
from policies.history.waits.dependencies import find_failed_upstream, find_past_wait, find_pending_waits
from policies.history.waits.nodes import BLOCKING_KINDS, Node, Unresolved, Wait, get_node_key
from policies.history.waits.sensor_targets import find_sensor_waits


class WaitGraph:
    """Computes edges on demand. A node with no edge is a root cause, and so is one node of each cycle."""

    def __init__(
        self,
        database: Database,
        *,
        on_error: Callable[[str], None] | None = None,
        is_thorough: bool = False,
    ) -> None:
        """`on_error` receives the error message for a node that cannot be examined, which then has no edge.

        `is_thorough` adds the reads that are too slow for a whole deployment: remote logs, and every decision.
        """
        self.database = database
        self._on_error = on_error
        self._is_thorough = is_thorough
        self._waits: dict[Hashable, list[Wait]] = {}
        #: Keeps the keys of `_waits` valid.
        self._nodes: list[Node] = []
        self._past_waits: dict[tuple[Run, str], Wait | None] = {}
        self._candidates: dict[str | None, Candidates] = {}

    def get_candidates(self, dag_id: str | None) -> Candidates:
        key = None if None in self._candidates else dag_id
        if key not in self._candidates:
            self._candidates[key] = select_candidates(self.database, key)
        return self._candidates[key]

    def get_waits(self, node: Node) -> list[Wait]:
        if (key := get_node_key(node)) not in self._waits:
            self._nodes.append(node)
            try:
                self._waits[key] = self._find_waits(node)
            except Exception as error:  # One DAG, on which Airflow's own code may raise, must not hide the others.
                if self._on_error is None or isinstance(error, DBAPIError):
                    raise
                subject = node.dag_run if isinstance(node, Run) else node
                self._on_error(
                    str(error) if isinstance(error, HistoryError) else f"Cannot examine {subject}: {error!r}"
                )
                self._waits[key] = []
        return self._waits[key]

    def get_past_wait(self, run: Run, ti: TaskInstance) -> Wait | None:
        # Every map index and iteration of a task has the same past.
        if (run, ti.task_id) not in self._past_waits:
            self._past_waits[run, ti.task_id] = find_past_wait(run, ti)
        return self._past_waits[run, ti.task_id]

    def is_blocked(self, node: Node) -> bool:
        return any(wait.kind in BLOCKING_KINDS for wait in self.get_waits(node))

    def get_slot_holders(self, run: Run) -> list[Run]:
        """Return the running runs that share `max_active_runs` with `run`, oldest first."""
        return [
            other
            for other in self.database.get_active_runs(run.dag_run.dag_id)
            if other.dag_run.state == DagRunState.RUNNING and other.dag_run.backfill_id == run.dag_run.backfill_id
        ]

    def _find_waits(self, node: Node) -> list[Wait]:
        if isinstance(node, Unresolved):
            return []
        return self._find_run_waits(node) if isinstance(node, Run) else self._find_instance_waits(node)

    def _find_instance_waits(self, ti: TaskInstance) -> list[Wait]:
        run = self.database.get_run_of(ti)
        state = ti.state
        if state == TaskInstanceState.UPSTREAM_FAILED and ti.task_id in run.dag.task_dict:
            return [Wait("upstream", other) for other in select_representatives(find_failed_upstream(run, ti))]
        if state in State.finished or not run.is_active:
            return []
        if sensor_waits := find_sensor_waits(run, ti, can_read_remote_log=self._is_thorough):
            return sensor_waits
        if state not in SCHEDULEABLE_STATES or ti.task_id not in run.dag.task_dict:
            return []
        if waits := find_pending_waits(run, ti, is_thorough=self._is_thorough):
            return waits
        # Until its upstream tasks finish, the instance can still be skipped, and a skip does not wait for the past.
        if waits == [] and (past_wait := self.get_past_wait(run, ti)):
            return [past_wait]
        needs_slot = run.dag_run.state == DagRunState.QUEUED and self.is_blocked(run)
        return [Wait("run", run)] if needs_slot else []

    def _find_run_waits(self, run: Run) -> list[Wait]:
        dag_run = run.dag_run
        if dag_run.state == DagRunState.QUEUED:
            holders, limit = self.get_slot_holders(run), run.max_active_runs
            if not limit or len(holders) < limit or dag_run.run_after > datetime.now(UTC):
                return []
            # One free slot is enough, so a holder that progresses makes the blocked ones irrelevant.
            progressing = next((holder for holder in holders if not self.get_waits(holder)), None)
            return [Wait("slot", holder) for holder in ([progressing] if progressing else holders)]
        if dag_run.state == DagRunState.RUNNING:
            if dag_run.id not in self.get_candidates(dag_run.dag_id).run_ids:
                return []
            unfinished = [ti for ti in run.get_instances(run.dag.task_dict) if ti.state not in State.finished]
            can_block = [ti for ti in unfinished if ti.state is not None or run.get_task(ti).depends_on_past]
            return [Wait("run", ti) for ti in can_block if self.is_blocked(ti)]
        failed = [ti for ti in run.get_instances(run.task_instances) if ti.state == TaskInstanceState.FAILED]
        return [Wait("run", ti) for ti in select_representatives(failed) if dag_run.state == DagRunState.FAILED]


class Traversal:
    """The part of a `WaitGraph` that is reachable from some distinct start nodes."""

    def __init__(self, graph: WaitGraph, start_nodes: Sequence[TaskInstance | Run]) -> None:
        self._start_nodes = start_nodes
        self._indexes: dict[Hashable, int] = {}
        #: The nodes in breadth-first order. The attributes below identify a node by its index here.
        self._nodes: list[Node] = []
        #: The node from which the search first reached each node.
        self._predecessors: list[int | None] = []
        #: The target of each node's first wait.
        self._successors: list[int | None] = []
        self._dependents: dict[int, list[int]] = defaultdict(list)
        self._blocked_dependents: dict[int, list[int]] = defaultdict(list)
        for start_node in start_nodes:
            self._add_node(start_node, None)
        for index, node in enumerate(self._nodes):
            targets = [self._add_wait(index, wait) for wait in graph.get_waits(node)]
            self._successors.append(targets[0] if targets else None)
        root_indexes = [index for index, successor in enumerate(self._successors) if successor is None]
        self.roots = [self._nodes[index] for index in root_indexes]
        #: By root, the cycle that it stands for.
        self.cycles: dict[Node, list[Node]] = {}
        resolved = set(self._find_dependents(root_indexes))
        for index in range(len(self._nodes)):
            if index not in resolved:
                cycle = self._find_cycle(index)
                root = next((each for each in cycle if isinstance(each, Run) and graph.is_blocked(each)), cycle[0])
                self.roots.append(root)
                self.cycles[root] = cycle
                resolved.update(self._find_dependents([self._indexes[get_node_key(root)]]))

    def _add_node(self, node: Node, predecessor: int | None) -> int:
        index = self._indexes.setdefault(get_node_key(node), len(self._nodes))
        if index == len(self._nodes):
            self._nodes.append(node)
            self._predecessors.append(predecessor)
        return index

    def _add_wait(self, index: int, wait: Wait) -> int:
        target = self._add_node(wait.target, index)
        self._dependents[target].append(index)
        if wait.kind in BLOCKING_KINDS:
            self._blocked_dependents[target].append(index)
        return target

    def _find_cycle(self, start: int) -> list[Node]:
        positions: dict[int, int] = {}
        index = start
        while index not in positions:
            positions[index] = len(positions)
            index = cast("int", self._successors[index])
        return [self._nodes[each] for each in list(positions)[positions[index] :]]

    def _find_dependents(self, targets: Iterable[int]) -> list[int]:
        """Return `targets` and every node that leads to one of them."""
        indexes = list(dict.fromkeys(targets))
        visited = set(indexes)
        for index in indexes:
            for dependent in self._dependents.get(index, ()):
                if dependent not in visited:
                    visited.add(dependent)
                    indexes.append(dependent)
        return indexes

    def find_blocked(self, root: Node) -> list[TaskInstance | Run]:
        """Return the start nodes that lead to `root` through at least one blocking wait, nearest first."""
        targets = self._find_dependents([self._indexes[get_node_key(root)]])
        blocked = self._find_dependents(each for target in targets for each in self._blocked_dependents.get(target, ()))
        return [self._start_nodes[index] for index in blocked if index < len(self._start_nodes)]

    def get_path(self, target: Node) -> list[Node]:
        """Return a shortest path from a start node to `target`."""
        path = [self._indexes[get_node_key(target)]]
        while (predecessor := self._predecessors[path[-1]]) is not None:
            path.append(predecessor)
        return [self._nodes[index] for index in reversed(path)]
