"""Find the runs of one timetable, at a cost that does not grow with the age of its DAG."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import dropwhile, islice, takewhile
from operator import attrgetter

from croniter import croniter

from policies.airflow_compat import timetables
from policies.airflow_compat.timetables import AnyTimetable, Run

#: Replaces the current date, so that no finding depends on the clock.
REFERENCE_DATE = datetime(2024, 1, 1, tzinfo=UTC)
#: The upper bound of a change of a time zone's UTC offset.
MAX_DST_SHIFT = timedelta(hours=3)

_MAX_LOOKBACK = timedelta(days=36525)


class Timeline:
    def __init__(self, timetable: AnyTimetable, start: datetime | None = None, end: datetime | None = None) -> None:
        """Bound `timetable` by the DAG's `start` and `end`, which are in UTC."""
        self.timetable = timetables.convert_to_core(timetables.get_time_schedule(timetable))
        self.start, self.end = start, end
        #: Empty for a custom timetable.
        self.name = timetables.get_builtin_name(self.timetable)
        self.cron_expressions = timetables.get_cron_expressions(self.timetable)
        self.timezone = timetables.get_cron_timezone(self.timetable)
        self.delta = timetables.get_delta(self.timetable)
        self.interval = timetables.get_trigger_interval(self.timetable)
        self._next_runs: dict[Run | datetime, Run | None] = {}
        self._lookback = timedelta(minutes=4)

    def copy_with_bounds(self, start: datetime | None, end: datetime | None) -> Timeline:
        """Return a timeline of the same timetable that shares this one's cache of runs."""
        other = Timeline(self.timetable, start, end)
        other._next_runs = self._next_runs
        return other

    @property
    def is_finite(self) -> bool:
        return self.name in ("OnceTimetable", "EventsTimetable")

    @cached_property
    def depends_on_start(self) -> bool:
        """Return whether the start date determines the times of the runs, and not only which of them exist."""
        if self.name:
            return self.delta is not None or self.name == "OnceTimetable"
        # A custom timetable does not declare it, so test whether other start dates converge on the same runs.
        runs = list(islice(self._iter_runs(None, self.start or REFERENCE_DATE), 8))
        if len(runs) < 8:
            return False
        starts = [runs[0].run_after + (runs[1].run_after - runs[0].run_after) * fraction for fraction in (0.3, 0.7)]
        third_runs = [run for start in starts for run in islice(self._iter_runs(None, start), 2, 3)]
        return any(run < runs[-1] and run not in runs for run in third_runs)

    @property
    def depends_on_catchup(self) -> bool:
        """Return whether `catchup=False` makes the times of the runs depend on when the DAG is unpaused.

        A delta trigger timetable then counts from that time. A delta interval timetable counts from the Unix epoch, or
        from a start date that was still in the future.
        """
        if self.name != "DeltaDataIntervalTimetable":
            return self.delta is not None
        if not isinstance(self.delta, timedelta):
            return False
        return self.start is None or self.start.timestamp() % self.delta.total_seconds() != 0

    def has_same_runs(self, other: Timeline) -> bool:
        """Return whether the two have the same definition, and so the same runs wherever both have started."""
        return self._definition == other._definition and (self.start == other.start or not self.depends_on_start)

    def iter_since(self, logical_date: datetime) -> Iterator[Run]:
        """Yield the runs of a built-in timetable from `logical_date` on."""
        runs = self._iter_runs(None, self._find_seed(logical_date))
        return dropwhile(lambda run: run.logical_date < logical_date, runs)

    def iter_between(self, start: datetime, end: datetime) -> Iterator[Run]:
        """Yield the runs with a logical date from `start` up to, but not including, `end`."""
        # A custom timetable may omit its first run after an arbitrary start date, so continue from a known run.
        previous = None if self.name else self.find_before(start)
        runs = self._iter_runs(previous, self.start or previous.logical_date) if previous else self.iter_since(start)
        return takewhile(lambda run: run.logical_date < end, runs)

    def find_first(self, logical_date: datetime) -> Run | None:
        """Return the first run at or after `logical_date`."""
        return next(self.iter_since(logical_date), None)

    def find_at(self, logical_date: datetime) -> Run | None:
        run = self.find_first(logical_date)
        return run if run and run.logical_date == logical_date else None

    def find_before(self, logical_date: datetime) -> Run | None:
        """Return the last run with an earlier logical date."""
        return self._find_last(logical_date - timedelta.resolution, attrgetter("logical_date"))

    def find_latest_due(self, time: datetime) -> Run | None:
        """Return the last run whose `run_after` is at or before `time`."""
        return self._find_last(time, attrgetter("run_after"))

    @cached_property
    def _definition(self) -> object:
        if not self.cron_expressions:
            return self.name, self.timetable.serialize()
        return self.name, list(map(croniter.expand, self.cron_expressions)), str(self.timezone), self.interval

    def _find_last(self, time: datetime, get_date: Callable[[Run], datetime]) -> Run | None:
        # Timetables only step forwards, and their first steps from an arbitrary date can differ from the scheduler's,
        # especially at a DST transition. So extend the lookback until it covers several runs.
        while True:
            seed = self._find_seed(min(time, self.end or time) - self._lookback)
            runs = list(takewhile(lambda run: get_date(run) <= time, self._iter_runs(None, seed)))
            if len(runs) > 2 or seed == self.start or self._lookback > _MAX_LOOKBACK:
                return runs[-1] if runs else None
            self._lookback *= 3

    def _find_seed(self, time: datetime) -> datetime:
        """Return a start date that gives the same runs as `start`, and is not after `time` unless `start` is."""
        if self.depends_on_start:
            if self.start is None:
                name = type(self.timetable).__name__
                raise ValueError(f"The runs of this {name} depend on its DAG's start date: pass `start_date`.")
            if isinstance(self.delta, timedelta):
                return self.start + max((time - self.start) // self.delta, 0) * self.delta
            return self.start
        if self.timezone:
            early, late = time - MAX_DST_SHIFT, time + MAX_DST_SHIFT
            if early.astimezone(self.timezone).utcoffset() != late.astimezone(self.timezone).utcoffset():
                time = early - MAX_DST_SHIFT
            # `_align_to_next` recognizes a start date as a tick by stepping forwards and back, across any DST gap.
            time -= timedelta(seconds=1)
        return max(time, self.start or time)

    def _iter_runs(self, previous: Run | None, seed: datetime) -> Iterator[Run]:
        # A trigger timetable compares `end_date` with the trigger time, which differs by `interval`.
        while (run := self._get_next_run(previous, seed)) and (
            self.end is None or (run.run_after if self.interval else run.logical_date) <= self.end
        ):
            yield (previous := run)

    def _get_next_run(self, previous: Run | None, seed: datetime) -> Run | None:
        key = previous or seed
        if key not in self._next_runs:
            # Given a previous run, a built-in timetable needs no start date, and is twice as fast without one.
            run = timetables.compute_next_run(self.timetable, previous, None if previous and self.name else seed)
            # The scheduler makes no progress either if a timetable repeats a run.
            self._next_runs[key] = None if previous and run and run.run_after <= previous.run_after else run
        return self._next_runs[key]
