"""Compute what must have happened in a run for each task to start, and find the tasks for which that is impossible.

A `CaseSplit` lists cases of which at least one holds in every run: a branch does not succeed, or it makes one of its
choices; an `all_failed` task does not run, or its upstream task failed. Each case has a bit. One topological pass
collects the cases that are excluded if a task starts. A task that excludes every case of a split never starts.

Any task may fail or skip itself, so only an upstream task that must have run passes on the cases that it excludes.
"""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

from policies.model.bitmasks import MAX_BITS, iter_bit_indexes
from policies.model.graph import GateKind, Graph, Task, cache_per_graph
from policies.model.skip_propagation import can_gate_skip
from policies.model.trigger_rules import (
    FAILED,
    FINISHED_STATES,
    PENDING,
    SKIPPED,
    SKIPS_AFTER_ALL_SKIPPED,
    SUCCESS,
    TRIGGER_RULES,
    Action,
    evaluate_trigger_rule,
)

EXECUTED_STATES = frozenset({SUCCESS, FAILED})


class Case(NamedTuple):
    """An instance of a task ends in one of `states`; for a branch, possibly after choosing `chosen_ids`."""

    task_id: str
    states: frozenset[str]
    chosen_ids: frozenset[str] | None = None
    #: Whether this is a choice of one downstream task that the branch's source does not show.
    is_assumed: bool = False


class CaseSplit(NamedTuple):
    #: The first case says that `owner` does not succeed (a branch) or does not run (any other task).
    cases: list[Case]
    owner: Task
    first_bit_index: int
    #: For a branch: whether its source shows all of its choices.
    is_readable: bool
    #: Whether every real run provably falls under one of the cases.
    is_proven: bool

    def get_bit(self, case_index: int) -> int:
        return 1 << self.first_bit_index + case_index

    @property
    def is_branch(self) -> bool:
        return self.cases[1].chosen_ids is not None

    @property
    def mask(self) -> int:
        return self.get_bit(len(self.cases)) - self.get_bit(0)


class Requirement(NamedTuple):
    """The upstream states under which a trigger rule starts a task."""

    #: Every finished upstream task is in one of these states.
    all_in: frozenset[str]
    #: At least one upstream task is in one of these states.
    any_in: frozenset[str]
    waits_for_all: bool


def _derive_requirement(trigger_rule: str) -> Requirement:
    state_sets = [frozenset(each) for size in range(1, 5) for each in combinations(sorted(FINISHED_STATES), size)]
    running = [states for states in state_sets if evaluate_trigger_rule(trigger_rule, states) is Action.RUN]
    return Requirement(
        frozenset[str]().union(*running),
        next(states for states in state_sets if all(states & each for each in running)),
        all(evaluate_trigger_rule(trigger_rule, states | {PENDING}) is not Action.RUN for states in state_sets),
    )


# Derived at import, which the DAG processor does once, instead of in the fork for each file.
_REQUIREMENTS = {trigger_rule: _derive_requirement(trigger_rule) for trigger_rule in TRIGGER_RULES}
_NO_REQUIREMENT = Requirement(FINISHED_STATES, FINISHED_STATES, waits_for_all=False)


def get_requirement(trigger_rule: str) -> Requirement:
    return _REQUIREMENTS.get(trigger_rule, _NO_REQUIREMENT)


