"""Compare the logical dates that a sensor requests with the runs of its target, by stepping through both timetables."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from policies.airflow_compat.timetables import Run
from policies.sensors.dag_collection import DateLookup, DateSamples, DeclaredSchedule, UncheckedReason
from policies.sensors.schedules import Schedule, get_timeline
from policies.sensors.search_windows import CALENDAR_CYCLE, LEAP_CYCLE, expand_to_every_day, get_period, list_windows
from policies.sensors.timeline import REFERENCE_DATE, Timeline

#: The maximum number of runs that one search visits.
MAX_RUNS = 2500

_ZERO = timedelta()


class MismatchKind(Enum):
    #: The target has no run with the requested logical date.
    MISSING_RUN = auto()
    #: `latest_run_of` or `runs_covering` raises an exception, because it has no date to return.
    NO_DATE = auto()
    #: The requested run exists, but is due only after the sensor has timed out.
    LATE_RUN = auto()
    #: The requested runs exist, but the same function would select others from the target's actual schedule.
    WRONG_RUN = auto()


class Mismatch(NamedTuple):
    kind: MismatchKind
    #: The sensor's run.
    run: Run
    #: The logical date that it requests, or for WRONG_RUN one that it should request.
    date: datetime | None = None


class _SearchLimitError(Exception):
    """A search has visited `MAX_RUNS` runs."""


class _Budget:
    """The number of runs that a search may still visit, shared by its nested loops."""

    def __init__(self) -> None:
        self._remaining_count = MAX_RUNS

    def consume(self, runs: Iterable[Run]) -> Iterator[Run]:
        for run in runs:
            if self._remaining_count == 0:
                raise _SearchLimitError
            self._remaining_count -= 1
            yield run


@functools.lru_cache(maxsize=4096)
def align_schedules(
    own: Schedule | None, target: Schedule | None, lookup: DateLookup, timeout: timedelta | None
) -> Alignment | UncheckedReason:
    """Compare a sensor in a DAG that has the schedule `own` with its target."""
    own_timeline, target_timeline = get_timeline(own), get_timeline(target)
    if target is None or target_timeline is None:
        return UncheckedReason.TARGET_SCHEDULE_UNKNOWN
    if own and own_timeline and (own.start or target.start) and _is_recurring(own_timeline, target_timeline):
        # A pair that matches from any start date needs no search of its own, so many DAGs can share one.
        general = align_schedules(own._replace(start=None), target._replace(start=None), lookup, timeout)
        if isinstance(general, Alignment) and general.mismatch is None:
            return general
    alignment: Alignment
    if isinstance(lookup, DateSamples):
        # The samples may precede the target's start date.
        alignment = _SampledAlignment(get_timeline(target._replace(start=None)) or target_timeline, timeout, lookup)
    elif isinstance(lookup, DeclaredSchedule):
        declared, is_covering = get_timeline(lookup.schedule), lookup.function_name == "runs_covering"
        if declared is None:
            return UncheckedReason.DYNAMIC_DATE
        if own_timeline is None and is_covering:
            return UncheckedReason.OWN_SCHEDULE_UNKNOWN
        # `latest_run_of` returns a run of the declared schedule at any time, so that can replace an unknown schedule.
        alignment_class = _CoveringAlignment if is_covering else _LatestRunAlignment
        alignment = alignment_class(own_timeline or declared, target_timeline, timeout, declared)
    elif own_timeline is None:
        return UncheckedReason.OWN_SCHEDULE_UNKNOWN
    elif abs(lookup) >= CALENDAR_CYCLE:
        return UncheckedReason.SEARCH_LIMIT
    else:
        alignment = _DeltaAlignment(own_timeline, target_timeline, timeout, lookup)
    try:
        alignment.mismatch = alignment.find_mismatch()
    except _SearchLimitError:
        return UncheckedReason.SEARCH_LIMIT
    return alignment


def _is_recurring(*timelines: Timeline) -> bool:
    return all(timeline.cron_expressions and timeline.end is None for timeline in timelines)


class Alignment(ABC):
    """The comparison for one way of computing the requested dates."""

    #: The first mismatch, or None if every run finds its target in time.
    mismatch: Mismatch | None = None

    def __init__(self, target: Timeline, timeout: timedelta | None) -> None:
        self.target, self._timeout = target, timeout

    @abstractmethod
    def iter_requested_dates(self, run: Run) -> Iterator[datetime]:
        """Yield the logical dates that the sensor requests in `run`."""

    @abstractmethod
    def _iter_runs(self, max_length: timedelta) -> Iterator[Run]:
        """Yield the runs of the sensor's DAG that the search must visit."""

    def find_mismatch(self) -> Mismatch | None:
        budget = _Budget()
        mismatches = (self._check_run(run, budget) for run in budget.consume(self._iter_runs(LEAP_CYCLE)))
        return next(filter(None, mismatches), None)

    @cached_property
    def first_matching_run(self) -> Run | None:
        """Find a run that has no mismatch, within the search limit."""
        budget = _Budget()
        runs = budget.consume(() if self.never_matches else self._iter_runs(LEAP_CYCLE))
        try:
            return next((run for run in runs if self._check_run(run, budget) is None), None)
        except _SearchLimitError:
            return None

    @cached_property
    def never_matches(self) -> bool:
        """Return whether it is proven that no run finds the runs that it requests."""
        if not (
            self.mismatch and _is_missing(self.mismatch) and self.mismatch.run == next(self._iter_runs(LEAP_CYCLE))
        ):
            return False
        try:
            return self._are_all_missing(self.mismatch)
        except _SearchLimitError:
            return False

    def _are_all_missing(self, first_mismatch: Mismatch) -> bool:
        budget = _Budget()
        return all(_is_missing(self._check_run(run, budget)) for run in budget.consume(self._iter_runs(CALENDAR_CYCLE)))

    def _check_run(self, run: Run, budget: _Budget) -> Mismatch | None:
        return self._check_dates(run, self.iter_requested_dates(run))

    def _check_dates(self, run: Run, dates: Iterable[datetime]) -> Mismatch | None:
        date = late_mismatch = None
        for date in dates:
            if (target_run := self.target.find_at(date)) is None:
                return Mismatch(MismatchKind.MISSING_RUN, run, date)
            if self._timeout and target_run.run_after - run.run_after >= self._timeout:
                late_mismatch = Mismatch(MismatchKind.LATE_RUN, run, date)
        return late_mismatch if date else Mismatch(MismatchKind.NO_DATE, run)


