"""Define the rule `join-after-branch`."""

from collections.abc import Iterator

from policies.lint.rules._graph_rule import GraphRule
from policies.lint.rules._unreachable_tasks import find_unproven_problems
from policies.model.findings import Problem
from policies.model.graph import Graph
from policies.reader.dag_features import DagFeatures


class JoinAfterBranch(GraphRule):
    """A join that is skipped unless a branch chooses several paths together.

    This is `never-runs` without the proof: the branch's code does not show its choices, the paths are mapped, or the
    join can still run after a failure.
    """

    name = "join-after-branch"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_branch

    def check_graph(self, graph: Graph) -> Iterator[Problem]:
        return find_unproven_problems(graph)
