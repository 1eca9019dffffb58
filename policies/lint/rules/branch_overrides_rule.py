"""Define the rule `branch-overrides-rule`."""

from collections.abc import Iterator

from policies.lint.rules._fixes import format_rule_fix
from policies.lint.rules._gate_overrides import find_overriding_branches
from policies.lint.rules._graph_rule import GraphRule
from policies.model.findings import Problem, Scenario
from policies.model.formatting import format_choice
from policies.model.graph import Graph
from policies.model.scenario_search import find_run
from policies.model.trigger_rules import RUNS_AFTER_ONE_SKIPPED
from policies.reader.dag_features import DagFeatures

_TOLERANT_RULES = RUNS_AFTER_ONE_SKIPPED - {"always"}


class BranchOverridesRule(GraphRule):
    """A branch skips a direct downstream task although that task's trigger rule tolerates skips.

    A branch skips each direct downstream task that is neither chosen nor downstream of a chosen task, and does not
    read its trigger rule.
    """

    name = "branch-overrides-rule"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_branch and not _TOLERANT_RULES.isdisjoint(features.trigger_rules)

    def check_graph(self, graph: Graph) -> Iterator[Problem]:
        for task in graph.tasks.values():
            if task.trigger_rule in _TOLERANT_RULES and (branches := find_overriding_branches(graph, task)):
                branch_id, chosen_ids = next(iter(branches.items()))
                run = find_run(graph, Scenario(choices={branch_id: chosen_ids}))
                yield Problem(
                    task.id,
                    f"`{task.id}` has `{task.trigger_rule}`, but the branch `{branch_id}` skips its direct downstream "
                    f"tasks whatever their rules. When {format_choice(branch_id, chosen_ids)}: `{task.id}` is skipped.",
                    format_rule_fix(graph, task, task.trigger_rule),
                    run.build_counterexample(task.id) if run else None,
                )