class _SampledAlignment(Alignment):
    def __init__(self, target: Timeline, timeout: timedelta | None, samples: DateSamples) -> None:
        super().__init__(target, timeout)
        self._dates_by_run = dict(samples.dates_by_run)

    def iter_requested_dates(self, run: Run) -> Iterator[datetime]:
        return iter(self._dates_by_run[run])

    def _iter_runs(self, max_length: timedelta) -> Iterator[Run]:
        start = self.target.start
        return (run for run, dates in self._dates_by_run.items() if start is None or min(dates) >= start)

    def _are_all_missing(self, first_mismatch: Mismatch) -> bool:
        # The samples can fall between the runs of a target that depends on the month, but not miss its time of day.
        target = expand_to_every_day(self.target)
        dates = (self._dates_by_run[run] for run in self._iter_runs(LEAP_CYCLE))
        return get_period(target) is not None and not any(all(map(target.find_at, each)) for each in dates)


class _DeltaAlignment(Alignment):
    def __init__(self, own: Timeline, target: Timeline, timeout: timedelta | None, delta: timedelta) -> None:
        super().__init__(target, timeout)
        self._own, self._delta = own, delta
        first_target_run = _find_first_run(target) if target.is_finite else None
        target_start = first_target_run.logical_date if first_target_run else target.start
        self._start = _get_search_start(own, target, [target_start + delta if target_start else None])

    def iter_requested_dates(self, run: Run) -> Iterator[datetime]:
        yield run.logical_date - self._delta

    def find_mismatch(self) -> Mismatch | None:
        is_identical = not (self._delta or self.target.end or self._own.is_finite) and self._own.has_same_runs(
            self.target
        )
        return None if is_identical else super().find_mismatch()

    def _iter_runs(self, max_length: timedelta) -> Iterator[Run]:
        for window in list_windows(self._start, [(self._own, _ZERO), (self.target, self._delta)], max_length):
            yield from self._own.iter_between(*window)

    def _are_all_missing(self, first_mismatch: Mismatch) -> bool:
        return are_schedules_disjoint(self._own, self.target, self._delta, self._start)


class _DeclaredAlignment(Alignment):
    def __init__(self, own: Timeline, target: Timeline, timeout: timedelta | None, declared: Timeline) -> None:
        super().__init__(target, timeout)
        self._own, self._declared = own, declared
        self._is_declared_correctly = target.end is None and declared.has_same_runs(target)
        first_runs = map(_find_first_run, (target, declared))
        self._start = _get_search_start(own, target, [run.run_after for run in first_runs if run])

    def _iter_runs(self, max_length: timedelta) -> Iterator[Run]:
        timelines = [(timeline, _ZERO) for timeline in (self._own, self.target, self._declared)]
        for window in list_windows(self._start, timelines, max_length):
            yield from self._own.iter_between(*window)

    def _are_all_missing(self, first_mismatch: Mismatch) -> bool:
        if first_mismatch.date and are_schedules_disjoint(self._declared, self.target, _ZERO, first_mismatch.date):
            return True
        return super()._are_all_missing(first_mismatch)


