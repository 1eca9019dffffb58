"""Represent the schedule of a DAG as hashable, picklable data."""

import functools
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from policies.airflow_compat import timetables
from policies.airflow_compat.timetables import AnyTimetable, convert_to_utc
from policies.reader.external_sensors import lacks_logical_dates
from policies.sensors.search_windows import CALENDAR_CYCLE
from policies.sensors.timeline import REFERENCE_DATE, Timeline

if TYPE_CHECKING:
    from airflow.sdk import DAG
    from airflow.serialization.definitions.dag import SerializedDAG

#: A custom timetable is not evaluated, because its code may query a database.
_PREDICTABLE_TIMETABLES = (
    "CronDataIntervalTimetable",
    "CronTriggerTimetable",
    "MultipleCronTriggerTimetable",
    "DeltaDataIntervalTimetable",
    "DeltaTriggerTimetable",
    "EventsTimetable",
    "OnceTimetable",
)
#: A later start or end date means "never".
_HORIZON = REFERENCE_DATE + CALENDAR_CYCLE


class Schedule(NamedTuple):
    #: A built-in timetable in Airflow's JSON encoding, so that equal schedules share cached results.
    timetable: str
    start: datetime | None = None
    end: datetime | None = None
    catchup: bool = True
    #: Whether `[scheduler] create_cron_data_intervals` selected the timetable.
    follows_setting: bool = False

    def toggle_setting(self) -> Schedule:
        """Return the schedule that the opposite value of `[scheduler] create_cron_data_intervals` gives."""
        if not self.follows_setting:
            return self
        toggled = timetables.toggle_data_intervals(_decode_timeline(self.timetable).timetable)
        return self._replace(timetable=timetables.encode_timetable(toggled))

    @property
    def drifts(self) -> bool:
        """Return whether the runs count from the time at which the DAG is unpaused."""
        return not self.catchup and _decode_timeline(self.timetable).name == "DeltaTriggerTimetable"


def build_schedule(
    timetable: AnyTimetable, start: datetime | None, end: datetime | None, *, catchup: bool, follows_setting: bool
) -> Schedule | None:
    """Return None for a timetable whose logical dates cannot be computed in advance."""
    timetable = timetables.get_time_schedule(timetable)
    if timetables.get_builtin_name(timetable) not in _PREDICTABLE_TIMETABLES:
        return None
    return Schedule(timetables.encode_timetable(timetable), start, end, catchup, follows_setting)


def read_schedule(dag: DAG | SerializedDAG) -> Schedule | None:
    # As in the scheduler, the DAG is scheduled while any of its tasks is.
    tasks = dag.task_dict.values()
    start_dates = {dag.start_date, *(task.start_date for task in tasks)}
    end_dates = {task.end_date for task in tasks}
    end_dates = {dag.end_date} if None in end_dates else {dag.end_date, *end_dates}
    return build_schedule(
        dag.timetable,
        min(map(convert_to_utc, filter(None, start_dates)), default=None),
        max(map(convert_to_utc, filter(None, end_dates)), default=None),
        catchup=bool(dag.catchup),
        follows_setting=getattr(dag, "schedule", dag.timetable) is not dag.timetable,
    )


@functools.lru_cache(maxsize=4096)
def get_timeline(schedule: Schedule | None) -> Timeline | None:
    """Return the runs of `schedule`, or None if they depend on when the DAG was parsed or unpaused."""
    if schedule is None:
        return None
    # Only `datetime.now()` gives a start date with microseconds.
    start = schedule.start if schedule.start and not schedule.start.microsecond else None
    end = schedule.end if schedule.end and schedule.end < _HORIZON else None
    unbounded = _decode_timeline(schedule.timetable)
    timeline = unbounded.copy_with_bounds(start, end)
    if start >= _HORIZON if start else timeline.depends_on_start:
        return None
    if timeline.cron_expressions and not unbounded.find_first(REFERENCE_DATE):
        return None  # Authors use a cron expression for 31 February to mean "no schedule".
    return None if timeline.depends_on_catchup and not schedule.catchup else timeline


def will_create_run(
    dag: SerializedDAG, logical_date: datetime, last_logical_date: datetime | None = None
) -> bool | None:
    """Return whether the scheduler will create a run of `dag` at `logical_date`, or None if that cannot be computed.

    The caller has found no such run. `last_logical_date` is that of the DAG's latest scheduled run.
    """
    if lacks_logical_dates(dag.timetable):
        return False
    if (timeline := get_timeline(read_schedule(dag))) is None:
        return None
    run = timeline.find_at(convert_to_utc(logical_date))
    if run is None or (last_logical_date and logical_date <= last_logical_date):
        return False
    # Without catchup, the scheduler skips an overdue run unless it has already selected it as the next one.
    latest_run = None if dag.catchup else timeline.find_latest_due(datetime.now(UTC))
    return None if latest_run and latest_run > run else True


@functools.lru_cache(maxsize=1024)
def _decode_timeline(encoded_timetable: str) -> Timeline:
    return Timeline(timetables.decode_timetable(encoded_timetable))
