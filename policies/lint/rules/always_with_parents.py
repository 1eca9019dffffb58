"""Define the rule `always-with-parents`."""

from collections.abc import Iterator

from policies.lint.rules._fixes import format_rule_fix
from policies.lint.rules._graph_rule import GraphRule
from policies.model.findings import Counterexample, Problem, Scenario
from policies.model.formatting import format_ids
from policies.model.graph import Graph
from policies.model.trigger_rules import (
    PENDING,
    SUCCESS,
)
from policies.reader.dag_features import DagFeatures


class AlwaysWithParents(GraphRule):
    """A task with the trigger rule `always` has upstream tasks, and does not wait for them.

    `always` starts a task when the run starts. The rule that waits, and then runs in any case, is `all_done`.
    """

    name = "always-with-parents"

    def can_apply(self, features: DagFeatures) -> bool:
        return "always" in features.trigger_rules

    def check_graph(self, graph: Graph) -> Iterator[Problem]:
        for task in graph.tasks.values():
            # A sensor does its own waiting. Cosmos uses that to run sensors beside the task that they watch.
            if task.trigger_rule == "always" and task.upstream_ids and not task.is_sensor:
                upstream_id = task.upstream_ids[0]
                yield Problem(
                    task.id,
                    f"`{task.id}` has `always`, so it does not wait for {format_ids(task.upstream_ids)}. It starts "
                    f"with the run, and can finish before `{upstream_id}` begins.",
                    format_rule_fix(graph, task, "all_done"),
                    Counterexample(Scenario(), {upstream_id: PENDING, task.id: SUCCESS}, (upstream_id, task.id)),
                )
