"""Requeuing: free a `max_active_runs` slot when the runs that hold them all wait for an earlier, queued run."""

import json
from collections.abc import Set
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import bindparam, func, select

from policies.airflow_compat.metrics import increment_counter
from policies.airflow_compat.scheduling.checks import (
    Backfill,
    DagModel,
    DagRun,
    DagRunState,
    Log,
    State,
    TaskInstance,
    TaskInstanceState,
    timezone,
)
from policies.scheduler.database import fetch_rows

if TYPE_CHECKING:
    from datetime import datetime
    from uuid import UUID

    from airflow.serialization.definitions.dag import SerializedDAG
    from sqlalchemy import Executable
    from sqlalchemy.orm import Session

REQUEUE_EVENT = "skipguard_requeue"

#: The states that the scheduler gives to a task that has not run. A retry is a new row, with no `queued_dttm`.
_STATES_WITHOUT_WORK = (TaskInstanceState.SKIPPED, TaskInstanceState.UPSTREAM_FAILED, TaskInstanceState.REMOVED)


class _Slots(NamedTuple):
    """The oldest due, unfinished run among those that share a run's slots, and the state of those slots."""

    oldest_run_id: str
    oldest_state: str
    oldest_run_after: datetime
    oldest_last_scheduling_decision: datetime | None
    running_count: int
    max_active_runs: int
    is_dag_paused: bool
    is_backfill_paused: bool | None


def requeue_if_stalled(dag_run: DagRun, waiting_ids: Set[UUID], session: Session) -> None:
    """Requeue a running run with no ready task instance, if it keeps the oldest run from starting.

    `waiting_ids` are its task instances that fail only the past dependency.
    """
    slots = _read_slots(dag_run, session)
    if slots is None or slots.oldest_state != DagRunState.QUEUED or slots.is_dag_paused or slots.is_backfill_paused:
        return
    if slots.running_count < slots.max_active_runs:
        return
    rows = fetch_rows(session, _INSTANCES_WITH_STATE, dag_id=dag_run.dag_id, run_id=dag_run.run_id)
    if any(row.state not in State.finished and row.id not in waiting_ids for row in rows):
        return
    # Two runs would interleave in a DAG that forbids it, and one could load the other's staging data.
    if slots.max_active_runs == 1 and _has_started_work(dag_run.get_dag(), dag_run, session):
        return
    requeue_run(dag_run, session, owner="skipguard", reason=f"Free a slot for the earlier run {slots.oldest_run_id}.")
    increment_counter("requeues", dag_id=dag_run.dag_id)


def requeue_run(dag_run: DagRun, session: Session, *, owner: str, reason: str = "") -> None:
    """Set `dag_run` to queued, behind the oldest run that shares its slots, and write an audit log row."""
    slots = _read_slots(dag_run, session)
    with session.begin_nested():  # It flushes, so that the next run that is examined counts the free slot.
        dag_run.set_state(DagRunState.QUEUED)
        # Queued runs start by `last_scheduling_decision`, nulls first, and then by `run_after`. A reset lets this
        # run resume ahead of later ones; if it then sorted ahead of the oldest too, the two would alternate for ever.
        can_reset = (
            slots and slots.oldest_last_scheduling_decision is None and slots.oldest_run_after < dag_run.run_after
        )
        dag_run.last_scheduling_decision = None if can_reset else timezone.utcnow()
        session.add(
            Log(
                REQUEUE_EVENT,
                owner=owner,
                dag_id=dag_run.dag_id,
                run_id=dag_run.run_id,
                logical_date=dag_run.logical_date,
                extra=json.dumps({"reason": reason}),
            )
        )


def needs_manual_requeue(dag: SerializedDAG, dag_run: DagRun, session: Session) -> bool:
    """Return whether `dag_run` holds the only slot, and the scheduler will not requeue it for an earlier run."""
    slots = _read_slots(dag_run, session) if dag_run.state == DagRunState.RUNNING else None
    return slots is not None and slots.max_active_runs == 1 and _has_started_work(dag, dag_run, session)


def _has_started_work(dag: SerializedDAG, dag_run: DagRun, session: Session) -> bool:
    """Return whether a task other than a gate or an EmptyOperator has run in `dag_run`."""
    return any(
        (row.queued_dttm is not None or row.state not in _STATES_WITHOUT_WORK)
        and not (
            (task := dag.task_dict.get(row.task_id))
            and (task.inherits_from_skipmixin or task.inherits_from_empty_operator)
        )
        for row in fetch_rows(session, _INSTANCES_WITH_STATE, dag_id=dag_run.dag_id, run_id=dag_run.run_id)
    )


def _read_slots(dag_run: DagRun, session: Session) -> _Slots | None:
    backfill_id = dag_run.backfill_id or -1
    rows = fetch_rows(session, _SLOTS, dag_id=dag_run.dag_id, backfill_id=backfill_id, now=timezone.utcnow())
    return _Slots(*rows[0]) if rows else None


def _build_slots_statement() -> Executable:
    run, other = DagRun.__table__.c, DagRun.__table__.alias().c
    dag, backfill = DagModel.__table__, Backfill.__table__
    running_count = select(func.count()).where(
        other.dag_id == bindparam("dag_id"),
        other.state == DagRunState.RUNNING,
        func.coalesce(other.backfill_id, -1) == bindparam("backfill_id"),
    )
    return (
        select(
            run.run_id,
            run.state,
            run.run_after,
            run.last_scheduling_decision,
            running_count.scalar_subquery(),
            func.coalesce(backfill.c.max_active_runs, dag.c.max_active_runs),
            dag.c.is_paused,
            backfill.c.is_paused,
        )
        .join_from(DagRun.__table__, dag, dag.c.dag_id == run.dag_id)
        .outerjoin(backfill, backfill.c.id == run.backfill_id)
        .where(
            run.dag_id == bindparam("dag_id"),
            run.state.in_((DagRunState.QUEUED, DagRunState.RUNNING)),
            func.coalesce(run.backfill_id, -1) == bindparam("backfill_id"),
            run.run_after <= bindparam("now"),
        )
        .order_by(func.coalesce(run.logical_date, run.run_after), run.id)
        .limit(1)
    )


_SLOTS = _build_slots_statement()
_INSTANCES_WITH_STATE = select(
    TaskInstance.id, TaskInstance.task_id, TaskInstance.state, TaskInstance.queued_dttm
).where(
    TaskInstance.dag_id == bindparam("dag_id"),
    TaskInstance.run_id == bindparam("run_id"),
    TaskInstance.working_set.is_(True),
    TaskInstance.state.is_not(None),
)
