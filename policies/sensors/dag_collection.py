"""Represent a set of DAGs as the picklable data that the cross-DAG rules read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from policies.airflow_compat.timetables import Run
from policies.model.graph import Graph
from policies.reader.external_sensors import ExternalTarget, SensorStates
from policies.sensors.name_index import NameIndex
from policies.sensors.schedules import Schedule


class UncheckedReason(Enum):
    """Why the dates of a sensor were not compared with the runs of its target. The value is printed."""

    DYNAMIC_TARGET = "`external_dag_id` is known only at run time"
    TARGET_NOT_LOADED = "the target DAG is not among the checked DAGs"
    DUPLICATE_TARGET = "several DAGs have the target's id"
    DYNAMIC_DATE = "a subclass, a hook, a mapped argument or a calendar duration determines the date"
    IMPURE_FUNCTION = "`execution_date_fn` needs more than the dates of its run"
    OWN_SCHEDULE_UNKNOWN = "the sensor's DAG has no predictable schedule"
    TARGET_SCHEDULE_UNKNOWN = "the target DAG has no predictable schedule"
    TARGET_TRIGGERED = "a TriggerDagRunOperator may create the requested run"
    CONDITIONAL_SENSOR = "a gate may skip the sensor whenever the target has no run"
    SEARCH_LIMIT = "the schedules have too many runs to compare"
    NOT_STORED = "Airflow does not store `execution_delta` or `execution_date_fn`"


class DeclaredSchedule(NamedTuple):
    """A call of `latest_run_of` or `runs_covering`."""

    function_name: str
    schedule: Schedule


class DateSamples(NamedTuple):
    """The logical dates that a function or a template gives in a sample of its DAG's runs."""

    dates_by_run: tuple[tuple[Run, tuple[datetime, ...]], ...]

    @property
    def is_constant(self) -> bool:
        return len({dates for _, dates in self.dates_by_run}) == 1

    def get_constant_delta(self) -> timedelta | None:
        """Return the `execution_delta` that gives the same dates, if one does."""
        deltas = {run.logical_date - date for run, dates in self.dates_by_run for date in dates}
        return deltas.pop() if len(deltas) == 1 else None


#: How a sensor computes the logical dates that it requests. A timedelta is an `execution_delta`.
type DateLookup = timedelta | DeclaredSchedule | DateSamples


class Sensor(NamedTuple):
    """An ExternalTaskSensor, or one instance of a mapped one."""

    task_id: str
    target: ExternalTarget
    lookup: DateLookup | UncheckedReason
    #: How long after its run is due it still waits. None if that is unknown.
    timeout: timedelta | None = None
    states: SensorStates | None = None
    #: Whether a subclass wraps `poke` or `execute`, and so may succeed without finding the target.
    is_wrapped: bool = False


class Marker(NamedTuple):
    """An ExternalTaskMarker."""

    task_id: str
    target: ExternalTarget


class Trigger(NamedTuple):
    """A TriggerDagRunOperator, or one instance of a mapped one."""

    task_id: str
    #: None if it is known only at run time.
    dag_id: str | None
    #: A glob pattern that every possible `trigger_dag_id` matches.
    dag_id_pattern: str
    sets_logical_date: bool
    #: The rendered values of a templated `logical_date`.
    samples: DateSamples | None = None
    #: Whether the author delays the triggered run with `run_after`, or the task with an upstream time sensor.
    is_delayed: bool = False
    waits_for_completion: bool = False
    #: The states of the triggered run that end the wait.
    states: SensorStates | None = None
    #: Whether a subclass wraps `execute`, and so may succeed without triggering a run.
    is_wrapped: bool = False


@dataclass(frozen=True, eq=False)
class DagSummary:
    id: str
    task_ids: frozenset[str]
    #: The tasks in each task group, nested groups included.
    task_ids_by_group: Mapping[str, Sequence[str]]
    #: None if the logical dates of its runs cannot be computed in advance.
    schedule: Schedule | None
    #: Whether assets or partitions determine its runs, which then have no logical date.
    lacks_logical_dates: bool
    sensors: Sequence[Sensor] = ()
    markers: Sequence[Marker] = ()
    triggers: Sequence[Trigger] = ()
    #: Present only if a task can be skipped or waits for another DAG.
    graph: Graph | None = field(default=None, repr=False)

    @property
    def has_references(self) -> bool:
        """Return whether a task refers to another DAG, and so whether a built-in cross-DAG rule can report it."""
        return bool(self.sensors or self.markers or self.triggers)

    @cached_property
    def task_index(self) -> NameIndex:
        return NameIndex(self.task_ids)

    @cached_property
    def group_index(self) -> NameIndex:
        return NameIndex(self.task_ids_by_group)

    @cached_property
    def conditional_ids(self) -> set[str]:
        """Return the tasks below a gate, which may run on only some dates."""
        return self.graph.find_descendants(*(gate.id for gate in self.graph.gates)) if self.graph else set()

    def list_task_ids(self, target: ExternalTarget) -> list[str]:
        """List the tasks of this DAG that `target` names, directly or through a task group."""
        named_ids = (*target.task_ids, *self.task_ids_by_group.get(target.group_id or "", ()))
        return [task_id for task_id in named_ids if task_id in self.task_ids]


class DagCollection:
    def __init__(self, summaries: Iterable[DagSummary], complete: bool = False) -> None:
        """Collect `summaries`. `complete` states that the deployment has no other DAG."""
        self.summaries = sorted(summaries, key=lambda dag: dag.id)
        self.complete = complete
        #: How many of the DAGs have each id.
        self.id_counts = Counter(dag.id for dag in self.summaries)
        self._dags_by_id = {dag.id: dag for dag in self.summaries if self.id_counts[dag.id] == 1}

    def get_dag(self, dag_id: str | None) -> DagSummary | None:
        """Return the DAG with this id, or None unless exactly one has it."""
        return self._dags_by_id.get(dag_id) if dag_id else None

    def iter_sensors(self) -> Iterator[tuple[DagSummary, Sensor]]:
        return ((dag, sensor) for dag in self.summaries for sensor in dag.sensors)

    def is_triggered_with_date(self, dag_id: str) -> bool:
        """Return whether a task may create runs of the DAG at logical dates that its schedule does not have."""
        dag_ids, patterns = self._dated_trigger_targets
        return dag_id in dag_ids or any(fnmatchcase(dag_id, pattern) for pattern in patterns)

    @cached_property
    def id_index(self) -> NameIndex:
        return NameIndex(self.id_counts)

    @cached_property
    def _dated_trigger_targets(self) -> tuple[set[str | None], set[str]]:
        triggers = [trigger for dag in self.summaries for trigger in dag.triggers if trigger.sets_logical_date]
        patterns = {trigger.dag_id_pattern for trigger in triggers if trigger.dag_id is None}
        return {trigger.dag_id for trigger in triggers}, patterns
