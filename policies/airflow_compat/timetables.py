"""Adapt Airflow's timetables, and the parts of a task's context that derive from the dates of its run."""

import copy
import json
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from types import SimpleNamespace
from typing import NamedTuple, cast

import jinja2
import pendulum
from airflow import sdk, settings
from airflow.sdk.bases.decorator import determine_kwargs
from airflow.sdk.bases.timetable import BaseTimetable
from airflow.sdk.configuration import conf
from airflow.sdk.definitions._internal.templater import FILTERS
from airflow.sdk.definitions._internal.types import ArgNotSet
from airflow.sdk.definitions.context import KNOWN_CONTEXT_KEYS
from airflow.sdk.definitions.dag import _create_timetable
from airflow.sdk.execution_time import macros
from airflow.serialization import decoders, encoders
from airflow.timetables.base import DataInterval, TimeRestriction, Timetable
from airflow.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable, DeltaTriggerTimetable
from croniter import CroniterBadDateError
from dateutil.relativedelta import relativedelta
from jinja2.sandbox import SandboxedEnvironment

#: The Task SDK's classes only describe a schedule. The scheduler's classes compute its runs.
type AnyTimetable = BaseTimetable | Timetable
type Delta = timedelta | relativedelta

CONTEXT_KEYS = frozenset(KNOWN_CONTEXT_KEYS)
#: Without it, ExternalTaskMarker is an EmptyOperator that nothing reads.
SUPPORTS_MARKERS = hasattr(sdk, "ExternalClearTarget")


class Run(NamedTuple):
    """A scheduled run. The dates are plain UTC datetimes, whose arithmetic is absolute and fast."""

    logical_date: datetime
    #: The data interval starts at `logical_date`.
    data_interval_end: datetime
    run_after: datetime


def convert_to_utc(value: datetime) -> datetime:
    """Convert `value` to a plain datetime in UTC. As in Airflow, a naive one is in `[core] default_timezone`."""
    aware = value if value.tzinfo else pendulum.instance(value, tz=settings.TIMEZONE)
    return datetime(*aware.utctimetuple()[:6], aware.microsecond, UTC)


def convert_to_pendulum(value: datetime) -> pendulum.DateTime:
    """Convert a datetime in UTC to the type that Airflow uses."""
    return pendulum.DateTime(*value.timetuple()[:6], value.microsecond, pendulum.UTC)


def get_default_timezone() -> pendulum.Timezone | pendulum.FixedTimezone:
    return settings.TIMEZONE


def get_catchup_default() -> bool:
    return bool(conf.getboolean("scheduler", "catchup_by_default"))


def get_sensor_timeout_default() -> float:
    return float(conf.getfloat("sensors", "default_timeout"))


def get_data_intervals_setting() -> bool:
    return bool(conf.getboolean("scheduler", "create_cron_data_intervals"))


def create_timetable(schedule: str | Delta, timezone: str | tzinfo | None = None) -> BaseTimetable:
    """Create the timetable that `DAG(schedule=schedule)` has under this configuration."""
    zone = pendulum.timezone(timezone.strip()) if isinstance(timezone, str) else timezone or settings.TIMEZONE
    return _create_timetable(schedule, pendulum.instance(datetime(2000, 1, 1, tzinfo=zone)).timezone or pendulum.UTC)


def toggle_data_intervals(timetable: Timetable) -> Timetable:
    """Return what `create_timetable` gives if `[scheduler] create_cron_data_intervals` has the opposite value."""
    match timetable:
        case CronTriggerTimetable():
            return CronDataIntervalTimetable(timetable._expression, timetable._timezone)
        case CronDataIntervalTimetable():
            return CronTriggerTimetable(timetable._expression, timezone=timetable._timezone)
        case DeltaTriggerTimetable():
            return DeltaDataIntervalTimetable(timetable._delta)
        case DeltaDataIntervalTimetable():
            return DeltaTriggerTimetable(timetable._delta)
    return timetable


def get_time_schedule(timetable: AnyTimetable) -> AnyTimetable:
    """Return the inner timetable of a schedule that combines time and assets, or else `timetable`."""
    is_combined = get_builtin_name(timetable) in ("AssetOrTimeSchedule", "AssetAndTimeSchedule")
    return cast("sdk.AssetOrTimeSchedule", timetable).timetable if is_combined else timetable


