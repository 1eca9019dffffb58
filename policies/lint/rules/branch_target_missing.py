"""Define the rule `branch-target-missing`."""

from collections.abc import Iterable, Iterator

from policies.lint.rule import DagContext
from policies.lint.rules._gate_overrides import (
    MAX_GATES,
)
from policies.lint.rules._graph_rule import GraphRule
from policies.model.findings import Problem, Scenario
from policies.model.formatting import find_nearest_name, format_ids, format_steps
from policies.model.graph import Graph
from policies.model.scenario_search import find_run
from policies.reader.callable_analysis import has_constant_condition
from policies.reader.dag_features import DagFeatures
from policies.reader.dag_graph import get_options


class BranchTargetMissing(GraphRule):
    """A branch can return an id that names no task or task group.

    The branch then fails. Inside a task group, the id must include the group's prefix.
    """

    name = "branch-target-missing"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_branch

    def check_dag(self, context: DagContext) -> Iterable[Problem]:
        return (each for each in super().check_dag(context) if not _has_optional_target(context, str(each.task_id)))

    def check_graph(self, graph: Graph) -> Iterator[Problem]:
        for branch in graph.gates:
            if unknown_ids := branch.choices.unknown_ids:
                downstream_ids = graph.downstream_ids[branch.id]
                event = Scenario(failing_ids=frozenset({branch.id}))
                run = find_run(graph, event)
                yield Problem(
                    branch.id,
                    f"`{branch.id}` can return {format_ids(unknown_ids)}, which the DAG does not contain. When it "
                    f"returns `{unknown_ids[0]}`: `{branch.id}` fails.",
                    format_steps(*(_format_change(each, downstream_ids) for each in unknown_ids[:MAX_GATES])),
                    run.build_counterexample(branch.id) if run else None,
                )


def _has_optional_target(context: DagContext, branch_id: str) -> bool:
    """Return whether the constant that omits a task from this DAG may also keep the branch from returning its id."""
    function = get_options(context.dag.task_dict[branch_id]).get("python_callable")
    return any(context.graph.tasks[branch_id].choices.options) and has_constant_condition(function)


def _format_change(unknown_id: str, downstream_ids: list[str]) -> str:
    # A branch can also return the id of a task group, which is a prefix of its tasks' ids.
    prefixes = [".".join(each.split(".")[:end]) for each in downstream_ids for end in range(1, each.count(".") + 2)]
    qualified_id = next((each for each in prefixes if each.endswith(f".{unknown_id}")), None)
    if target_id := qualified_id or find_nearest_name(unknown_id, prefixes):
        return f"return `{target_id}` instead of `{unknown_id}`"
    return f"instead of `{unknown_id}`, return one of {format_ids(downstream_ids)}, or `None` to skip them all"
