"""Define the rule `teardown-hides-failure`."""

from collections.abc import Iterator

from policies.lint.rules._fixes import format_leaf_change
from policies.lint.rules._graph_rule import GraphRule
from policies.model.findings import Problem, Scenario
from policies.model.formatting import format_ids
from policies.model.graph import Graph, Task
from policies.model.scenario_search import find_run
from policies.model.trigger_rules import FAILED, SUCCESS, Action, evaluate_trigger_rule
from policies.reader.dag_features import DagFeatures


class TeardownHidesFailure(GraphRule):
    """A teardown with `on_failure_fail_dagrun=True` replaces the work as the leaf, so the run hides failed work.

    Airflow takes a run's state from its leaves, and normally ignores teardowns. This option makes the teardown count
    instead of the work, not in addition to it.
    """

    name = "teardown-hides-failure"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_teardown

    def check_graph(self, graph: Graph) -> Iterator[Problem]:
        teardowns = [task for task in graph.tasks.values() if task.on_failure_fail_dagrun and task.is_teardown]
        upstream_ids = {upstream_id for teardown in teardowns for upstream_id in teardown.upstream_ids}
        hidden_ids = {task_id for task_id in upstream_ids if _is_hidden(graph, graph.tasks[task_id])}
        for teardown in teardowns:
            if work_ids := [each for each in teardown.upstream_ids if each in hidden_ids]:
                run = find_run(graph, Scenario(failing_ids=frozenset(work_ids[:1])))
                yield Problem(
                    teardown.id,
                    f"`{teardown.id}` has `on_failure_fail_dagrun=True`, so the run's state no longer depends on "
                    f"{format_ids(work_ids)}. When `{work_ids[0]}` fails: `{teardown.id}` and the run succeed.",
                    f"{format_leaf_change(work_ids)}. A failure of the work or of `{teardown.id}` then fails the run.",
                    run.build_counterexample(work_ids[0], teardown.id) if run else None,
                )


def _is_hidden(graph: Graph, task: Task) -> bool:
    """Return whether `task` is work whose only downstream tasks are teardowns that run after it fails."""
    downstream = (graph.tasks[each] for each in graph.downstream_ids[task.id])
    return not (task.is_setup or task.is_teardown) and all(
        each.is_teardown and evaluate_trigger_rule(each.trigger_rule, {FAILED, SUCCESS}) is Action.RUN
        for each in downstream
    )
