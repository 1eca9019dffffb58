"""Provide the base class of the rules that need only a DAG's graph."""

from collections.abc import Iterable, Iterator

from policies.lint.rule import AnalysisLimitError, DagContext, Rule
from policies.model import bitmasks
from policies.model.findings import Problem, Scenario
from policies.model.graph import Graph

MAX_PROBLEMS = 100
MIN_PROBLEMS = 10
MAX_SCENARIOS = 16
#: Each counterexample costs a few passes over the graph, so the limit falls as the task count grows.
_MAX_PROBLEMS_TIMES_TASKS = 100_000


class GraphRule(Rule):
    def check_graph(self, graph: Graph) -> Iterable[Problem]:
        raise NotImplementedError

    def check_dag(self, context: DagContext) -> Iterable[Problem]:
        return limit_problems(context.graph, self.check_graph(context.graph))


def get_candidate_limit(graph: Graph) -> int:
    return max(MIN_PROBLEMS, min(MAX_PROBLEMS, _MAX_PROBLEMS_TIMES_TASKS // max(len(graph.tasks), 1)))


def limit_problems[T](graph: Graph, items: Iterable[T]) -> Iterator[T]:
    """Yield as many problems, or candidates, as one rule may examine. Raise `AnalysisLimitError` if more remain."""
    return _limit_items(items, get_candidate_limit(graph), "candidate tasks")


def limit_scenarios(scenarios: Iterable[Scenario]) -> Iterator[Scenario]:
    """Yield as many scenarios as one candidate task may take. Raise `AnalysisLimitError` if another is requested."""
    return _limit_items(scenarios, MAX_SCENARIOS, "scenarios for one task")


def assign_all_bits(task_ids: Iterable[str], noun: str) -> dict[str, int]:
    """Assign a bit to each of the distinct `task_ids`, or raise `AnalysisLimitError`, which calls them `noun`."""
    return bitmasks.assign_bits(list(_limit_items(task_ids, bitmasks.MAX_BITS, noun)))


def _limit_items[T](items: Iterable[T], limit: int, noun: str) -> Iterator[T]:
    for count, item in enumerate(items):
        if count == limit:
            raise AnalysisLimitError(f"{limit:,} {noun}")
        yield item
