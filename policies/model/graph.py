"""Represent a DAG as immutable, picklable data."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property, reduce, wraps
from graphlib import TopologicalSorter
from itertools import dropwhile
from operator import or_
from typing import NamedTuple

from policies.model.bitmasks import iter_bit_indexes, propagate_masks


class GateKind(Enum):
    """The kind of a gate, which determines the tasks that its decision can name."""

    #: A short-circuit in its default mode: all descendants other than teardowns.
    ALL_DOWNSTREAM = "short-circuit"
    #: A short-circuit with `ignore_downstream_trigger_rules=False`: direct downstream tasks other than teardowns.
    DIRECT_DOWNSTREAM = "short-circuit (direct children)"
    #: A branch or LatestOnlyOperator: direct downstream tasks that are not chosen or downstream of a chosen task.
    BRANCH = "branch"


class Choices(NamedTuple):
    """The sets of task ids that a branch's source code can return. A task group id is expanded to its roots."""

    options: tuple[frozenset[str], ...] = ()
    #: True if the branch provably makes no other choice, except possibly the empty one.
    is_complete: bool = False
    #: The returned ids that name no task or task group. A choice that contains one is not in `options`.
    unknown_ids: tuple[str, ...] = ()


class Task(NamedTuple):
    id: str
    upstream_ids: tuple[str, ...] = ()
    trigger_rule: str = "all_success"
    depends_on_past: bool = False
    #: The scheduler ignores it unless `depends_on_past` is set.
    wait_for_downstream: bool = False
    is_setup: bool = False
    is_teardown: bool = False
    on_failure_fail_dagrun: bool = False
    #: The option or exception through which the task is known to skip itself, such as "soft_fail".
    self_skip_cause: str | None = None
    gate_kind: GateKind | None = None
    #: Whether the scheduler marks it successful without a worker: an EmptyOperator with no callback or outlet.
    is_empty: bool = False
    is_sensor: bool = False
    choices: Choices = Choices()
    #: Whether `trigger_rule` is the value in `default_args`, and so may not have been chosen for this task.
    has_inherited_rule: bool = False
    is_mapped: bool = False
    #: The enclosing mapped task groups, innermost first.
    mapped_group_ids: tuple[str, ...] = ()
    #: The tasks over whose output it, or an enclosing mapped task group, is expanded.
    expansion_source_ids: tuple[str, ...] = ()
    #: Whether it is in a task-group loop, and so has an instance for each iteration.
    is_in_loop: bool = False
    #: Whether it is the task that Airflow adds to a loop to start the next iteration.
    is_loop_gate: bool = False

    @property
    def can_fail_or_skip(self) -> bool:
        """Return whether a scenario may assume that the task's own code fails or skips it."""
        return not (self.is_empty or self.is_loop_gate)

    @property
    def has_map_index(self) -> bool:
        return self.is_mapped or bool(self.mapped_group_ids)


def index_tasks(tasks: Iterable[Task]) -> dict[str, Task]:
    """Index `tasks` by id in topological order, as `Graph.tasks` requires. Raise `graphlib.CycleError` on a cycle."""
    by_id = {task.id: task for task in tasks}
    # Most tasks are declared after their upstream tasks, so only the prefix up to the last exception is sorted.
    seen_ids: set[str] = set()
    late_ids: set[str] = set()
    for task in by_id.values():
        if not seen_ids.issuperset(task.upstream_ids):
            late_ids.update(each for each in task.upstream_ids if each not in seen_ids)
        seen_ids.add(task.id)
    if not late_ids:
        return by_id
    prefix_ids = list(dropwhile(lambda task_id: task_id not in late_ids, reversed(by_id)))
    sorter = TopologicalSorter({task_id: by_id[task_id].upstream_ids for task_id in reversed(prefix_ids)})
    return {task_id: by_id[task_id] for task_id in sorter.static_order()} | by_id


