from collections.abc import Iterator
from typing import TYPE_CHECKING

from policies.lint.rule import Rule
from policies.lint.rules._missing_dags import check_dag_id
from policies.model.findings import Level, Problem

if TYPE_CHECKING:
    from policies.reader.external_sensors import ExternalTarget
    from policies.sensors.dag_collection import DagCollection, DagSummary


class SensorTargetMissing(Rule):
    """A sensor or marker names a DAG, task or task group that does not exist.

    The sensor waits until it times out, even with `check_existence=True`, or fails at once if it names a task group. A
    DAG that is not among the checked files may be deployed from others, so it is an error only with `--complete`, and
    otherwise a warning if a checked DAG has almost that id. A marker still succeeds, so its finding is a warning.
    """

    name = "sensor-target-missing"
    level = Level.ERROR

    def check_collection(self, collection: DagCollection) -> Iterator[tuple[str, Problem]]:
        for dag in collection.summaries:
            for sensor in dag.sensors:
                for problem in _check_target(collection, dag, sensor.task_id, sensor.target, is_sensor=True):
                    # A subclass may handle a missing target on purpose.
                    yield dag.id, problem._replace(level=Level.WARNING) if sensor.is_wrapped else problem
            for marker in dag.markers:
                for problem in _check_target(collection, dag, marker.task_id, marker.target, is_sensor=False):
                    # The marker succeeds whatever its target is.
                    yield dag.id, problem._replace(level=Level.WARNING)


def _check_target(
    collection: DagCollection, dag: DagSummary, task_id: str, target: ExternalTarget, *, is_sensor: bool
) -> Iterator[Problem]:
    action, consequence = ("waits for", "times out in every run") if is_sensor else ("points to", "clears nothing")
    if target.group_id:  # The execution API answers 404 for an unknown task group, and for one in an unknown DAG.
        consequence = "fails in every run"
    if target_dag := collection.get_dag(target.dag_id):
        for description, fix in _iter_missing_ids(target, target_dag, is_sensor):
            message = f"`{task_id}` {action} {description}, which `{target_dag.id}` does not have. It {consequence}."
            yield Problem(task_id, message, fix, related_dag_ids=(target_dag.id,))
    elif problem := check_dag_id(collection, dag.id, task_id, target.dag_id, action, consequence):
        yield problem


def _iter_missing_ids(target: ExternalTarget, dag: DagSummary, is_sensor: bool) -> Iterator[tuple[str, str]]:
    for task_id in target.task_ids:
        if task_id in dag.task_ids_by_group and is_sensor:
            yield f"the task `{task_id}`", f'That is a task group: use `external_task_group_id="{task_id}"`.'
        elif task_id not in dag.task_ids:
            yield f"the task `{task_id}`", _format_fix(task_id, dag.task_index.find_nearest(task_id), "task", dag)
    if (group_id := target.group_id) in dag.task_ids:
        yield f"the task group `{group_id}`", f'That is a task: use `external_task_id="{group_id}"`.'
    elif group_id and group_id not in dag.task_ids_by_group:
        yield (
            f"the task group `{group_id}`",
            _format_fix(group_id, dag.group_index.find_nearest(group_id), "task group", dag),
        )


def _format_fix(missing_id: str, nearest_id: str | None, noun: str, dag: DagSummary) -> str:
    replacement = f"`{nearest_id}`, the nearest name" if nearest_id else f"a {noun} of `{dag.id}`"
    return f"Change `{missing_id}` to {replacement}."
