"""Define the rule `past-blocks-handler`."""

from collections.abc import Iterator

from policies.lint.rule import DagContext, Rule
from policies.lint.rules._graph_rule import limit_problems
from policies.lint.rules._previous_runs import list_ordered_tasks
from policies.model.findings import Problem, Scenario
from policies.model.scenario_search import find_run
from policies.model.trigger_rules import RUNS_ONLY_AFTER_FAILURE
from policies.reader.dag_features import DagFeatures


class PastBlocksHandler(Rule):
    """A failure handler has `depends_on_past`, so one failure of the handler blocks it in every later run.

    The option usually comes from `default_args`. The handler's previous instance can be months old, because the skips
    in between do not count.
    """

    name = "past-blocks-handler"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_past_option and not RUNS_ONLY_AFTER_FAILURE.isdisjoint(features.trigger_rules)

    def check_dag(self, context: DagContext) -> Iterator[Problem]:
        handlers = [task for task in list_ordered_tasks(context) if task.trigger_rule in RUNS_ONLY_AFTER_FAILURE]
        for task in limit_problems(context.graph, handlers) if handlers else ():
            if task.upstream_ids and not task.is_empty:
                options = "`depends_on_past=False`"
                if task.wait_for_downstream:  # It enables `depends_on_past`.
                    options += " and `wait_for_downstream=False`"
                run = find_run(context.graph, Scenario(failing_ids=frozenset({task.id})))
                yield Problem(
                    task.id,
                    f"`{task.id}` handles failures (`{task.trigger_rule}`), and has `depends_on_past`. When it fails "
                    "in one run: at the next failure it waits instead of running, and that run does not finish.",
                    f"Set {options} on `{task.id}`. It then runs after each failure, in any order.",
                    run.build_counterexample(task.id) if run else None,
                )
