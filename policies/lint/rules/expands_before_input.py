"""Define the rule `expands-before-input`."""

from collections.abc import Iterator

from policies.lint.rules._fixes import format_rule_change, format_rule_fix
from policies.lint.rules._graph_rule import GraphRule, limit_problems
from policies.model.findings import Counterexample, Problem, Scenario
from policies.model.graph import Graph, Task
from policies.model.trigger_rules import (
    RUNNING,
    UPSTREAM_FAILED,
)
from policies.reader.dag_features import DagFeatures

_EARLY_RULES = frozenset({"one_success", "one_done", "one_failed"})


class ExpandsBeforeInput(GraphRule):
    """A mapped task's trigger rule can be met before the task that it expands over has finished.

    Airflow then cannot expand it and marks it `upstream_failed`, even if its input succeeds a moment later.
    """

    name = "expands-before-input"

    def can_apply(self, features: DagFeatures) -> bool:
        return not _EARLY_RULES.isdisjoint(features.trigger_rules)

    def check_graph(self, graph: Graph) -> Iterator[Problem]:
        suspects = [
            (task, graph.tasks[source_id])
            for task in graph.tasks.values()
            if task.trigger_rule in _EARLY_RULES
            for source_id in task.expansion_source_ids
            if source_id in task.upstream_ids
        ]
        reported_ids = set()
        for task, source in limit_problems(graph, suspects):
            if task.id in reported_ids or not (trigger := _describe_early_trigger(graph, task, source)):
                continue
            reported_ids.add(task.id)
            if task.trigger_rule == "one_failed":
                fix = (
                    f"Put an EmptyOperator with `one_failed` between `{task.id}` and the tasks that it watches, and "
                    f"{format_rule_change(task.id, 'all_success')}. It then also needs `{source.id}` to succeed."
                )
            else:
                fix = format_rule_fix(graph, task, "none_failed_min_one_success")
                if source.has_map_index:
                    fix += " To process each item as soon as it is ready, put both tasks in one mapped task group."
            yield Problem(
                task.id,
                f"`{task.id}` expands over `{source.id}`, but `{task.trigger_rule}` does not wait for it. When "
                f"{trigger} meets the rule while `{source.id}` is unfinished: `{task.id}` cannot expand, and is "
                "`upstream_failed`.",
                fix,
                Counterexample(Scenario(), {source.id: RUNNING, task.id: UPSTREAM_FAILED}, (source.id, task.id)),
            )


def _describe_early_trigger(graph: Graph, task: Task, source: Task) -> str | None:
    if source.is_mapped or not set(source.mapped_group_ids) <= set(task.mapped_group_ids):
        return "one of its instances"
    later_ids = {source.id, *graph.find_descendants(source.id)}
    if task.trigger_rule == "one_failed":
        later_ids |= graph.find_ancestors(source.id)  # If one of these fails, the input is missing in any case.
    return next((f"`{each}`" for each in task.upstream_ids if each not in later_ids), None)
