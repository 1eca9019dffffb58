"""Find a realistic scenario in which given tasks run. A rule adds its own event, and simulates the result."""

from dataclasses import replace

from policies.model.findings import Scenario
from policies.model.graph import GateKind, Graph, Task
from policies.model.simulation import SimulatedRun, list_likely_choices, merge_scenarios, simulate_run
from policies.model.trigger_rules import RUNS_ONLY_AFTER_FAILURE


def find_run(graph: Graph, event: Scenario, *running_ids: str, subject_id: str | None = None) -> SimulatedRun | None:
    """Return a run in which `event` occurs and `running_ids` run, or None. The search is heuristic and linear.

    With `subject_id`, every branch upstream of that task makes one of its own choices, so that Airflow can replay the
    run. Otherwise, as a last resort, the other branches follow all of their paths.
    """
    actor_ids = {*running_ids, *event.choices, *event.false_gate_ids, *event.skipping_ids, *event.failing_ids}
    subject_ids = {subject_id, *graph.find_ancestors(subject_id)} if subject_id else set()
    preconditions = [_build_precondition(graph, actor_ids, subject_ids)]
    if preconditions[0].choices and not subject_id:
        preconditions.append(replace(preconditions[0], choices={}))
    for precondition in preconditions:
        run = simulate_run(graph, merge_scenarios((precondition, event)))
        if actor_ids.isdisjoint(run.causes):
            return run
    return None


def _build_precondition(graph: Graph, goal_ids: set[str], subject_ids: set[str]) -> Scenario:
    """Return the choices, failures and skips that can let `goal_ids` run. Branches otherwise prefer `subject_ids`."""
    required_ids = set(goal_ids)
    failing_ids: set[str] = set()
    skipping_ids: set[str] = set()
    choices = {}
    for task in reversed(list(graph.tasks.values())):
        if task.gate_kind is GateKind.BRANCH and (task.id in required_ids or task.id in subject_ids):
            choices[task.id] = max(
                _list_options(graph, task), key=lambda ids: (len(ids & required_ids), len(ids & subject_ids))
            )
        if task.id not in required_ids:
            continue
        upstream_ids = task.upstream_ids
        if task.id in failing_ids and not task.can_fail_or_skip:
            # It can still become `upstream_failed`.
            failing_ids.remove(task.id)
            failing_ids.update(upstream_ids[:1])
        elif task.trigger_rule in RUNS_ONLY_AFTER_FAILURE:
            if task.trigger_rule == "one_failed":
                upstream_ids = tuple(sorted(upstream_ids, key=lambda each: not graph.tasks[each].can_fail_or_skip)[:1])
            failing_ids.update(upstream_ids)
        elif task.trigger_rule == "all_skipped":
            skipping_ids.update(each for each in upstream_ids if graph.tasks[each].can_fail_or_skip)
        required_ids.update(upstream_ids)
    return Scenario(choices=choices, failing_ids=frozenset(failing_ids), skipping_ids=frozenset(skipping_ids))


def _list_options(graph: Graph, branch: Task) -> tuple[frozenset[str], ...]:
    options, downstream_ids = list_likely_choices(graph, branch), graph.downstream_ids[branch.id]
    if not branch.choices.is_complete and len(downstream_ids) == 1:
        return (*options, frozenset(downstream_ids))
    return options
