"""Find the attempts that overtook an earlier instance through skips, by reconstructing past states from timestamps."""

from collections import defaultdict, deque
from datetime import datetime
from typing import NamedTuple

from policies.airflow_compat.metadata.orm import DagRunType, State
from policies.history.audit.findings import Finding
from policies.history.audit.records import Attempt, RunRecord, iterate_started

#: How many earlier runs are kept for each task. Consecutive runs that only skipped it count once.
_MAX_EARLIER_RUNS = 100
_UNFINISHED = "unfinished"


class _EarlierTask(NamedTuple):
    """One task in one earlier run, without the rest of that run."""

    id: int
    run_id: str
    logical_date: datetime
    run_start: datetime | None
    instances: list[list[Attempt]]
    #: The states of its attempts, with `skipped` for each that is not executable.
    states: set[str | None]


class OrderAudit:
    """Receives the runs of one DAG, oldest first."""

    def __init__(self) -> None:
        self._earlier: dict[str, deque[_EarlierTask]] = defaultdict(lambda: deque(maxlen=_MAX_EARLIER_RUNS))

    def check_run(self, run: RunRecord) -> list[Finding]:
        if run.logical_date is None or run.dag is None:
            return []
        task_ids = [task.task_id for task in run.dag.tasks if task.depends_on_past and task.task_id in run.attempts]
        findings = [
            Finding("out-of-order", attempt, position, message, {"earlier_run_id": run_id, "earlier_state": state})
            for task_id in task_ids
            # Airflow exempts the first run of a backfill.
            if len(self._earlier[task_id]) > 1 and run.sort_ordinal != 1
            for position, attempts in run.attempts[task_id].items()
            for attempt, start in iterate_started(attempts)
            for run_id, state in self._find_overtaken(run, task_id, attempt.scheduled_dttm or start)
            for message in [f"started while run {run_id!r} had it {state}, with only skips between"]
        ]
        if task_ids and not (run.run_type == DagRunType.MANUAL and run.dag.catchup):
            self._add_run(run, run.logical_date, task_ids)
        return findings

    def _add_run(self, run: RunRecord, logical_date: datetime, task_ids: list[str]) -> None:
        starts = (attempts[0].start_date for task in run.attempts.values() for attempts in task.values())
        run_start = min(filter(None, starts), default=None)
        for task_id in self._earlier.keys() - set(task_ids):
            del self._earlier[task_id]
        not_executable = {"removed", *([None] if run.state in State.finished_dr_states else [])}
        for task_id in task_ids:
            instances = list(run.attempts[task_id].values())
            states = {
                "skipped" if each.state in not_executable else each.state for attempts in instances for each in attempts
            }
            earlier = self._earlier[task_id]
            if "skipped" not in states:
                earlier.clear()
            if not (earlier and states == earlier[-1].states == {"skipped"}):
                earlier.append(_EarlierTask(run.id, run.run_id, logical_date, run_start, instances, states))

    def _find_overtaken(self, run: RunRecord, task_id: str, time: datetime) -> list[tuple[str, str]]:
        """Return the run id and state of the last executable instance, if it had not succeeded at `time`."""
        for skip_count, earlier in enumerate(reversed(self._earlier[task_id])):
            state = "skipped" if earlier.states == {"skipped"} else _get_task_state(earlier, time)
            if state != "skipped":
                is_before_backfill = run.from_date is not None and earlier.logical_date < run.from_date
                is_created_later = earlier.id > run.id and not (earlier.run_start and earlier.run_start <= time)
                is_overtaken = skip_count > 0 and state != "success" and not (is_before_backfill or is_created_later)
                return [(earlier.run_id, state)] if is_overtaken else []
        return []


def _get_task_state(task: _EarlierTask, time: datetime) -> str:
    """Return the least successful state of a task at `time`; `success` where Airflow has kept too little to tell."""
    known = [(attempts, _get_instance_state(attempts, time)) for attempts in task.instances]
    states = {state for _, state in known if state}
    # A mapped task that was finished and then cleared may have gained indexes since.
    if not states or not any(state in State.success_states and len(attempts) > 1 for attempts, state in known):
        states.update(state or _UNFINISHED for _, state in known)
    return next(
        (state for state in ("failed", "upstream_failed", _UNFINISHED, "success") if state in states), "skipped"
    )


def _get_instance_state(attempts: list[Attempt], time: datetime) -> str | None:
    """Return the state of one instance at `time`, or None if it had not started."""
    if attempts[-1].state == "removed":
        return "skipped"
    first = attempts[0]
    has_no_record = first.try_number > 1 or (
        first.state in State.success_states and not (first.start_date or first.end_date)
    )
    state = "success" if has_no_record else None
    for attempt in attempts:
        start = attempt.start_date or attempt.end_date
        if attempt.state is not None and start and start <= time:
            has_ended = attempt.state in State.finished and (attempt.end_date or start) <= time
            state = attempt.state if has_ended else _UNFINISHED
    return state
