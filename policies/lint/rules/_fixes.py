"""Build the fixes that several rules share. Each one states its side effects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from policies.lint.rules._gate_overrides import MAX_GATES, find_overriding_branches, find_overriding_short_circuits
from policies.model.findings import Scenario
from policies.model.formatting import format_ids, format_steps
from policies.model.graph import GateKind, Graph, Task, index_tasks
from policies.model.simulation import simulate_run
from policies.model.trigger_rules import SUCCESS

_RULE_EFFECTS = {
    "all_done": "waits for every upstream task, and runs even if they fail or are skipped",
    "none_failed": "runs unless an upstream task fails, even if all are skipped and it has no input",
    "none_failed_min_one_success": (
        "runs once every upstream task has finished, if one succeeded and none failed; a skipped one gives it no input"
    ),
}


def format_rule_change(task_id: str, trigger_rule: str) -> str:
    return f'set `trigger_rule="{trigger_rule}"` on `{task_id}`'


def format_rule_fix(graph: Graph, task: Task, trigger_rule: str) -> str:
    """Return the fix that gives `task` a skip-tolerant rule, such that Airflow accepts it and no gate overrides it."""
    short_circuits = find_overriding_short_circuits(graph, task)
    overriding_ids = {*short_circuits, *find_overriding_branches(graph, task._replace(trigger_rule=trigger_rule))}
    upstream = [graph.tasks[upstream_id] for upstream_id in task.upstream_ids]
    separated: dict[str, Task] = {}
    # A gate skips its direct downstream tasks in any mode, and Airflow allows only `all_success` directly after a
    # setup. Once the task has a new upstream task, its other direct gates would override the rule too.
    if any(each.is_setup or each.id in overriding_ids for each in upstream):
        separated = {each.id: each for each in upstream if each.is_setup or each.gate_kind}
        short_circuits = find_overriding_short_circuits(graph, task, separated)
    rules = {task.id: trigger_rule} if trigger_rule != task.trigger_rule else {}
    effects = []
    if short_circuits:
        more_rules, started_ids = _prevent_runs_without_input(
            graph, task, trigger_rule, list(short_circuits), separated
        )
        rules |= more_rules
        if started_ids:
            gates = format_ids(list(short_circuits), MAX_GATES)
            verb = "is" if len(short_circuits) == 1 else "are all"
            effects.append(f"{format_ids(started_ids)} will then also run when {gates} {verb} false.")
    if effect := _RULE_EFFECTS.get(rules.get(task.id, "")):
        effects.insert(0, f"`{task.id}` then {effect}.")
    if rules.get(task.id) == "all_done" and not graph.downstream_ids[task.id]:
        effects.append(
            "As a leaf, it hides their failure from the run's state, unless you call `.as_teardown()` on it."
        )
    changes = [format_rule_change(task_id, rule) for task_id, rule in rules.items()]
    if short_circuits:
        changes.append(f"set `ignore_downstream_trigger_rules=False` on {format_ids(list(short_circuits), MAX_GATES)}")
    for each in separated.values():
        change = f"put an EmptyOperator between `{each.id}` and `{task.id}`"
        if each.gate_kind is GateKind.BRANCH:
            change += f" (where `{each.id}` chose `{task.id}`, choose the new task)"
            effects.append(f"`{task.id}` can then run when `{each.id}` does not choose it.")
        changes.append(change)
    if graph.fail_fast:
        changes.append("set `fail_fast=False` on the DAG")
        effects.append("A failure then no longer stops the other tasks, but `fail_fast` allows only `all_success`.")
    return " ".join((format_steps(*changes), *effects))


def format_teardown_fix(graph: Graph, task: Task) -> str:
    fix = f"Call `.as_teardown()` on `{task.id}`. It then runs even after a failure or a false short-circuit."
    if graph.downstream_ids[task.id]:
        return fix
    return f"{fix} The run takes its state from the upstream tasks, so a failure of `{task.id}` no longer fails it."


def format_leaf_change(task_ids: Sequence[str]) -> str:
    """Return the change that makes a failure of any of `task_ids` fail the run."""
    # A shared leaf would be a join, which never runs if the tasks are on different paths from a branch.
    return f"Add an EmptyOperator as a new leaf after {'each of ' if len(task_ids) > 1 else ''}{format_ids(task_ids)}"


def _replace_tasks(graph: Graph, tasks: Iterable[Task]) -> Graph:
    """Return a copy of `graph` in which `tasks` are added, or replace those with the same ids."""
    return replace(graph, tasks=index_tasks({**graph.tasks, **{task.id: task for task in tasks}}.values()))


def _prevent_runs_without_input(
    graph: Graph, task: Task, trigger_rule: str, gate_ids: list[str], separated: Mapping[str, Task]
) -> tuple[dict[str, str], list[str]]:
    """Simulate the fix with `gate_ids` false. Return the rules that keep tasks skipped, and the tasks that start."""
    scenario = Scenario(false_gate_ids=frozenset(gate_ids))
    before = simulate_run(graph, scenario).states
    # No real task id contains a space.
    inserted = {each: Task(f"after {each}", (each,), is_empty=True) for each in separated}
    upstream_ids = tuple(inserted[each].id if each in inserted else each for each in task.upstream_ids)
    fixed = _replace_tasks(
        graph,
        (
            *inserted.values(),
            *(graph.tasks[gate_id]._replace(gate_kind=GateKind.DIRECT_DOWNSTREAM) for gate_id in gate_ids),
            task._replace(trigger_rule=trigger_rule, upstream_ids=upstream_ids),
        ),
    )

    def list_started_tasks(changed: Graph) -> list[Task]:
        after = simulate_run(changed, scenario).states
        return [changed.tasks[each] for each in before if after[each] == SUCCESS != before[each]]

    stricter = [
        each._replace(trigger_rule="none_failed_min_one_success" if _has_many_inputs(fixed, each) else "all_success")
        for each in list_started_tasks(fixed)
        if each.trigger_rule == "none_failed"
    ]
    started_ids = dict.fromkeys(each.id for each in list_started_tasks(_replace_tasks(fixed, stricter)))
    return {each.id: each.trigger_rule for each in stricter if each.id not in started_ids}, list(started_ids)


def _has_many_inputs(graph: Graph, task: Task) -> bool:
    return len(task.upstream_ids) > 1 or graph.tasks[task.upstream_ids[0]].has_map_index