def get_builtin_name(timetable: AnyTimetable) -> str:
    """Return the class name of one of Airflow's timetables, or an empty string for a custom one."""
    is_builtin = type(timetable).__module__.startswith(("airflow.timetables.", "airflow.sdk.definitions.timetables."))
    return type(timetable).__name__ if is_builtin else ""


def convert_to_core(timetable: AnyTimetable) -> Timetable:
    return encoders.coerce_to_core_timetable(timetable)


def encode_timetable(timetable: AnyTimetable) -> str:
    return json.dumps(encoders.encode_timetable(timetable), sort_keys=True)


def decode_timetable(encoded: str) -> Timetable:
    return decoders.decode_timetable(json.loads(encoded))


def compute_next_run(timetable: Timetable, previous: Run | None, earliest: datetime | None) -> Run | None:
    """Return the run that the scheduler creates next. Catchup is on, because the result otherwise uses the clock."""
    interval = None
    if previous:
        interval = DataInterval(*map(convert_to_pendulum, (previous.logical_date, previous.data_interval_end)))
    restriction = TimeRestriction(convert_to_pendulum(earliest) if earliest else None, None, True)
    try:
        info = timetable.next_dagrun_info(last_automated_data_interval=interval, restriction=restriction)
    except CroniterBadDateError:  # The expression has no further match.
        return None
    if info is None or info.data_interval is None:
        return None
    return Run(*map(convert_to_utc, (*info.data_interval, info.run_after)))


def get_cron_expressions(timetable: Timetable) -> list[str]:
    return [part._expression for part in _list_cron_timetables(timetable)]


def get_cron_timezone(timetable: Timetable) -> pendulum.Timezone | pendulum.FixedTimezone | None:
    return next((part._timezone for part in _list_cron_timetables(timetable)), None)


def replace_cron_expression(timetable: Timetable, expression: str) -> Timetable:
    """Return a copy of a timetable that has one cron expression."""
    changed = copy.copy(cast("CronTriggerTimetable", timetable))
    changed._expression = expression
    return changed


def get_delta(timetable: Timetable) -> Delta | None:
    """Return the time between the runs of a delta timetable, as a timedelta if it is constant."""
    delta: Delta | None = getattr(timetable, "_delta", None) if get_builtin_name(timetable) else None
    if delta is None or isinstance(delta, timedelta):
        return delta
    constant = timedelta(days=delta.days, hours=delta.hours, minutes=delta.minutes, seconds=delta.seconds)
    return constant if delta == relativedelta() + constant else delta


def get_trigger_interval(timetable: Timetable) -> Delta | None:
    """Return the `interval` of a trigger timetable, or None if it is zero or the timetable has another type."""
    return getattr(getattr(timetable, "_timetables", [timetable])[0], "_interval", None) or None


def _list_cron_timetables(timetable: Timetable) -> list[CronTriggerTimetable | CronDataIntervalTimetable]:
    parts = getattr(timetable, "_timetables", [timetable]) if get_builtin_name(timetable) else []
    return [part for part in parts if isinstance(part, CronTriggerTimetable | CronDataIntervalTimetable)]


def select_keywords(function: Callable[..., object], context_keys: Iterable[str]) -> list[str]:
    """Return the keyword arguments that ExternalTaskSensor passes to an `execution_date_fn`, after the date."""
    keywords = dict.fromkeys(key for key in (*context_keys, "context") if key != "logical_date")
    return list(determine_kwargs(function, [None], keywords))


def compile_date_template(source: str) -> jinja2.Template:
    """Compile a template with Airflow's filters and date macros. Rendering fails on any other name."""
    date_macros = {name: getattr(macros, name) for name in ("ds_add", "ds_format", "datetime", "timedelta", "dateutil")}
    environment = SandboxedEnvironment(undefined=jinja2.StrictUndefined)
    environment.filters.update(FILTERS)
    return environment.from_string(source, globals={"macros": SimpleNamespace(**date_macros)})


def is_argument_set(value: object) -> bool:
    """Return whether a date option of TriggerDagRunOperator has a value."""
    return value is not None and not isinstance(value, ArgNotSet)
