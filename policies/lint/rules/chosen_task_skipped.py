"""Define the rule `chosen-task-skipped`."""

from collections.abc import Iterator

from policies.lint.rules._fixes import format_rule_change, format_rule_fix
from policies.lint.rules._graph_rule import GraphRule, limit_problems
from policies.lint.rules._satisfiability import analyse_satisfiability
from policies.model.findings import Problem, Scenario
from policies.model.graph import Graph
from policies.model.scenario_search import find_run
from policies.model.simulation import format_counterexample
from policies.model.trigger_rules import (
    SKIPPED,
)
from policies.reader.dag_features import DagFeatures


class ChosenTaskSkipped(GraphRule):
    """A branch chooses a task, which is then skipped because it also depends on a path that was not chosen.

    This is the usual result of an optional step, such as creating a table only if it is missing.
    """

    name = "chosen-task-skipped"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_branch

    def check_graph(self, graph: Graph) -> Iterator[Problem]:
        satisfiability = analyse_satisfiability(graph)
        suspects = {
            task_id: Scenario(choices={branch_id: case.chosen_ids})
            for branch_id, split in satisfiability.branch_splits.items()
            for index, case in enumerate(split.cases)
            if case.chosen_ids and not case.is_assumed
            for task_id in sorted(case.chosen_ids)
            if satisfiability.excluded[task_id] & split.get_bit(index)
        }
        for task_id, event in limit_problems(graph, suspects.items()):
            (branch_id,), run = event.choices, find_run(graph, event)
            if not run or run.states[task_id] != SKIPPED or run.trace_cause(task_id)[0] != branch_id:
                continue
            task, counterexample = graph.tasks[task_id], run.build_counterexample(task_id)
            if not suspects.keys().isdisjoint(counterexample.path[1:-1]):
                continue  # The skip comes from another chosen task, which is reported instead.
            if branch_id in task.upstream_ids:
                fix = format_rule_fix(graph, task, "none_failed_min_one_success")
            else:
                first_id = counterexample.path[1]
                fix = (
                    f"Return `{first_id}` from `{branch_id}` too, so that the path to `{task_id}` runs. To bypass that "
                    f"path, add the dependency `{branch_id} >> {task_id}` and "
                    f"{format_rule_change(task_id, 'none_failed_min_one_success')}."
                )
            message = (
                f"`{task_id}` is skipped although `{branch_id}` chooses it. {format_counterexample(counterexample)}"
            )
            yield Problem(task_id, message, fix, counterexample)