@dataclass(frozen=True)
class Graph:
    id: str
    #: In topological order: build it with `index_tasks`.
    tasks: Mapping[str, Task] = field(default_factory=dict)
    file: str = ""
    catchup: bool = False
    max_active_runs: int = 16
    fail_fast: bool = False

    @cached_property
    def downstream_ids(self) -> Mapping[str, list[str]]:
        """Map each task to its direct downstream tasks."""
        downstream_ids: dict[str, list[str]] = {task_id: [] for task_id in self.tasks}
        for task in self.tasks.values():
            for upstream_id in task.upstream_ids:
                downstream_ids[upstream_id].append(task.id)
        return downstream_ids

    @cached_property
    def gates(self) -> tuple[Task, ...]:
        """List the gates that have a downstream task."""
        return tuple(task for task in self.tasks.values() if task.gate_kind and self.downstream_ids[task.id])

    def find_ancestors(self, *task_ids: str) -> set[str]:
        return _find_reachable(task_ids, lambda task_id: self.tasks[task_id].upstream_ids)

    def find_descendants(self, *task_ids: str) -> set[str]:
        return _find_reachable(task_ids, self.downstream_ids.__getitem__)

    def sort_topologically(self, task_ids: Iterable[str]) -> list[str]:
        return sorted(task_ids, key=self._indexes.__getitem__)

    def propagate_downstream(self, masks: Mapping[str, int]) -> dict[str, int]:
        """Return, for each task, the union of its own bit mask and those of its ancestors."""
        return propagate_masks(((task.id, task.upstream_ids) for task in self.tasks.values()), masks)

    def propagate_upstream(self, masks: Mapping[str, int]) -> dict[str, int]:
        """Return, for each task, the union of its own bit mask and those of its descendants."""
        return propagate_masks(reversed(list(self.downstream_ids.items())), masks)

    @cached_property
    def setup_bits(self) -> Mapping[str, int]:
        """Assign a bit to each setup, in topological order."""
        setup_ids = (task.id for task in self.tasks.values() if task.is_setup)
        return {setup_id: 1 << index for index, setup_id in enumerate(setup_ids)}

    def iter_required_setups(self, task: Task, mask: int) -> Iterator[str]:
        """Yield the setups in `mask`, a union of `setup_bits`, that must succeed before `task`, whatever its rule."""
        setup_ids, scopes = self._setup_scopes
        return (setup_ids[index] for index in iter_bit_indexes(scopes.get(task.id, 0) & mask))

    @cached_property
    def _indexes(self) -> dict[str, int]:
        return {task_id: index for index, task_id in enumerate(self.tasks)}

    @cached_property
    def _setup_scopes(self) -> tuple[list[str], dict[str, int]]:
        """List the setups, and give each task a bit for each upstream setup that is not yet torn down."""
        if not (bits := self.setup_bits):
            return [], {}
        torn_down = {
            task.id: sum(bits.get(upstream_id, 0) for upstream_id in task.upstream_ids)
            for task in self.tasks.values()
            if task.is_teardown
        }
        never_torn_down = ~reduce(or_, torn_down.values(), 0)
        upstream, torn_down_later = self.propagate_downstream(bits), self.propagate_upstream(torn_down)
        return list(bits), {
            task.id: upstream[task.id] & ~bits.get(task.id, 0) & (never_torn_down | torn_down_later[task.id])
            for task in self.tasks.values()
            if not task.is_teardown and task.trigger_rule != "always"
        }


def cache_per_graph[T](analyse: Callable[[Graph], T]) -> Callable[[Graph], T]:
    """Store the result on the graph, as `cached_property` does, so that both are freed together."""
    key = f"{analyse.__module__}.{analyse.__name__}"

    @wraps(analyse)
    def get_result(graph: Graph) -> T:
        results: dict[str, T] = vars(graph)
        if key not in results:
            results[key] = analyse(graph)
        return results[key]

    return get_result


def _find_reachable(start_ids: Iterable[str], get_neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    seen: set[str] = set()
    stack = list(start_ids)
    while stack:
        for neighbour_id in get_neighbours(stack.pop()):
            if neighbour_id not in seen:
                seen.add(neighbour_id)
                stack.append(neighbour_id)
    return seen