class _LatestRunAlignment(_DeclaredAlignment):
    def iter_requested_dates(self, run: Run) -> Iterator[datetime]:
        if latest := self._declared.find_latest_due(run.run_after):
            yield latest.logical_date

    def find_mismatch(self) -> Mismatch | None:
        return None if self._is_declared_correctly and not self._own.is_finite else super().find_mismatch()

    def _check_run(self, run: Run, budget: _Budget) -> Mismatch | None:
        dates = list(self.iter_requested_dates(run))
        if mismatch := self._check_dates(run, dates):
            return mismatch
        expected = self.target.find_latest_due(run.run_after)
        is_wrong = expected and expected.logical_date not in dates
        return Mismatch(MismatchKind.WRONG_RUN, run, expected.logical_date) if expected and is_wrong else None


class _CoveringAlignment(_DeclaredAlignment):
    def iter_requested_dates(self, run: Run) -> Iterator[datetime]:
        return (each.logical_date for each in self._declared.iter_between(run.logical_date, run.data_interval_end))

    def _check_run(self, run: Run, budget: _Budget) -> Mismatch | None:
        interval = run.logical_date, run.data_interval_end
        if self._is_declared_correctly:  # All requested runs exist, and the last one is due last.
            last = self.target.find_before(run.data_interval_end)
            return self._check_dates(run, [last.logical_date] if last and last.logical_date >= interval[0] else [])
        requested_runs = budget.consume(self._declared.iter_between(*interval))
        # Stop at the first difference: one data interval can contain far more runs than the budget.
        expected_dates = (each.logical_date for each in self.target.iter_between(*interval))
        date = None
        for date in (each.logical_date for each in requested_runs):
            if (expected_date := next(expected_dates, None)) != date:
                return self._check_dates(run, [date]) or Mismatch(MismatchKind.WRONG_RUN, run, expected_date)
        if mismatch := self._check_dates(run, [date] if date else []):
            return mismatch
        return next((Mismatch(MismatchKind.WRONG_RUN, run, expected_date) for expected_date in expected_dates), None)


def _is_missing(mismatch: Mismatch | None) -> bool:
    return mismatch is not None and mismatch.kind in (MismatchKind.MISSING_RUN, MismatchKind.NO_DATE)


def _find_first_run(timeline: Timeline) -> Run | None:
    return timeline.find_first(timeline.start or REFERENCE_DATE - (CALENDAR_CYCLE if timeline.is_finite else _ZERO))


def _get_search_start(own: Timeline, target: Timeline, target_starts: Iterable[datetime | None]) -> datetime:
    """Return the first logical date to check. Runs that precede the target, and old DST rules, are irrelevant."""
    if own.is_finite:
        first_run = _find_first_run(own)
        return first_run.logical_date if first_run else REFERENCE_DATE
    dates = (own.start, *target_starts, None if target.is_finite else REFERENCE_DATE)
    return max(filter(None, dates), default=REFERENCE_DATE)


def are_schedules_disjoint(own: Timeline, target: Timeline, delta: timedelta, start: datetime) -> bool:
    """Return whether no logical date of `own` from `start` on, minus `delta`, is provably one of `target`."""
    # A different time of day shows within a day. Only a different day of the month needs the whole calendar.
    pairs = dict.fromkeys([(expand_to_every_day(own), expand_to_every_day(target)), (own, target)])
    return any(_search_common_date(*pair, delta, start) is False for pair in pairs)


def _search_common_date(own: Timeline, target: Timeline, delta: timedelta, start: datetime) -> bool | None:
    """Return whether the schedules share a date, or None at the search limit.

    Each schedule jumps to the other's next run, so the sparser one determines the cost.
    """
    remaining_count = MAX_RUNS
    for date, end in list_windows(start, [(own, _ZERO), (target, delta)], CALENDAR_CYCLE):
        while (run := own.find_first(date)) and run.logical_date < end:
            if (target_run := target.find_first(run.logical_date - delta)) is None:
                return False
            if (date := target_run.logical_date + delta) == run.logical_date:
                return True
            if (remaining_count := remaining_count - 1) == 0:
                return None
    return False
