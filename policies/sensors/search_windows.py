"""Select the time windows in which a set of schedules shows every relative position that it ever has."""

import functools
import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import pendulum
from croniter import croniter

from policies.airflow_compat.timetables import replace_cron_expression
from policies.sensors.timeline import MAX_DST_SHIFT, REFERENCE_DATE, Timeline

MINUTE, HOUR, DAY, WEEK = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
#: Contains a month of every length.
LEAP_CYCLE = timedelta(days=4 * 365 + 1)
#: The period after which dates fall on the same weekdays again.
CALENDAR_CYCLE = 7 * LEAP_CYCLE

type Window = tuple[datetime, datetime]


def list_windows(
    start: datetime, timelines: Sequence[tuple[Timeline, timedelta]], max_length: timedelta
) -> list[Window]:
    """List disjoint windows from `start` on, in order. Each timeline is shifted later by its offset.

    Schedules that depend on the month have no short period, and get one window of `max_length`.
    """
    if any(timeline.is_finite for timeline, _ in timelines):
        return [(start, datetime.max.replace(tzinfo=UTC))]
    transitions = [
        transition + offset
        for timeline, offset in timelines
        for transition in _list_transitions(timeline, start - offset)
    ]
    periods = [get_period(timeline) for timeline, _ in timelines]
    common_microseconds = math.lcm(*(period // timedelta.resolution if period else 0 for period in periods))
    # The transitions of two time zones can be only a week apart, and a whole period must fit between them.
    if 0 < common_microseconds <= (WEEK if transitions else max_length) // timedelta.resolution:
        period = common_microseconds * timedelta.resolution
        windows = [(start, start + period)]
        windows += [(time - period - MAX_DST_SHIFT, time + period + MAX_DST_SHIFT) for time in transitions]
    else:
        period = LEAP_CYCLE / 4
        windows = [(start, start + max_length)]
    ends = [timeline.end + offset for timeline, offset in timelines[1:] if timeline.end]
    windows += [(end, end + 2 * period) for end in ends]
    disjoint_windows = []
    for window_start, window_end in sorted(windows):
        if window_end > (window_start := max(window_start, start)):
            disjoint_windows.append((window_start, window_end))
            start = window_end
    return disjoint_windows


def expand_to_every_day(timeline: Timeline) -> Timeline:
    """Return a superset of the runs of a cron schedule that depends on the month: its times of day, on every day."""
    if len(timeline.cron_expressions) != 1 or get_period(timeline):
        return timeline
    minute, hour, _, _, _, *seconds = timeline.cron_expressions[0].split()[:6]
    expression = " ".join([minute, hour, "* * *", *seconds])
    return Timeline(replace_cron_expression(timeline.timetable, expression), timeline.start)


def get_period(timeline: Timeline) -> timedelta | None:
    """Return the time after which a schedule repeats under a constant UTC offset, or None if it has no such period."""
    if not isinstance(timeline.interval, timedelta | None):
        return None
    if not timeline.cron_expressions:
        return timeline.delta if isinstance(timeline.delta, timedelta) else None
    periods = list(map(_get_cron_period, timeline.cron_expressions))
    return None if None in periods else max(filter(None, periods))


@functools.lru_cache(maxsize=1024)
def _get_cron_period(expression: str) -> timedelta | None:
    fields, nth_weekdays = croniter.expand(expression)
    has_minutes, has_hours, has_days, has_months, has_weekdays, *optional = (field != ["*"] for field in fields)
    if has_days or has_months or nth_weekdays or any(optional[1:]):  # The optional fields are second and year.
        return None
    return WEEK if has_weekdays else DAY if has_hours else HOUR if has_minutes else MINUTE


def _list_transitions(timeline: Timeline, start: datetime) -> list[datetime]:
    """List the DST transitions in the 54 weeks from `start`. That exceeds a year, as they follow the weekdays."""
    if not isinstance(timeline.timezone, pendulum.Timezone):
        return []
    years = range(start.year, start.year + 3)
    transitions = [time for year in years for time in _find_transitions(timeline.timezone.name, year)]
    return [time for time in transitions if start <= time < start + 54 * WEEK]


@functools.lru_cache(maxsize=256)
def _find_transitions(timezone_name: str, year: int) -> list[datetime]:
    zone = pendulum.timezone(timezone_name)

    def filter_changing(times: list[datetime], step: timedelta) -> list[datetime]:
        return [
            time for time in times if time.astimezone(zone).utcoffset() != (time + step).astimezone(zone).utcoffset()
        ]

    days = filter_changing([REFERENCE_DATE.replace(year=year) + index * DAY for index in range(366)], DAY)
    return [hour + HOUR for hour in filter_changing([day + index * HOUR for day in days for index in range(24)], HOUR)]
