"""Decide for each sensor of a collection whether its dates can be compared with the runs of its target."""

from collections.abc import Iterator
from typing import NamedTuple

from policies.sensors.alignment import Alignment, MismatchKind, align_schedules
from policies.sensors.dag_collection import DagCollection, DagSummary, Sensor, UncheckedReason


class UncheckedSensor(NamedTuple):
    dag_id: str
    task_id: str
    reason: UncheckedReason


class FailedMatch(NamedTuple):
    """A sensor that does not find the runs of its target in every run."""

    dag: DagSummary
    sensor: Sensor
    target: DagSummary
    #: None if the target's runs have no logical date, or one that drifts.
    alignment: Alignment | None

    @property
    def never_matches(self) -> bool:
        return self.alignment.never_matches if self.alignment else self.target.lacks_logical_dates


def iter_failed_matches(collection: DagCollection) -> Iterator[FailedMatch]:
    results = (_match_sensor(collection, dag, sensor) for dag, sensor in collection.iter_sensors())
    return (result for result in results if isinstance(result, FailedMatch))


def find_unchecked_sensors(collection: DagCollection) -> list[UncheckedSensor]:
    """List the sensors whose dates were not compared with their target's runs, once for each task."""
    unchecked_sensors = {}
    for dag, sensor in collection.iter_sensors():
        if isinstance(result := _match_sensor(collection, dag, sensor), UncheckedReason):
            unchecked_sensors[dag, sensor.task_id] = UncheckedSensor(dag.id, sensor.task_id, result)
    return list(unchecked_sensors.values())


def _match_sensor(collection: DagCollection, dag: DagSummary, sensor: Sensor) -> FailedMatch | UncheckedReason | None:
    """Return None for a sensor that finds its target in every run."""
    if (target_id := sensor.target.dag_id) is None:
        return UncheckedReason.DYNAMIC_TARGET
    if (target := collection.get_dag(target_id)) is None:
        is_duplicate = target_id in collection.id_counts
        return UncheckedReason.DUPLICATE_TARGET if is_duplicate else UncheckedReason.TARGET_NOT_LOADED
    if isinstance(sensor.lookup, UncheckedReason):
        return sensor.lookup
    is_automated = dag.schedule is not None or dag.lacks_logical_dates
    if is_automated and (target.lacks_logical_dates or (target.schedule and target.schedule.drifts)):
        failed_match = FailedMatch(dag, sensor, target, None)
    else:
        alignment = align_schedules(dag.schedule, target.schedule, sensor.lookup, sensor.timeout)
        if isinstance(alignment, UncheckedReason):
            return alignment
        if alignment.mismatch is None:
            return None
        misses_some_runs = alignment.mismatch.kind is MismatchKind.MISSING_RUN and not alignment.never_matches
        if misses_some_runs and sensor.task_id in dag.conditional_ids:
            return UncheckedReason.CONDITIONAL_SENSOR
        failed_match = FailedMatch(dag, sensor, target, alignment)
    return UncheckedReason.TARGET_TRIGGERED if collection.is_triggered_with_date(target_id) else failed_match
