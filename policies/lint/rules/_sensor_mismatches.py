"""Describe a sensor that does not find the runs of its target, and compute fixes that are verified the same way."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

import pendulum

from policies.airflow_compat.timetables import Run, create_timetable, get_data_intervals_setting
from policies.lint.rules._dates import format_date, format_duration
from policies.model.findings import Level, Problem
from policies.sensors.alignment import MAX_RUNS, Alignment, Mismatch, MismatchKind, align_schedules
from policies.sensors.dag_collection import DagCollection, DateLookup, DeclaredSchedule
from policies.sensors.matching import FailedMatch
from policies.sensors.timeline import Timeline
from policies.sensors.wait_cycles import are_mutually_dependent


def build_problem(collection: DagCollection, match: FailedMatch) -> Problem:
    dag, sensor, target, alignment = match
    message = f"`{sensor.task_id}` {'never finds a run' if match.never_matches else 'misses runs'} of `{target.id}`. "
    if alignment and alignment.mismatch and isinstance(lookup := sensor.lookup, timedelta | tuple):
        advisor = _Advisor(collection, match, lookup, alignment, alignment.mismatch)
        message, fix = message + advisor.describe_mismatch(), advisor.build_fix()
    elif target.lacks_logical_dates:
        message += "Assets or partitions determine that DAG's runs, so they have no logical date to match."
        fix = (
            f"Give a task of `{target.id}` an outlet, and schedule `{dag.id}` on that asset in place of the sensor. "
            f"`{dag.id}` then runs on each update of the asset."
        )
    else:
        message += (
            "That DAG has a delta schedule and `catchup=False`, so its logical dates count from the instant at which "
            "it is unpaused or resumes after a delay."
        )
        fix = f"Give `{target.id}` a cron schedule. Its runs then start at fixed times of day."
    caveat = ""
    if sensor.is_wrapped:
        caveat = " Its class overrides `poke` or `execute`, which may handle this."
    elif match.never_matches and sensor.task_id in dag.conditional_ids:
        caveat = " It is below a gate, which may skip it in every scheduled run."
    level = Level.WARNING if caveat else None
    return Problem(sensor.task_id, message + caveat, fix, level=level, related_dag_ids=(target.id,))


class _Advisor:
    def __init__(
        self,
        collection: DagCollection,
        match: FailedMatch,
        lookup: DateLookup,
        alignment: Alignment,
        mismatch: Mismatch,
    ) -> None:
        self._dag, self._sensor, self._target, _ = match
        self._lookup, self._alignment, self._mismatch = lookup, alignment, mismatch
        self._function_name = lookup.function_name if isinstance(lookup, DeclaredSchedule) else None
        # If the target also waits for this DAG, or is this DAG, a run that is due at the same time could deadlock.
        self._requires_earlier_run = are_mutually_dependent(collection, self._dag.id, self._target.id)

    def describe_mismatch(self) -> str:
        (kind, run, date), name, target_id = self._mismatch, self._function_name, self._target.id
        subject = f"The run with logical date {format_date(run.logical_date)}"
        if name == "latest_run_of":
            subject = f"A run that is due at {format_date(run.run_after)}"
        if date is None:
            lacks_interval = name == "runs_covering" and run.logical_date == run.data_interval_end
            failure = "has no data interval for" if lacks_interval else "gets no date from"
            return f"{subject} {failure} `{name}`, so the sensor fails."
        requested = f"the logical date {format_date(date)} of `{target_id}`"
        cause = f" The schedule passed to `{name}` is not that of `{target_id}`." if name else ""
        if kind is MismatchKind.WRONG_RUN:
            return f"{subject} should wait for {requested}, and does not.{cause}"
        timeline = self._alignment.target
        if (target_run := timeline.find_at(date)) and self._sensor.timeout:
            text = (
                f"{subject} waits for {requested}. That run is due only at {format_date(target_run.run_after)}, "
                f"{format_duration(target_run.run_after - run.run_after)} after this one, and the sensor times out "
                f"after {format_duration(self._sensor.timeout)}."
            )
            if (run.run_after == run.logical_date) != (target_run.run_after == target_run.logical_date):
                text += " One of the DAGs starts a run at its logical date, the other at the end of its data interval."
            return text
        nearest = [format_date(each.logical_date) for each in _list_adjacent_runs(timeline, date)]
        runs = f"its nearest {'runs are' if len(nearest) > 1 else 'run is'} {' and '.join(nearest)}"
        if timeline.end and date > timeline.end:
            cause = " That date is after its `end_date`."
        return f"{subject} waits for {requested}, which has no such run: {runs if nearest else 'it has none'}.{cause}"

    def build_fix(self) -> str:
        depends_on_setting = self._matches_under_other_setting()
        # A delta that is right under this setting would be wrong on a cluster that has the other.
        offers = [
            *([] if depends_on_setting else islice(self._iter_delta_offers(), 1)),
            *islice(self._iter_function_offers(), 1),
        ]
        fix = f"On `{self._sensor.task_id}`, set {' Or set '.join(offers)}"
        if not offers and self._dag is self._target:
            fix = f"On `{self._sensor.task_id}`, set `execution_date_fn` to return the date of an earlier run."
        elif not offers:
            fix = f"Make the `schedule`, `start_date` and `end_date` of `{self._dag.id}` and `{self._target.id}` agree."
        if not depends_on_setting:
            return fix
        value = not get_data_intervals_setting()
        return (
            f"The sensor is correct if `[scheduler] create_cron_data_intervals` is {value}. If the cluster sets that, "
            f"set the environment variable `AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS` to `{value}` for this "
            f"check, and change nothing. Otherwise: {fix}"
        )

    def _matches_under_other_setting(self) -> bool:
        own, target, lookup = self._dag.schedule, self._target.schedule, self._lookup
        if isinstance(lookup, DeclaredSchedule):
            lookup = lookup._replace(schedule=lookup.schedule.toggle_setting())
        elif not isinstance(lookup, timedelta):  # The samples hold the runs under this setting.
            return False
        toggled = align_schedules(
            own and own.toggle_setting(), target and target.toggle_setting(), lookup, self._sensor.timeout
        )
        return isinstance(toggled, Alignment) and toggled.mismatch is None

    def _iter_delta_offers(self) -> Iterator[str]:
        _, run, date = self._mismatch
        # Another delta would also move every run that matches now to other data.
        if self._function_name or date is None or self._alignment.first_matching_run:
            return
        timeline = self._alignment.target
        if self._requires_earlier_run and not timeline.depends_on_start:
            timeline = timeline.copy_with_bounds(None, timeline.end)  # The first run has no earlier one.
        # The run nearest to the requested date is the likeliest to be the intended one.
        candidates = sorted(_list_adjacent_runs(timeline, date), key=lambda each: abs(each.logical_date - date))
        due_limit = run.run_after - (timedelta.resolution if self._requires_earlier_run else timedelta())
        for candidate in filter(None, (*candidates, timeline.find_latest_due(due_limit))):
            delta = run.logical_date - candidate.logical_date
            is_safe = candidate.run_after <= due_limit or not self._requires_earlier_run
            if is_safe and (effect := self._verify_lookup(delta)):
                replaced = "" if isinstance(self._lookup, timedelta) else " in place of `execution_date_fn`"
                yield f"`execution_delta={_format_timedelta(delta)}`{replaced}. {effect}"

    def _iter_function_offers(self) -> Iterator[str]:
        if self._requires_earlier_run or self._target.schedule is None:
            return
        timeline = self._alignment.target
        schedule = self._target.schedule._replace(start=timeline.start if timeline.depends_on_start else None, end=None)
        for name in dict.fromkeys((self._function_name or "latest_run_of", "latest_run_of")):
            if effect := self._verify_lookup(DeclaredSchedule(name, schedule)):
                arguments = _format_arguments(timeline)
                option = f"`execution_date_fn={name}({arguments})`"
                if arguments is None:
                    option = f"`execution_date_fn` to `{name}` of the timetable of `{self._target.id}`"
                replaced = (
                    " in place of `execution_delta`" if self._lookup and isinstance(self._lookup, timedelta) else ""
                )
                imports = f"`from policies import {name}`"
                if timeline.name in option:
                    imports += f", `from {type(timeline.timetable).__module__} import {timeline.name}`"
                yield f"{option}{replaced} ({imports}). {effect}"

    def _verify_lookup(self, lookup: DateLookup) -> str | None:
        """Describe which runs the sensor then waits for, or return None unless every run finds its target."""
        fixed = align_schedules(self._dag.schedule, self._target.schedule, lookup, self._sensor.timeout)
        if not isinstance(fixed, Alignment) or fixed.mismatch:
            return None
        text = f"That run then waits for {self._describe_change(fixed, self._mismatch.run)}."
        run = self._alignment.first_matching_run
        if run and _list_requested_dates(fixed, run) != _list_requested_dates(self._alignment, run):
            text += (
                f" It also changes runs that match now: that of {format_date(run.logical_date)} then waits for "
                f"{self._describe_change(fixed, run)}."
            )
        return text

    def _describe_change(self, fixed: Alignment, run: Run) -> str:
        old_dates, new_dates = _list_requested_dates(self._alignment, run), _list_requested_dates(fixed, run)
        if not new_dates:
            return "no run, as the target starts later"
        if len(new_dates) > 1:
            return f"every run from {format_date(new_dates[0])} to the end of its data interval"
        text = format_date(new_dates[0])
        if len(old_dates) > 1:
            return f"{text} alone, in place of several runs"
        if old_dates and (shift := new_dates[0] - old_dates[0]):
            direction = "newer" if shift > timedelta() else "older"
            text += f", which is {format_duration(abs(shift))} {direction} than the date that it requests now"
        if (start := self._alignment.target.start) and new_dates[0] < start:
            text += " and precedes the target's `start_date`, so that run alone needs its sensor marked successful"
        return text


def _list_requested_dates(alignment: Alignment, run: Run) -> list[datetime]:
    return list(islice(alignment.iter_requested_dates(run), MAX_RUNS))


def _list_adjacent_runs(timeline: Timeline, date: datetime) -> list[Run]:
    return list(filter(None, (timeline.find_before(date), timeline.find_first(date))))


def _format_timedelta(delta: timedelta) -> str:
    minutes, seconds = divmod(abs(delta).seconds, 60)
    amounts = {"days": abs(delta).days, "hours": minutes // 60, "minutes": minutes % 60, "seconds": seconds}
    sign = "-" if delta < timedelta() else ""
    return f"timedelta({', '.join(f'{unit}={sign}{amount}' for unit, amount in amounts.items() if amount) or 0})"


def _format_arguments(timeline: Timeline) -> str | None:
    """Return the source code of the arguments that pass this schedule to a date function, if it can be written."""
    if not isinstance(interval := timeline.interval, timedelta | None):
        return None
    schedule: str | timedelta
    if timeline.timezone:
        schedule, zone = timeline.cron_expressions[0], f'"{timeline.timezone.name}"'
        if isinstance(timeline.timezone, pendulum.FixedTimezone):
            zone = f"pendulum.FixedTimezone({timeline.timezone.offset})" if timeline.timezone.offset else '"UTC"'
        source = ", ".join([*(f'"{expression}"' for expression in timeline.cron_expressions), f"timezone={zone}"])
    elif isinstance(timeline.delta, timedelta):
        schedule, source = timeline.delta, _format_timedelta(timeline.delta)
    elif timeline.name == "OnceTimetable":
        schedule, source = "@once", '"@once"'
    else:
        return None
    if interval or type(create_timetable(schedule)).__name__ != timeline.name:
        source = f"{timeline.name}({source}{f', interval={_format_timedelta(interval)}' if interval else ''})"
    if timeline.depends_on_start and timeline.start:
        source += f', start_date=datetime.fromisoformat("{timeline.start.isoformat()}")'
    return f"{source}, catchup=True" if timeline.depends_on_catchup else source
