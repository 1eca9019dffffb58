"""Define the rule `setup-can-skip`."""

from collections.abc import Iterator
from itertools import islice

from policies.lint.rules._graph_rule import GraphRule, limit_problems, limit_scenarios
from policies.model.findings import Problem
from policies.model.graph import Graph, Task
from policies.model.scenario_search import find_run
from policies.model.simulation import SimulatedRun, format_counterexample, list_skip_scenarios
from policies.model.skip_propagation import SkipPropagation
from policies.model.trigger_rules import (
    RUNS_AFTER_ONE_SKIPPED,
    RUNS_ONLY_AFTER_FAILURE,
    SKIPPED,
    SUCCESS,
    Action,
    evaluate_trigger_rule,
)
from policies.reader.dag_features import DagFeatures

_TOLERANT_RULES = RUNS_AFTER_ONE_SKIPPED - RUNS_ONLY_AFTER_FAILURE - {"always", "all_done_setup_success"}


class SetupCanSkip(GraphRule):
    """A setup can be skipped, which skips a task in its scope although that task's trigger rule tolerates skips.

    Airflow requires every setup upstream of a task to succeed, whatever the task's trigger rule.
    """

    name = "setup-can-skip"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_setup and not _TOLERANT_RULES.isdisjoint(features.trigger_rules)

    def check_graph(self, graph: Graph) -> Iterator[Problem]:
        propagation = SkipPropagation(graph)
        skippable_mask = sum(bit for setup_id, bit in graph.setup_bits.items() if propagation.can_be_skipped(setup_id))
        tasks_by_setup: dict[str, list[Task]] = {}
        for task in graph.tasks.values():
            if task.trigger_rule in _TOLERANT_RULES and not task.has_inherited_rule:
                for setup_id in graph.iter_required_setups(task, skippable_mask):
                    tasks_by_setup.setdefault(setup_id, []).append(task)
        for setup_id, tasks in limit_problems(graph, tasks_by_setup.items()):
            source_id = setup_id if graph.tasks[setup_id].self_skip_cause else propagation.source_by_task[setup_id]
            runs = (find_run(graph, event) for event in limit_scenarios(list_skip_scenarios(graph, source_id)))
            problems = (_check_run(run, setup_id, tasks) for run in runs if run and run.states[setup_id] == SKIPPED)
            yield from islice(filter(None, problems), 1)


def _check_run(run: SimulatedRun, setup_id: str, tasks: list[Task]) -> Problem | None:
    graph = run.graph
    skips_itself = setup_id not in run.causes
    # A tolerant rule downstream of another source of skips was probably written for that source.
    other_source_ids = [
        each
        for each in graph.find_descendants(setup_id)
        if graph.tasks[each].gate_kind or graph.tasks[each].self_skip_cause
    ]
    explained_ids = graph.find_descendants(*other_source_ids)
    for task in tasks:
        states = {run.states[upstream_id] for upstream_id in task.upstream_ids}
        if run.causes.get(task.id) != setup_id or evaluate_trigger_rule(task.trigger_rule, states) is not Action.RUN:
            continue
        if SUCCESS in states or (skips_itself and task.id not in explained_ids and task.trigger_rule != "all_done"):
            counterexample = run.build_counterexample(task.id)
            if skips_itself:
                fix = f"Let `{setup_id}` succeed instead of skipping. Its whole scope and its teardown then run."
            else:
                fix = (
                    f"Give `{setup_id}` a teardown that is not downstream of `{task.id}`, which ends its scope. "
                    f"`{task.id}` can then run without `{setup_id}`, or after that teardown."
                )
            message = (
                f"`{task.id}` has `{task.trigger_rule}`, but also needs the setup `{setup_id}` to succeed. "
                f"{format_counterexample(counterexample)}"
            )
            return Problem(task.id, message, fix, counterexample)
    return None
