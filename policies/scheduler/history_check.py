"""The history check: make a `depends_on_past` task wait for its last instance that was not skipped.

Airflow's PrevDagrunDep reads one previous run, and accepts `skipped`.
"""

from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import and_, bindparam, select

from policies.airflow_compat.scheduling.checks import (
    Backfill,
    BackfillDagRun,
    DagRunState,
    DagRunTriggeredByType,
    DepContext,
    State,
    TaskInstanceState,
)
from policies.model.decisions import format_instance_label
from policies.scheduler import earlier_runs
from policies.scheduler.dag_profile import get_awaited_ids, get_dag, get_dag_profile
from policies.scheduler.database import fetch_rows
from policies.scheduler.earlier_runs import EarlierRun
from policies.scheduler.expiring_cache import ExpiringCache
from policies.scheduler.run_cache import RunCache

if TYPE_CHECKING:
    from datetime import datetime

    from airflow.models.dagrun import DagRun
    from airflow.serialization.definitions.mappedoperator import Operator
    from sqlalchemy.orm import Session


class Blocker(NamedTuple):
    """The task instance of an earlier run that a `depends_on_past` task waits for."""

    run_id: str
    run_state: str
    logical_date: datetime | None
    task_id: str
    #: -1 if the task is not mapped.
    map_index: int
    #: The map index, or the iteration of an unmapped task in a loop.
    region_index: int
    state: str | None
    #: The parameter of the waiting task that causes the wait: `depends_on_past` or `wait_for_downstream`.
    parameter: str

    @property
    def reason(self) -> str:
        label = format_instance_label(self.task_id, self.map_index)
        state = "has not started" if self.state is None else f"is `{self.state}`"
        if self.state in State.failed_states:
            action = "Clear it or mark it successful."
        elif self.run_state == DagRunState.QUEUED:
            action = "That run is queued. Wait for it, or mark the task successful."
        else:
            action = "Wait for it, or mark it successful."
        return f"{self.parameter}: `{label}` {state} in run `{self.run_id}`. {action}"


class PastVerdict(NamedTuple):
    blocker: Blocker | None = None
    #: True if Airflow's PrevDagrunDep would wait for an instance that can never run, such as a `removed` one.
    overrides_airflow: bool = False


class _BackfillPosition(NamedTuple):
    from_date: datetime | None = None
    sort_ordinal: int | None = None


_BACKFILL_POSITION = (
    select(Backfill.from_date, BackfillDagRun.sort_ordinal)
    .outerjoin(
        BackfillDagRun,
        and_(BackfillDagRun.backfill_id == Backfill.id, BackfillDagRun.dag_run_id == bindparam("dag_run_id")),
    )
    .where(Backfill.id == bindparam("backfill_id"))
)


#: The blocking run that a search found, by the waiting run's primary key and task id. No entry lets a task start.
_search_cache = ExpiringCache[tuple[int, str], str]()


def find_blocker(task: Operator, dag_run: DagRun, session: Session) -> Blocker | None:
    """Return what the `depends_on_past` task waits for in `dag_run`, uncached and whatever `runtime` says."""
    return check_history(task, RunCache(dag_run, DepContext(), session)).blocker


def check_history(task: Operator, cache: RunCache) -> PastVerdict:
    """Check the previous run, which is read once for all tasks, and search further if `task` was skipped there."""
    dag_run, dag = cache.dag_run, get_dag(task)
    profile = get_dag_profile(dag)
    # `dag.test()` must never wait longer than on stock Airflow.
    if dag_run.triggered_by == DagRunTriggeredByType.TEST:
        return PastVerdict()
    if dag_run.logical_date is None and not profile.is_asset_scheduled:
        return PastVerdict()
    backfill = cache.get_value("backfill", lambda: _read_backfill_position(dag_run, cache.session))
    if backfill.sort_ordinal == 1:
        return PastVerdict()
    previous = cache.get_value(
        "previous_run",
        lambda: earlier_runs.read_previous_run(dag_run, profile.history_ids, cache.session, catchup=dag.catchup),
    )
    if previous is None:
        return PastVerdict()
    if dag.catchup and task.start_date and previous.logical_date and previous.logical_date < task.start_date:
        return PastVerdict()
    if blocker := _find_blocker_in_run(task, previous):
        return PastVerdict(blocker)
    if not _has_executable_instance(task, previous):
        not_before = max(filter(None, (task.start_date, backfill.from_date)), default=None)
        blocker = _search_blocker(task, cache, not_before)
    # With no instance at all in the previous run, `ignore_first_depends_on_past` decides, as on stock Airflow.
    overrides_airflow = task.task_id in previous.task_states and any(
        state not in State.success_states
        for task_id in get_awaited_ids(task)
        for state in previous.task_states.get(task_id, ())
    )
    return PastVerdict(blocker, overrides_airflow)


def _search_blocker(task: Operator, cache: RunCache, not_before: datetime | None) -> Blocker | None:
    dag_run, dag, session = cache.dag_run, get_dag(task), cache.session
    # Only the scheduler caches. The API and the commands always search.
    blocking_run_ids = _search_cache.get_items() if cache.dep_context.flag_upstream_failed else {}
    if run_id := blocking_run_ids.pop((dag_run.id, task.task_id), None):
        history_ids = get_dag_profile(dag).history_ids
        run = cache.get_value(
            ("run", run_id), lambda: earlier_runs.read_run_by_id(dag.dag_id, run_id, history_ids, session)
        )
        if run and _has_executable_instance(task, run) and (blocker := _find_blocker_in_run(task, run)):
            blocking_run_ids[dag_run.id, task.task_id] = run_id
            return blocker
    run = earlier_runs.search_last_executable_run(
        dag_run, get_awaited_ids(task), session, catchup=dag.catchup, not_before=not_before
    )
    if run and (blocker := _find_blocker_in_run(task, run)):
        blocking_run_ids[dag_run.id, task.task_id] = run.run_id
        return blocker
    return None


def _has_executable_instance(task: Operator, run: EarlierRun) -> bool:
    return any(map(run.is_executable, run.task_states.get(task.task_id, ())))


def _find_blocker_in_run(task: Operator, run: EarlierRun) -> Blocker | None:
    if task.task_id not in run.task_states:
        return None
    for task_id in get_awaited_ids(task):
        states = run.task_states.get(task_id, {})
        if blocking := [state for state in states if state != TaskInstanceState.SUCCESS and run.is_executable(state)]:
            # A failure needs an action, so it is reported ahead of an instance that may still succeed.
            state = min(blocking, key=lambda state: (state not in State.failed_states, states[state]))
            region_index = states[state]
            map_index = region_index if get_dag(task).task_dict[task_id].get_needs_expansion() else -1
            parameter = "depends_on_past" if task_id == task.task_id else "wait_for_downstream"
            return Blocker(run.run_id, run.state, run.logical_date, task_id, map_index, region_index, state, parameter)
    return None


def _read_backfill_position(dag_run: DagRun, session: Session) -> _BackfillPosition:
    if dag_run.backfill_id is None:
        return _BackfillPosition()
    rows = fetch_rows(session, _BACKFILL_POSITION, backfill_id=dag_run.backfill_id, dag_run_id=dag_run.id)
    return _BackfillPosition(*rows[0]) if rows else _BackfillPosition()
