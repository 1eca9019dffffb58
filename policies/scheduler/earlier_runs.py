"""Read an earlier run together with its task states.

Each read is one statement: a skip that is committed between two statements would hide an older failure.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import and_, bindparam, exists, func, or_, select

from policies.airflow_compat.scheduling.checks import DagRun, DagRunType, State, TaskInstance, TaskInstanceState
from policies.scheduler.database import fetch_rows

if TYPE_CHECKING:
    from datetime import datetime

    from sqlalchemy import ColumnElement, Executable
    from sqlalchemy.orm import Session

_RUN = DagRun.__table__
_TI = TaskInstance.__table__
_NOT_EXECUTABLE_STATES = (TaskInstanceState.SKIPPED, TaskInstanceState.REMOVED)


class EarlierRun(NamedTuple):
    run_id: str
    state: str
    logical_date: datetime | None
    #: For each task that has an instance: its states, each with the lowest region index in that state.
    task_states: Mapping[str, Mapping[str | None, int]]

    def is_executable(self, state: str | None) -> bool:
        """Return whether an instance in `state` has run or can still run. `_build_executable_filter` is the SQL."""
        # A cancelled backfill leaves instances with no state in a finished run.
        return self.state not in State.finished_dr_states if state is None else state not in _NOT_EXECUTABLE_STATES


def read_previous_run(
    dag_run: DagRun, task_ids: Sequence[str], session: Session, *, catchup: bool
) -> EarlierRun | None:
    """Return the run directly before `dag_run`, with the states of `task_ids`."""
    statement = _build_search_statement(dag_run.logical_date is not None, catchup, is_search=False, is_bounded=False)
    return _read_run(session, statement, task_ids, **_get_order_parameters(dag_run))


def search_last_executable_run(
    dag_run: DagRun, task_ids: Sequence[str], session: Session, *, catchup: bool, not_before: datetime | None
) -> EarlierRun | None:
    """Return the latest run before `dag_run` in which `task_ids[0]` has an executable instance."""
    statement = _build_search_statement(
        dag_run.logical_date is not None, catchup, is_search=True, is_bounded=not_before is not None
    )
    parameters = _get_order_parameters(dag_run)
    return _read_run(session, statement, task_ids, task_id=task_ids[0], not_before=not_before, **parameters)


def read_run_by_id(dag_id: str, run_id: str, task_ids: Sequence[str], session: Session) -> EarlierRun | None:
    return _read_run(session, _RUN_BY_ID, task_ids, dag_id=dag_id, run_id=run_id)


def _get_order_parameters(dag_run: DagRun) -> dict[str, object]:
    return {"dag_id": dag_run.dag_id, "before": dag_run.logical_date or dag_run.run_after, "before_id": dag_run.id or 0}


def _read_run(
    session: Session, statement: Executable, task_ids: Sequence[str], **parameters: object
) -> EarlierRun | None:
    if not (rows := fetch_rows(session, statement, task_ids=task_ids, **parameters)):
        return None
    task_states: dict[str, dict[str | None, int]] = {}
    for *_, task_id, state, region_index in rows:
        task_states.setdefault(task_id, {})[state] = region_index
    run_id, run_state, logical_date, *_ = rows[0]
    return EarlierRun(run_id, run_state, logical_date, task_states)


@functools.cache
def _build_search_statement(has_logical_date: bool, catchup: bool, *, is_search: bool, is_bounded: bool) -> Executable:
    run = _RUN.c
    date = run.logical_date if has_logical_date else run.run_after
    filters: list[ColumnElement[bool]] = []
    if has_logical_date:
        filters.append(date < bindparam("before"))
    else:
        is_earlier = or_(date < bindparam("before"), run.id < bindparam("before_id"))
        filters += [run.logical_date.is_(None), date <= bindparam("before"), is_earlier]
    if catchup:
        filters.append(run.run_type != DagRunType.MANUAL)
    if is_bounded:
        filters.append(date >= bindparam("not_before"))
    if is_search:
        filters.append(_build_executable_filter())
    return _build_states_statement(filters, [date.desc()] if has_logical_date else [date.desc(), run.id.desc()])


def _build_executable_filter() -> ColumnElement[bool]:
    ti = _TI.alias().c
    return exists().where(
        ti.dag_id == _RUN.c.dag_id,
        ti.run_id == _RUN.c.run_id,
        ti.task_id == bindparam("task_id"),
        ti.working_set.is_(True),
        or_(
            ti.state.not_in(_NOT_EXECUTABLE_STATES),
            and_(ti.state.is_(None), _RUN.c.state.not_in(sorted(State.finished_dr_states))),
        ),
    )


def _build_states_statement(
    filters: Sequence[ColumnElement[bool]], order: Sequence[ColumnElement[object]] = ()
) -> Executable:
    run = (
        select(_RUN.c.run_id, _RUN.c.state, _RUN.c.logical_date)
        .where(_RUN.c.dag_id == bindparam("dag_id"), *filters)
        .order_by(*order)
        .limit(1)
        .subquery()
    )
    ti = _TI.c
    is_in_run = and_(
        ti.dag_id == bindparam("dag_id"),
        ti.run_id == run.c.run_id,
        ti.task_id.in_(bindparam("task_ids", expanding=True)),
        ti.working_set.is_(True),
    )
    columns = (*run.c, ti.task_id, ti.state)
    return select(*columns, func.min(ti.region_index)).select_from(run.outerjoin(_TI, is_in_run)).group_by(*columns)


_RUN_BY_ID = _build_states_statement([_RUN.c.run_id == bindparam("run_id")])
