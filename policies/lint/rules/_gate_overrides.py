"""Find the gates that skip a task although its trigger rule would run it."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from itertools import islice

from policies.lint.rules._graph_rule import assign_all_bits
from policies.lint.rules._satisfiability import CaseSplit, analyse_satisfiability
from policies.model.bitmasks import iter_bit_indexes
from policies.model.graph import GateKind, Graph, Task, cache_per_graph
from policies.model.skip_propagation import can_gate_skip
from policies.model.trigger_rules import RUNS_AFTER_ALL_SKIPPED

#: The maximum number of gates that one finding names.
MAX_GATES = 16


class GateIndex:
    """For each task, bit masks of the gates that are upstream and downstream of it. Each includes the task itself."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.bits = assign_all_bits((gate.id for gate in graph.gates), "gates")
        self._all_downstream_mask = sum(
            bit for gate_id, bit in self.bits.items() if graph.tasks[gate_id].gate_kind is GateKind.ALL_DOWNSTREAM
        )

    @cached_property
    def upstream(self) -> Mapping[str, int]:
        return self._graph.propagate_downstream(self.bits)

    @cached_property
    def downstream(self) -> Mapping[str, int]:
        return self._graph.propagate_upstream(self.bits)

    @cached_property
    def downstream_rule_counts(self) -> Mapping[str, Counter[str]]:
        tasks, downstream_ids = self._graph.tasks, self._graph.downstream_ids
        return {gate_id: Counter(tasks[each].trigger_rule for each in downstream_ids[gate_id]) for gate_id in self.bits}

    def get_short_circuit_mask(self, task: Task) -> int:
        """Return the bits of the ALL_DOWNSTREAM gates among the ancestors of `task`."""
        mask = self._all_downstream_mask
        return mask and mask & self.upstream[task.id] & ~self.bits.get(task.id, 0)

    def is_upstream(self, gate_id: str, task_id: str) -> bool:
        return bool(self.upstream[task_id] & self.bits.get(gate_id, 0))


@cache_per_graph
def index_gates(graph: Graph) -> GateIndex:
    return GateIndex(graph)


def find_overriding_short_circuits(graph: Graph, task: Task, separated_ids: Container[str] = ()) -> dict[str, str]:
    """Map each ALL_DOWNSTREAM gate that can skip `task` to an upstream task that is independent of the gate.

    A new task, which is no gate's ancestor, is assumed between `task` and each upstream task in `separated_ids`.
    """
    index = index_gates(graph)
    remaining = index.get_short_circuit_mask(task) if len(task.upstream_ids) > 1 else 0
    found: dict[str, str] = {}
    for upstream_id in task.upstream_ids if remaining else ():
        independent = remaining & ~index.upstream[upstream_id]
        if independent and upstream_id not in separated_ids:
            independent &= ~index.downstream[upstream_id]
        for bit_index in islice(iter_bit_indexes(independent), MAX_GATES - len(found)):
            gate = graph.gates[bit_index]
            if can_gate_skip(gate, task) and not analyse_satisfiability(graph).are_exclusive(
                gate, graph.tasks[upstream_id]
            ):
                found[gate.id] = upstream_id
                remaining ^= 1 << bit_index
    return {gate_id: found[gate_id] for gate_id in graph.sort_topologically(found)} if found else found


def find_overriding_branches(graph: Graph, task: Task) -> dict[str, frozenset[str]]:
    """Map each direct upstream branch that can skip `task` against its trigger rule to a choice that does."""
    splits = analyse_satisfiability(graph).branch_splits
    found = {}
    for split in (splits[each] for each in task.upstream_ids if each in splits):
        chosen_ids = next(_iter_skipping_choices(graph, split, task), None)
        if chosen_ids is not None and _is_rule_meant_for_branch(graph, split.owner, task):
            found[split.owner.id] = chosen_ids
    return found


def _iter_skipping_choices(graph: Graph, split: CaseSplit, task: Task) -> Iterator[frozenset[str]]:
    """Yield the likely choices that skip `task`: none if it is a join that is downstream of every other path."""
    branch = split.owner
    mask = analyse_satisfiability(graph).get_skipping_choices(branch.id, task)
    if len(graph.downstream_ids[branch.id]) == 1 and can_gate_skip(branch, task) and not task.is_teardown:
        if mask or not split.is_readable:
            yield frozenset()  # The branch's only other choice is to follow nothing.
        return
    for bit_index in iter_bit_indexes(mask):
        case = split.cases[bit_index - split.first_bit_index]
        chosen_ids = case.chosen_ids or frozenset()
        if case.is_assumed and (split.is_readable or _is_join(graph, branch, min(chosen_ids))):
            continue
        if chosen_ids or not _is_join(graph, branch, task.id):
            yield chosen_ids


def _is_join(graph: Graph, branch: Task, task_id: str) -> bool:
    """Return whether a direct downstream task of `branch` joins its paths, instead of starting one."""
    task, index = graph.tasks[task_id], index_gates(graph)
    return task.trigger_rule != "all_success" and any(
        index.is_upstream(branch.id, each) for each in task.upstream_ids if each != branch.id
    )


def _is_rule_meant_for_branch(graph: Graph, branch: Task, task: Task) -> bool:
    """Return whether the trigger rule of `task` asks it to run when `branch` does not choose it."""
    index = index_gates(graph)
    others = [graph.tasks[each] for each in task.upstream_ids if each != branch.id]
    if not others:
        # A rule that the branch or all of its downstream tasks share was not chosen for this task.
        same_rule_count = index.downstream_rule_counts[branch.id][task.trigger_rule]
        if graph.tasks[task.id].trigger_rule != task.trigger_rule:  # The caller is evaluating a proposed rule.
            same_rule_count += 1
        is_shared = task.trigger_rule == branch.trigger_rule or same_rule_count == len(graph.downstream_ids[branch.id])
        return task.trigger_rule in RUNS_AFTER_ALL_SKIPPED and not is_shared
    # A final task that several branches share needs its rule for the runs in which this branch is itself skipped.
    bit, satisfiability = index.bits.get(branch.id, 0), analyse_satisfiability(graph)
    return any(
        not index.downstream[other.id] & bit and not satisfiability.are_exclusive(branch, other) for other in others
    )
