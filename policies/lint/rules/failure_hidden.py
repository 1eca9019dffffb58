"""Define the rule `failure-hidden`."""

from collections.abc import Iterable, Iterator

from policies.lint.rule import DagContext, Rule
from policies.lint.rules._fixes import (
    format_leaf_change,
    format_rule_fix,
    format_teardown_fix,
)
from policies.lint.rules._graph_rule import limit_problems, limit_scenarios
from policies.model.findings import Level, Problem, Scenario
from policies.model.formatting import format_ids
from policies.model.graph import Graph, Task, cache_per_graph
from policies.model.scenario_search import find_run
from policies.model.simulation import (
    SimulatedRun,
    format_counterexample,
)
from policies.model.trigger_rules import (
    FAILED,
    FAILED_STATES,
    SUCCESS,
    Action,
    evaluate_trigger_rule,
)
from policies.reader.callable_analysis import has_raise_statement
from policies.reader.dag_features import DagFeatures
from policies.reader.dag_graph import (
    get_options,
)


class FailureHidden(Rule):
    """A task can fail while the run succeeds, so the DAG's `on_failure_callback` is not called.

    Airflow takes a run's state from its leaves, and a last `all_done` task succeeds after a failure. If the overrides
    file sets a level for this rule, it also reports other trigger rules and inner tasks, often deliberate ones.
    """

    name = "failure-hidden"

    def can_apply(self, features: DagFeatures) -> bool:
        return bool(features.trigger_rules)

    def check_dag(self, context: DagContext) -> Iterable[Problem]:
        is_extended = context.scope.enables_rule(self.name)
        if not (is_extended or "all_done" in context.features.trigger_rules):
            return ()
        return _find_problems(context, is_extended=is_extended)


def _find_problems(context: DagContext, *, is_extended: bool) -> Iterator[Problem]:
    graph = context.graph
    leaf_ids = _find_deciding_leaves(graph)
    hidden_work = _find_hidden_work(graph, leaf_ids)
    last_ids = leaf_ids | _find_last_work(graph)
    suspects = []
    for task in graph.tasks.values():
        if _propagates_failure(task) or task.is_teardown or hidden_work.keys().isdisjoint(task.upstream_ids):
            continue
        is_default = task.trigger_rule == "all_done" and task.id in last_ids
        # A last task that raises an exception usually sets the run's state on purpose.
        is_default = is_default and not has_raise_statement(
            get_options(context.dag.task_dict[task.id]).get("python_callable")
        )
        if is_default or is_extended:
            suspects.append((task, is_default))
    for task, is_default in limit_problems(graph, suspects):
        upstream_ids = [each for each in task.upstream_ids if each in hidden_work]
        events = (Scenario(failing_ids=frozenset({hidden_work[each]})) for each in upstream_ids)
        runs = filter(None, (find_run(graph, event) for event in limit_scenarios(events)))
        if not (run := next((each for each in runs if not _has_failed(each)), None)):
            continue
        failed_id = next((each for each in upstream_ids if run.states[each] in FAILED_STATES), None)
        if failed_id is None:
            continue
        counterexample = run.build_counterexample(failed_id, task.id)
        work_ids = list(dict.fromkeys(hidden_work[each] for each in upstream_ids))
        message = (
            f"`{task.id}` has `{task.trigger_rule}`, which keeps a failure of {format_ids(work_ids)} from the "
            f"run's state. {format_counterexample(counterexample)} The run succeeds"
            f"{', and `on_failure_callback` is not called' if context.dag.on_failure_callback else ''}."
        )
        fix = _format_fix(run, task, upstream_ids)
        yield Problem(task.id, message, fix, counterexample, None if is_default else Level.OFF)


def _format_fix(run: SimulatedRun, task: Task, upstream_ids: list[str]) -> str:
    graph = run.graph
    if task.trigger_rule == "all_done" and not graph.downstream_ids[task.id]:
        # A task becomes a deciding leaf only if all of its downstream tasks are teardowns.
        sibling_ids = {each for upstream_id in upstream_ids for each in graph.downstream_ids[upstream_id]} - {task.id}
        can_be_teardown = not task.gate_kind and not any(_is_counted(graph.tasks[each]) for each in sibling_ids)
        if task.is_empty:
            alternative = " If it must still run after a failure, call `.as_teardown()` on it instead."
            # Unlike the stricter rules, this still lets it succeed after skips, which a sensor on it may need.
            return format_rule_fix(graph, task, "none_failed") + (alternative if can_be_teardown else "")
        if can_be_teardown:
            return format_teardown_fix(graph, task)
    return f"{format_leaf_change(upstream_ids)}. Such a failure then fails the run."


def _has_failed(run: SimulatedRun) -> bool:
    return any(run.states[leaf_id] in FAILED_STATES for leaf_id in _find_deciding_leaves(run.graph))


def _is_counted(task: Task) -> bool:
    return not task.is_teardown or task.on_failure_fail_dagrun


@cache_per_graph
def _find_deciding_leaves(graph: Graph) -> set[str]:
    """Return the tasks whose states decide whether a run succeeds."""
    counted_ids = {task.id for task in graph.tasks.values() if _is_counted(task)}
    return {task_id for task_id in counted_ids if counted_ids.isdisjoint(graph.downstream_ids[task_id])}


def _find_last_work(graph: Graph) -> set[str]:
    """Return the tasks that have only EmptyOperators downstream, such as an `end` task."""
    last_ids: set[str] = set()
    for task_id, downstream_ids in reversed(list(graph.downstream_ids.items())):
        if all(each in last_ids and graph.tasks[each].is_empty for each in downstream_ids):
            last_ids.add(task_id)
    return last_ids


def _propagates_failure(task: Task) -> bool:
    """Return whether one failed upstream task makes `task` `upstream_failed`."""
    if task.trigger_rule == "all_success" or not task.upstream_ids:
        return True
    states = {FAILED, SUCCESS} if len(task.upstream_ids) > 1 else {FAILED}
    return evaluate_trigger_rule(task.trigger_rule, states) is Action.FAIL


def _find_hidden_work(graph: Graph, leaf_ids: set[str]) -> dict[str, str]:
    """Map each task whose failure reaches no leaf to the nearest task that can cause it: itself or an ancestor."""
    visible_ids = set(leaf_ids)
    for task in reversed(list(graph.tasks.values())):
        if task.id in visible_ids and _propagates_failure(task):
            visible_ids.update(task.upstream_ids)
    hidden_work: dict[str, str] = {}
    for task in graph.tasks.values():
        if task.id in visible_ids or task.is_teardown:
            continue
        if task.can_fail_or_skip:
            hidden_work[task.id] = task.id
        elif _propagates_failure(task) and (
            cause_id := next(filter(hidden_work.__contains__, task.upstream_ids), None)
        ):
            hidden_work[task.id] = hidden_work[cause_id]
    return hidden_work
