"""Define the rule `never-runs`."""

from collections.abc import Iterator

from policies.lint.rules._graph_rule import GraphRule
from policies.lint.rules._unreachable_tasks import can_have_unreachable_task, find_proven_problems
from policies.model.findings import Level, Problem
from policies.model.graph import Graph
from policies.reader.dag_features import DagFeatures


class NeverRuns(GraphRule):
    """A task that no outcome of a run lets start.

    It joins paths from a branch that exclude each other, or tasks whose trigger rules require opposite outcomes.
    It is skipped, and the run still succeeds. If only EmptyOperators are affected, the finding is a warning.
    """

    name = "never-runs"
    level = Level.ERROR

    def can_apply(self, features: DagFeatures) -> bool:
        return can_have_unreachable_task(features)

    def check_graph(self, graph: Graph) -> Iterator[Problem]:
        return find_proven_problems(graph)
