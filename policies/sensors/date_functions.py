"""Provide `execution_date_fn`s for ExternalTaskSensor that compute the target DAG's runs from its schedule."""

from datetime import datetime, timedelta, tzinfo
from typing import ClassVar, Protocol

from dateutil.relativedelta import relativedelta

from policies.airflow_compat import timetables
from policies.airflow_compat.timetables import AnyTimetable, Delta, convert_to_pendulum, convert_to_utc
from policies.reader.external_sensors import lacks_logical_dates
from policies.sensors.timeline import Timeline

_UNPREDICTABLE_TIMETABLES = ("NullTimetable", "ContinuousTimetable", "PartitionedAtRuntime")


class _DagRun(Protocol):
    """Defined here because Airflow evaluates the annotations of an `execution_date_fn` at run time."""

    run_type: str
    run_after: datetime


def latest_run_of(
    schedule: str | Delta | AnyTimetable,
    *,
    timezone: str | tzinfo | None = None,
    start_date: datetime | None = None,
    catchup: bool | None = None,
) -> LatestRunOf:
    """Build an `execution_date_fn` that selects the target DAG's latest run that was due when this run was.

    :param schedule: the target DAG's `schedule`: a cron string or preset, a timedelta, or a Timetable.
    :param timezone: the time zone of a cron string. Defaults to that of `start_date`, then `[core] default_timezone`.
    :param start_date: the target DAG's `start_date`. Required with a timedelta.
    :param catchup: the target DAG's `catchup`, on which the runs of a timedelta depend. Defaults as on a DAG.
    """
    return LatestRunOf(schedule, timezone, start_date, catchup)


def runs_covering(
    schedule: str | Delta | AnyTimetable,
    *,
    timezone: str | tzinfo | None = None,
    start_date: datetime | None = None,
    catchup: bool | None = None,
) -> RunsCovering:
    """Build an `execution_date_fn` that selects all of the target DAG's runs in this run's data interval.

    The parameters are those of `latest_run_of`.
    """
    return RunsCovering(schedule, timezone, start_date, catchup)


class DateFunction:
    """The target DAG's schedule. It is validated when the DAG file is parsed, not when the sensor first runs."""

    name: ClassVar[str]

    def __init__(
        self,
        schedule: str | Delta | AnyTimetable,
        timezone: str | tzinfo | None,
        start_date: datetime | None,
        catchup: bool | None,
    ) -> None:
        if start_date is not None and not isinstance(start_date, datetime):
            raise TypeError(f"{self.name}: `start_date` must be a datetime, not {start_date!r}.")
        if catchup is not None and not isinstance(catchup, bool):
            raise TypeError(f"{self.name}: `catchup` must be True or False, not {catchup!r}.")
        if timezone is not None and not isinstance(schedule, str):
            raise ValueError(f"{self.name}: `timezone` applies only to a cron string or preset.")
        self.follows_setting = isinstance(schedule, str | timedelta | relativedelta)
        if not (self.follows_setting or hasattr(schedule, "can_be_scheduled")):
            raise TypeError(f"{self.name} takes a cron string or preset, a timedelta or a Timetable, not {schedule!r}.")
        arguments = repr(schedule) if self.follows_setting else type(schedule).__name__
        self._call = f"{self.name}({arguments}{f', timezone={timezone!r}' if isinstance(timezone, str) else ''})"
        self.start = convert_to_utc(start_date) if start_date else None
        try:
            if isinstance(schedule, str | timedelta | relativedelta):
                schedule = timetables.create_timetable(
                    schedule, timezone or (start_date.tzinfo if start_date else None)
                )
            self.timetable = timetables.get_time_schedule(schedule)
            self.timetable.validate()
        except Exception as error:  # Timetables, time zones and croniter have no common exception type.
            raise ValueError(f"{self!r} is not a valid schedule: {type(error).__name__}: {error}") from error
        self._require_predictable_runs(timetables.get_catchup_default() if catchup is None else catchup)

    def _require_predictable_runs(self, catchup: bool) -> None:
        name = timetables.get_builtin_name(self.timetable)
        if name in _UNPREDICTABLE_TIMETABLES or lacks_logical_dates(self.timetable):
            raise ValueError(f"{self!r}: the logical dates of such a DAG's runs cannot be computed in advance.")
        if not name.startswith(("Delta", "Once")):
            return
        if self.start is None:
            raise ValueError(f"{self!r} counts from the target DAG's start date: pass `start_date`.")
        if not catchup and Timeline(self.timetable, self.start).depends_on_catchup:
            raise ValueError(
                f"{self!r}: with `catchup=False`, the logical dates of this schedule depend on when the target DAG is "
                "unpaused. If that DAG has `catchup=True`, pass `catchup=True`. Otherwise give it a cron schedule."
            )

    def __repr__(self) -> str:
        # Airflow may serialize this text, so a memory address in it would change the DAG's hash on each parse.
        return self._call


class LatestRunOf(DateFunction):
    name = "latest_run_of"

    def __call__(self, logical_date: datetime, dag_run: _DagRun | None = None, **_context: object) -> datetime:
        # A manual run is due at its logical date, however late it is triggered. If a run has no logical date, the
        # sensor passes `run_after` as `logical_date`.
        is_scheduled = dag_run and dag_run.run_type in ("scheduled", "backfill")
        due_time = convert_to_utc(dag_run.run_after if dag_run and is_scheduled else logical_date)
        run = Timeline(self.timetable, self.start).find_latest_due(due_time)
        if run is None:
            raise ValueError(f"{self!r}: the target DAG has no run that was due by {due_time}, when this run was.")
        return convert_to_pendulum(run.logical_date)


class RunsCovering(DateFunction):
    name = "runs_covering"

    def __call__(
        self,
        logical_date: datetime,
        data_interval_start: datetime | None = None,
        data_interval_end: datetime | None = None,
        **_context: object,
    ) -> list[datetime]:
        start, end = data_interval_start, data_interval_end
        if start is None or end is None or start == end:
            raise ValueError(
                f"{self!r}: this run has no data interval. Schedule this DAG with a CronDataIntervalTimetable or a "
                "trigger timetable with `interval=`, and give manual runs a logical date; or use latest_run_of."
            )
        runs = list(Timeline(self.timetable, self.start).iter_between(convert_to_utc(start), convert_to_utc(end)))
        # Given an empty list of dates, the sensor would read every run of the target DAG.
        if not runs:
            raise ValueError(f"{self!r}: the target DAG has no run from {start} up to {end}. Use latest_run_of.")
        return [convert_to_pendulum(run.logical_date) for run in runs]
