"""Define the rule `unknown-trigger-rule`."""

from collections.abc import Iterator
from dataclasses import replace

from policies.airflow_compat.operators import is_trigger_rule
from policies.lint.rules._fixes import format_rule_change, format_rule_fix
from policies.lint.rules._graph_rule import GraphRule
from policies.model.findings import Counterexample, Level, Problem, Scenario
from policies.model.formatting import find_nearest_name, format_steps
from policies.model.graph import Graph, Task
from policies.model.scenario_search import find_run
from policies.model.simulation import (
    simulate_run,
)
from policies.model.trigger_rules import (
    FAILED,
    RUNS_AFTER_ONE_SKIPPED,
    TRIGGER_RULES,
)
from policies.reader.dag_features import DagFeatures

#: Airflow 3 removed these names, and neither resembles its successor.
_RENAMED_RULES = {"dummy": "always", "none_failed_or_skipped": "none_failed_min_one_success"}


class UnknownTriggerRule(GraphRule):
    """A task has a trigger rule that Airflow does not define.

    Airflow validates the rule in an operator's constructor, which a mapped task calls only on the worker. The DAG
    imports, and the task cannot run.
    """

    name = "unknown-trigger-rule"
    level = Level.ERROR

    def can_apply(self, features: DagFeatures) -> bool:
        return not features.trigger_rules <= TRIGGER_RULES

    def check_graph(self, graph: Graph) -> Iterator[Problem]:
        # A later Airflow release can add a rule that this one does not know.
        tasks = [
            task
            for task in graph.tasks.values()
            if task.trigger_rule not in TRIGGER_RULES and not is_trigger_rule(task.trigger_rule)
        ]
        corrected = replace(
            graph, tasks={**graph.tasks, **{task.id: task._replace(trigger_rule="all_done") for task in tasks}}
        )
        for task in tasks:
            counterexample = None
            if task.upstream_ids:
                effect = "The scheduler cannot evaluate it, so the task never starts."
                # Find a run in which no gate skips the task.
                if run := find_run(corrected, Scenario(), task.id, subject_id=task.id):
                    counterexample = simulate_run(graph, run.scenario).build_counterexample(task.id)
            elif task.is_mapped and not task.is_empty:
                effect = "The operator rejects it on the worker, so the task fails."
                counterexample = Counterexample(Scenario(), {task.id: FAILED}, (task.id,))
            else:
                continue  # Airflow never reads the rule of this task.
            message = f"`{task.id}` has the unknown trigger rule `{task.trigger_rule}`. {effect}"
            yield Problem(
                task.id, message, _format_fix(graph, task), counterexample, None if counterexample else Level.WARNING
            )


def _format_fix(graph: Graph, task: Task) -> str:
    name = task.trigger_rule.strip().lower().removeprefix("triggerrule.")
    trigger_rule = _RENAMED_RULES.get(name) or find_nearest_name(name, TRIGGER_RULES) or "all_success"
    if trigger_rule in RUNS_AFTER_ONE_SKIPPED:
        return format_rule_fix(graph, task, trigger_rule)
    return format_steps(format_rule_change(task.id, trigger_rule))
