"""Describe the tasks that cannot start: with proof for `never-runs`, and without for `join-after-branch`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

from policies.lint.rule import AnalysisLimitError
from policies.lint.rules._fixes import format_rule_fix
from policies.lint.rules._satisfiability import EXECUTED_STATES, CaseSplit, analyse_satisfiability, get_requirement
from policies.model.bitmasks import MAX_BITS, assign_bits, iter_bit_indexes
from policies.model.findings import Counterexample, Level, Problem, Scenario
from policies.model.graph import Graph, cache_per_graph
from policies.model.scenario_search import find_run
from policies.model.simulation import format_counterexample
from policies.reader.dag_features import DagFeatures

#: In a run with no failure, these rules behave as `all_success`.
_SKIP_INTOLERANT_RULES = frozenset({"none_skipped", "all_done_min_one_success"})
_MAX_COUNTEREXAMPLES = 2
_MAX_SIMULATIONS = 4


def can_have_unreachable_task(features: DagFeatures) -> bool:
    return features.has_branch or not features.trigger_rules.isdisjoint({"one_failed", "all_failed", "all_skipped"})


def find_proven_problems(graph: Graph) -> Iterator[Problem]:
    """Yield the tasks that provably never run, first those that lose work."""
    splits = {task_id: split for task_id, split in analyse_satisfiability(graph).unreachable.items() if split.is_proven}
    losing_ids = _find_tasks_losing_work(graph, list(splits)) if splits else set()
    for task_id in sorted(splits, key=lambda each: each not in losing_ids):
        split, trigger_rule = splits[task_id], graph.tasks[task_id].trigger_rule
        if split.is_branch:
            reason = f"paths from `{split.owner.id}` that exclude each other"
        else:
            reason = f"`{split.owner.id}` (`{split.owner.trigger_rule}`) and also the opposite outcome"
        claim = f"`{task_id}` never runs: under `{trigger_rule}` it needs {reason}."
        if task_id not in losing_ids:
            claim += " Only EmptyOperators are affected."
        problem = _build_problem(graph, task_id, split, claim)
        yield problem if task_id in losing_ids and problem.counterexample else problem._replace(level=Level.WARNING)
    if analyse_satisfiability(graph).is_truncated:
        raise AnalysisLimitError(f"{MAX_BITS:,} branch choices and trigger rule cases")


def find_unproven_problems(graph: Graph) -> Iterator[Problem]:
    """Yield the joins that no likely choice of a branch lets run, unless a task fails."""
    unreachable = analyse_satisfiability(graph).unreachable
    splits = {task_id: split for task_id, split in unreachable.items() if not split.is_proven}
    for task_id, split in find_unreachable_without_failure(graph).items():
        if split.is_branch and task_id not in unreachable:
            splits[task_id] = split
    for task_id, split in splits.items():
        claim = (
            f"`{task_id}` has `{graph.tasks[task_id].trigger_rule}`, and needs several paths from `{split.owner.id}`"
        )
        if split.is_readable:
            claim += ", which never chooses them together."
        else:
            claim += f". The code of `{split.owner.id}` does not show that it chooses them together."
        yield _build_problem(graph, task_id, split, claim)


@cache_per_graph
def find_unreachable_without_failure(graph: Graph) -> Mapping[str, CaseSplit]:
    """Analyse `graph` for the runs in which no task fails. Return nothing if that changes no trigger rule."""
    changed = {
        task.id: task._replace(trigger_rule="all_success")
        for task in graph.tasks.values()
        if task.trigger_rule in _SKIP_INTOLERANT_RULES
    }
    return analyse_satisfiability(replace(graph, tasks={**graph.tasks, **changed})).unreachable if changed else {}


def _find_tasks_losing_work(graph: Graph, unreachable_ids: list[str]) -> set[str]:
    """Return those of `unreachable_ids` that are, or always prevent, a task other than an EmptyOperator."""
    bits = assign_bits(unreachable_ids)
    prevented_by: dict[str, int] = {}
    losing_mask = 0
    for task in graph.tasks.values():
        all_in, any_in, _ = get_requirement(task.trigger_rule)
        any_mask, all_mask = 0, -1 if task.upstream_ids else 0
        for upstream_id in task.upstream_ids:
            any_mask |= prevented_by[upstream_id]
            all_mask &= prevented_by[upstream_id]
        if all_in <= EXECUTED_STATES or task.trigger_rule in _SKIP_INTOLERANT_RULES:
            inherited = any_mask
        else:
            inherited = all_mask if any_in <= EXECUTED_STATES else 0
        prevented_by[task.id] = inherited | bits.get(task.id, 0)
        if not task.is_empty:
            losing_mask |= prevented_by[task.id]
    return {unreachable_ids[index] for index in iter_bit_indexes(losing_mask)}


def _build_problem(graph: Graph, task_id: str, split: CaseSplit, claim: str) -> Problem:
    counterexamples = list(islice(_iter_counterexamples(graph, task_id, split), _MAX_COUNTEREXAMPLES))
    message = " ".join(dict.fromkeys((claim, *map(format_counterexample, counterexamples))))
    fix = format_rule_fix(graph, graph.tasks[task_id], "none_failed_min_one_success")
    return Problem(task_id, message, fix, next(iter(counterexamples), None))


def _iter_counterexamples(graph: Graph, task_id: str, split: CaseSplit) -> Iterator[Counterexample]:
    owner_id = split.owner.id
    if split.is_branch:
        choices = (
            case.chosen_ids
            for case in split.cases
            if case.chosen_ids is not None and not (case.is_assumed and split.is_readable)
        )
        runs = (find_run(graph, Scenario(choices={owner_id: chosen_ids}), subject_id=task_id) for chosen_ids in choices)
    else:
        goals = (split.owner.upstream_ids, (owner_id,))
        runs = (find_run(graph, Scenario(), *goal_ids, subject_id=task_id) for goal_ids in goals)
    is_found = False
    for run in filter(None, islice(runs, _MAX_SIMULATIONS)):
        if task_id in run.causes:
            is_found = True
            yield run.build_counterexample(task_id)
    if not is_found and (any_run := find_run(graph, Scenario(), subject_id=task_id)) and task_id in any_run.causes:
        yield any_run.build_counterexample(task_id)
