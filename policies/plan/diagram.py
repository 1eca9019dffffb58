"""The content of a DAG's diagram, independent of the output format."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from policies.airflow_compat.dag_loading.masker import mask_secrets
from policies.model.graph import Graph, Task
from policies.plan.changes import Changes
from policies.plan.scenarios import Outcome, ScenarioResult


class Style(NamedTuple):
    name: str
    fill: str
    stroke: str


class Node(NamedTuple):
    task_id: str
    #: The lines under the task id. They include all that the colour shows, so no legend is needed.
    notes: list[str]
    style: Style
    is_gate: bool


class Diagram(NamedTuple):
    title: str
    #: In topological order.
    nodes: list[Node]
    #: Pairs of an upstream and a downstream index into `nodes`, sorted by the latter.
    edges: list[tuple[int, int]]


_GATE = Style("gate", "#ede4fb", "#6f42c1")
_ORDERED = Style("ordered", "#ffe9b3", "#9a6700")
_GUARDED = Style("guarded", "#dcecfd", "#0b62c4")
_UNCHANGED = Style("unchanged", "#f6f8fa", "#8c959f")
_STYLE_BY_OUTCOME = {
    Outcome.RUNS: Style("runs", "#d8f3dc", "#1a7f37"),
    Outcome.SKIPPED: Style("skipped", "#fde2ee", "#bf3989"),
    Outcome.NEVER_STARTS: Style("never_starts", "#e6e8eb", "#57606a"),
}


def build_diagram(graph: Graph, changes: Changes, result: ScenarioResult | None = None) -> Diagram:
    """Colour each task by its role or, if there is a `result`, by its outcome."""
    task_ids_by_role = {_GATE: set(changes.gates), _ORDERED: set(changes.ordered), _GUARDED: set(changes.guarded)}
    outcomes = result.outcomes if result else {}
    tasks = graph.tasks.values()
    indexes = {task.id: index for index, task in enumerate(tasks)}
    return Diagram(
        title=mask_secrets(f"{graph.id}: {result.description}".replace("`", "") if result else graph.id),
        nodes=[_build_node(task, task_ids_by_role, outcomes.get(task.id)) for task in tasks],
        edges=[(indexes[upstream_id], indexes[task.id]) for task in tasks for upstream_id in task.upstream_ids],
    )


def _build_node(task: Task, task_ids_by_role: Mapping[Style, Collection[str]], outcome: Outcome | None) -> Node:
    roles = [role for role, task_ids in task_ids_by_role.items() if task.id in task_ids]
    labels = [role.name for role in roles] + (["mapped"] if task.has_map_index else [])
    notes = [", ".join(labels)] if labels else []
    if task.self_skip_cause:
        notes.append(f"can skip itself: {task.self_skip_cause}")
    if task.is_teardown or task.trigger_rule != "all_success":
        notes.append("teardown" if task.is_teardown else task.trigger_rule)
    style = roles[0] if roles else _UNCHANGED
    if outcome:
        notes.append(outcome.upper())
        style = _STYLE_BY_OUTCOME[outcome]
    return Node(mask_secrets(task.id), notes, style, _GATE in roles)
