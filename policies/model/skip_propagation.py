"""Compute in linear passes which tasks a skip can reach. The result is an over-approximation."""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from functools import cached_property
from itertools import chain

from policies.model.graph import GateKind, Graph, Task
from policies.model.trigger_rules import SKIPS_AFTER_ALL_SKIPPED, SKIPS_AFTER_NONE_SKIPPED, SKIPS_AFTER_ONE_SKIPPED


def can_gate_skip(gate: Task, task: Task) -> bool:
    """Return whether a decision of `gate`, an ancestor of `task`, can skip it."""
    if gate.gate_kind is None or (task.is_teardown and gate.gate_kind is not GateKind.BRANCH):
        return False
    skips_all_downstream = gate.gate_kind is GateKind.ALL_DOWNSTREAM
    if not gate.has_map_index:
        return skips_all_downstream or gate.id in task.upstream_ids
    # A mapped gate decides for one map index, which only a mapped downstream task or a task of its group shares.
    is_same_group = bool(gate.mapped_group_ids) and gate.mapped_group_ids == task.mapped_group_ids
    return (skips_all_downstream and is_same_group) or (task.has_map_index and gate.id in task.upstream_ids)


class SkipPropagation:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def can_be_skipped(self, task_id: str) -> bool:
        return task_id in self.source_by_task or self._graph.tasks[task_id].self_skip_cause is not None

    @cached_property
    def gate_by_task(self) -> Mapping[str, str]:
        """Map each task that a decision can name to one gate that can name it."""
        graph = self._graph
        gates = [gate for gate in graph.gates if gate.gate_kind is GateKind.ALL_DOWNSTREAM and not gate.is_mapped]
        bits = {gate.id: 1 << index for index, gate in enumerate(gates)}
        mask_by_group: dict[tuple[str, ...], int] = defaultdict(int)
        for gate in gates:
            mask_by_group[gate.mapped_group_ids] |= bits[gate.id]
        gate_by_task = {}
        for task_id, mask in graph.propagate_downstream(bits).items() if bits else ():
            task = graph.tasks[task_id]
            mask &= (mask_by_group[()] | mask_by_group[task.mapped_group_ids]) & ~bits.get(task_id, 0)
            if mask and not task.is_teardown:
                gate_by_task[task_id] = gates[mask.bit_length() - 1].id
        for gate in graph.gates:
            downstream = (graph.tasks[task_id] for task_id in graph.downstream_ids[gate.id])
            gate_by_task.update((task.id, gate.id) for task in downstream if can_gate_skip(gate, task))
        return gate_by_task

    @cached_property
    def source_by_task(self) -> Mapping[str, str]:
        """Map each task that another task's decision or skip can skip to one such task."""
        tasks = self._graph.tasks.values()
        source_by_task = dict(self.gate_by_task)
        skippable = {task.id: task.id for task in tasks if task.self_skip_cause} | source_by_task
        for task in tasks if skippable else ():
            if task.id not in source_by_task and (
                upstream_id := self._find_cascading_upstream(task, skippable, self._is_skippable_without_source)
            ):
                source_by_task[task.id] = skippable[upstream_id]
                skippable.setdefault(task.id, skippable[upstream_id])
        return source_by_task

    def _find_cascading_upstream(
        self, task: Task, skippable_ids: Container[str], can_also_skip: Callable[[str], bool]
    ) -> str | None:
        """Return an upstream task in `skippable_ids` whose skip can cascade to `task`."""
        upstream_ids = task.upstream_ids
        if task.trigger_rule == "all_done_setup_success":
            upstream_ids = tuple(each for each in upstream_ids if self._graph.tasks[each].is_setup)
            cascades, one_suffices = True, False
        else:
            cascades = task.trigger_rule in SKIPS_AFTER_ALL_SKIPPED
            one_suffices = task.trigger_rule in SKIPS_AFTER_ONE_SKIPPED
        upstream_id = next(filter(skippable_ids.__contains__, upstream_ids), None) if cascades else None
        if upstream_id and (one_suffices or all(each in skippable_ids or can_also_skip(each) for each in upstream_ids)):
            return upstream_id
        required_ids = chain(task.expansion_source_ids, self._graph.iter_required_setups(task, mask=-1))
        return next(filter(skippable_ids.__contains__, required_ids), None)

    def _is_skippable_without_source(self, task_id: str) -> bool:
        return task_id in self._skippable_without_source

    @cached_property
    def _skippable_without_source(self) -> set[str]:
        """Find the tasks that their own trigger rule or an empty expansion can skip, and those that follow."""
        found: set[str] = set()
        for task in self._graph.tasks.values():
            if (
                task.expansion_source_ids
                or (task.upstream_ids and task.trigger_rule in SKIPS_AFTER_NONE_SKIPPED)
                or (found and self._find_cascading_upstream(task, found, found.__contains__))
            ):
                found.add(task.id)
        return found