class Satisfiability:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        #: Whether a split was left out, because it did not fit in `MAX_BITS`.
        self.is_truncated = False
        self.branch_splits: dict[str, CaseSplit] = {}
        #: The most upstream tasks that cannot start, each with the split that it excludes.
        self.unreachable: dict[str, CaseSplit] = {}
        #: For each task, the cases that cannot hold if it starts.
        self.excluded: dict[str, int] = {}
        #: By the index of the carry bit that follows each split's cases.
        self._splits: dict[int, CaseSplit] = {}
        self._bit_count = self._first_bits = self._carry_bits = 0
        #: The cases that hold separately for each map index of a task group.
        self._mask_by_group: dict[str, int] = defaultdict(int)
        #: For each task, the cases about its state.
        self._state_cases: dict[str, dict[frozenset[str], int]] = defaultdict(lambda: defaultdict(int))
        self._choosing_cases: dict[str, int] = defaultdict(int)
        #: For each task, the cases in which it is certainly skipped.
        self._skipping_cases: dict[str, int] = {}

        for gate in graph.gates:
            if gate.gate_kind is GateKind.BRANCH and not gate.is_mapped and not gate.is_in_loop:
                self._add_branch_split(gate)
        self._add_trigger_rule_splits()
        if self._splits:
            self._following_cases = graph.propagate_downstream(self._choosing_cases)
            self._propagate_exclusions()

    def get_skipping_choices(self, branch_id: str, task: Task) -> int:
        """Return the bits of the choices under which a branch skips `task`, which is directly downstream of it."""
        split = self.branch_splits.get(branch_id)
        if split is None or task.is_teardown or not can_gate_skip(split.owner, task):
            return 0
        return (split.mask ^ split.get_bit(0)) & ~self._following_cases[task.id]

    def are_exclusive(self, first: Task, second: Task) -> bool:
        """Return whether two tasks appear never to start in the same run."""
        return bool(self._splits and self._find_exhausted(self.excluded[first.id] | self.excluded[second.id]))

    def _add_branch_split(self, branch: Task) -> None:
        downstream_ids = self.graph.downstream_ids[branch.id]
        options = branch.choices.options
        is_readable = branch.choices.is_complete and any(options)
        # A task that is never chosen has been disabled on purpose, so it counts as one that could be chosen.
        chosen_ids = frozenset[str]().union(*options) if is_readable else frozenset()
        assumed = [frozenset({task_id}) for task_id in downstream_ids if task_id not in chosen_ids]
        succeeded = frozenset({SUCCESS})
        cases = [Case(branch.id, FINISHED_STATES - succeeded)]
        cases += [Case(branch.id, succeeded, ids) for ids in sorted(options, key=sorted)]
        cases += [Case(branch.id, succeeded, ids, is_assumed=True) for ids in assumed if ids not in options]
        # The analysis treats a mapped task as one instance, which is no proof about its real instances.
        is_mapped = any(self.graph.tasks[task_id].has_map_index for task_id in (branch.id, *downstream_ids))
        if split := self._add_split(branch, cases, is_readable=is_readable, is_proven=is_readable and not is_mapped):
            self.branch_splits[branch.id] = split

    def _add_trigger_rule_splits(self) -> None:
        tasks = self.graph.tasks
        owners = [task for task in tasks.values() if task.trigger_rule != "all_success" and task.upstream_ids]
        owners = [task for task in owners if self.graph.downstream_ids[task.id]]
        # Rules that all accept success cannot contradict each other.
        if all(SUCCESS in get_requirement(task.trigger_rule).any_in for task in owners):
            return
        for task in owners:
            # In a mapped group or a loop, two tasks can depend on different instances of one upstream task.
            if any(tasks[each].mapped_group_ids or tasks[each].is_in_loop for each in (task.id, *task.upstream_ids)):
                continue
            all_in, any_in, _ = get_requirement(task.trigger_rule)
            not_executed = Case(task.id, FINISHED_STATES - EXECUTED_STATES)
            if SUCCESS not in all_in:
                for upstream_id in task.upstream_ids:
                    self._add_split(task, [not_executed, Case(upstream_id, all_in)])
            elif any_in != all_in:
                self._add_split(task, [not_executed, *(Case(upstream_id, any_in) for upstream_id in task.upstream_ids)])

    def _add_split(
        self, owner: Task, cases: list[Case], *, is_readable: bool = False, is_proven: bool = True
    ) -> CaseSplit | None:
        carry_index = self._bit_count + len(cases)
        if carry_index >= MAX_BITS:
            self.is_truncated = True
            return None
        split = self._splits[carry_index] = CaseSplit(cases, owner, self._bit_count, is_readable, is_proven)
        self._bit_count = carry_index + 1
        self._first_bits |= split.get_bit(0)
        self._carry_bits |= 1 << carry_index
        for group_id in owner.mapped_group_ids:
            self._mask_by_group[group_id] |= split.mask
        for index, case in enumerate(cases):
            if case.chosen_ids is None:
                self._state_cases[case.task_id][case.states] |= split.get_bit(index)
            for task_id in case.chosen_ids or ():
                self._choosing_cases[task_id] |= split.get_bit(index)
        return split

    def _propagate_exclusions(self) -> None:
        excluded, skipping = self.excluded, self._skipping_cases
        for task in self.graph.tasks.values():
            upstream_ids = task.upstream_ids
            if not upstream_ids or task.is_in_loop:
                excluded[task.id] = skipping[task.id] = 0
            elif (
                len(upstream_ids) == 1
                and task.trigger_rule == "all_success"
                and upstream_ids[0] not in self._state_cases
            ):
                excluded[task.id], skipping[task.id] = excluded[upstream_ids[0]], skipping[upstream_ids[0]]
            else:
                mask = self._compute_exclusions(task)
                if exhausted := self._find_exhausted(mask):
                    splits = [self._splits[carry_index] for carry_index in iter_bit_indexes(exhausted)]
                    self.unreachable[task.id] = max(splits, key=lambda split: split.is_proven)
                    mask = 0  # The downstream tasks are analysed as if this one were fixed.
                excluded[task.id] = mask
                skipping[task.id] = 0 if exhausted else self._compute_skipping_cases(task)

    def _compute_skipping_cases(self, task: Task) -> int:
        # Every upstream task must be skipped: another one could fail first, and make `task` `upstream_failed`.
        cascades = task.trigger_rule in SKIPS_AFTER_ALL_SKIPPED
        mask = 0 if task.trigger_rule == "always" or task.has_map_index else -1
        for upstream_id in task.upstream_ids:
            mask &= self.get_skipping_choices(upstream_id, task) | (
                self._skipping_cases[upstream_id] if cascades else 0
            )
        return mask

    def _compute_exclusions(self, task: Task) -> int:
        all_in, any_in, waits_for_all = get_requirement(task.trigger_rule)
        mask = 0
        if waits_for_all:
            for upstream_id in task.upstream_ids:
                mask |= self._get_implied_exclusions(task, upstream_id, all_in, is_every_instance=True)
        if any_in != all_in:
            common = -1
            for upstream_id in task.upstream_ids:
                is_only_instance = not self.graph.tasks[upstream_id].has_map_index
                common &= self._get_implied_exclusions(task, upstream_id, any_in, is_every_instance=is_only_instance)
            mask |= common
        return mask

    def _get_implied_exclusions(
        self, task: Task, upstream_id: str, states: frozenset[str], *, is_every_instance: bool
    ) -> int:
        """Return the cases that are excluded if `task` starts after `upstream_id` has ended in one of `states`."""
        mask = self.excluded[upstream_id] if states <= EXECUTED_STATES else 0
        if SKIPPED not in states:
            mask |= self._skipping_cases[upstream_id]
        if upstream_id in self._state_cases:
            mask |= self.get_skipping_choices(upstream_id, task)
            for case_states, bits in self._state_cases[upstream_id].items():
                if is_every_instance and states.isdisjoint(case_states):
                    mask |= bits
        if not is_every_instance:
            # Outside a mapped group, a fact about one map index says nothing about the others.
            for group_id in self.graph.tasks[upstream_id].mapped_group_ids:
                if group_id not in task.mapped_group_ids:
                    mask &= ~self._mask_by_group[group_id]
        return mask

    def _find_exhausted(self, mask: int) -> int:
        """Return the carry bits of the splits that `mask` covers: adding one to a full run of bits carries out."""
        return (mask + self._first_bits) & self._carry_bits


@cache_per_graph
def analyse_satisfiability(graph: Graph) -> Satisfiability:
    return Satisfiability(graph)
