"""Select in SQL the active runs that can contain a blocking wait, so that few stored DAGs are deserialized.

Each condition is necessary, not sufficient. The scheduler's checks then decide.
"""

import functools
from itertools import batched
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import (
    ColumnElement,
    FromClause,
    ScalarSelect,
    Select,
    Text,
    and_,
    bindparam,
    case,
    cast,
    exists,
    func,
    or_,
    select,
    true,
)

from policies.airflow_compat.metadata.orm import (
    DagRun,
    DagRunState,
    DagRunType,
    RenderedTaskInstanceFields,
    SerializedDagModel,
    TaskInstance,
    TaskInstanceState,
)
from policies.history.runs import BATCH_SIZE, Database, select_latest_version_id
from policies.history.waits.sensor_targets import SENSOR_CLASS_NAME, SENSOR_FIELD, SENSOR_STATES

# Core tables, because the ORM's filter on `working_set` does not reach into `EXISTS`.
_RUN = DagRun.__table__
_TI = TaskInstance.__table__
_STORED_DAG = SerializedDagModel.__table__
_ACCEPTED_STATES = (TaskInstanceState.SUCCESS, TaskInstanceState.SKIPPED)
_BLOCKING_STATES = [state for state in TaskInstanceState if state not in (*_ACCEPTED_STATES, TaskInstanceState.REMOVED)]
_MAX_CACHED_OPTIONS = 50_000

#: Whether a stored DAG has an option, by its id, its hash and the option. An API server asks again on every request.
_option_cache: dict[tuple[UUID, str, str], bool] = {}


class _RunningRun(NamedTuple):
    id: int
    dag_id: str
    stored_dag_id: UUID
    dag_hash: str


class Candidates(NamedTuple):
    #: The ids of the running runs that can wait for their past, or can contain a waiting sensor.
    run_ids: set[int]
    #: The DAGs of those runs, and the DAGs that have both a queued and a running run.
    dag_ids: set[str]


def select_candidates(database: Database, dag_id: str | None) -> Candidates:
    if database.session.get_bind().dialect.name == "postgresql":
        # The planner overestimates these subqueries, and would then spend seconds on compiling them.
        database.session.execute(select(func.set_config("jit", "off", true())))
    is_running = and_(_RUN.c.state == DagRunState.RUNNING, true() if dag_id is None else _RUN.c.dag_id == dag_id)
    past_runs = _select_past_runs(database, is_running)
    sensor_runs = _select_sensor_runs(database, is_running)
    queued = _RUN.alias()
    has_queued_run = exists().where(queued.c.dag_id == _RUN.c.dag_id, queued.c.state == DagRunState.QUEUED)
    slot_dag_ids = database.session.scalars(select(_RUN.c.dag_id).where(is_running, has_queued_run).distinct())
    dag_ids = {*past_runs.values(), *sensor_runs.values(), *slot_dag_ids}
    return Candidates({*past_runs, *sensor_runs}, set(filter(database.is_readable, dag_ids)))


def _select_sensor_runs(database: Database, is_running: ColumnElement[bool]) -> dict[int, str]:
    # A subclass can have any name, but it renders the same template fields.
    rendered = RenderedTaskInstanceFields.__table__.c
    has_field = cast(rendered.rendered_fields, Text).contains(f'"{SENSOR_FIELD}"')
    is_subclass = _has_row(select(rendered.id).where(rendered.task_instance_id == _TI.c.id, has_field))
    is_sensor = or_(_TI.c.operator.contains(SENSOR_CLASS_NAME), is_subclass)
    query = (
        select(_RUN.c.id, _RUN.c.dag_id)
        .join(_TI, and_(_TI.c.dag_id == _RUN.c.dag_id, _TI.c.run_id == _RUN.c.run_id))
        .where(is_running, _TI.c.working_set.is_(True), _TI.c.state.in_(SENSOR_STATES), is_sensor)
    )
    return dict(database.session.execute(query.distinct()).all())


def _select_past_runs(database: Database, is_running: ColumnElement[bool]) -> dict[int, str]:
    is_pinned = and_(_RUN.c.bundle_version.is_not(None), _RUN.c.created_dag_version_id.is_not(None))
    version_id = case((is_pinned, _RUN.c.created_dag_version_id), else_=select_latest_version_id(_RUN.c.dag_id))
    query = select(_RUN.c.id, _RUN.c.dag_id, _STORED_DAG.c.id, _STORED_DAG.c.dag_hash).select_from(_RUN)
    rows = database.session.execute(
        query.join(_STORED_DAG, _STORED_DAG.c.dag_version_id == version_id).where(is_running)
    )
    runs = [_RunningRun(*row) for row in rows if database.is_readable(row.dag_id)]
    runs = _filter_by_option(database, runs, "depends_on_past")
    downstream_ids = {run.id for run in _filter_by_option(database, runs, "wait_for_downstream")}
    dag_ids = {run.id: run.dag_id for run in runs}
    return {
        run_id: dag_ids[run_id]
        for waits_for_downstream, run_ids in ((False, dag_ids.keys() - downstream_ids), (True, downstream_ids))
        for batch in batched(sorted(run_ids), BATCH_SIZE, strict=False)
        for run_id in database.session.scalars(_build_past_statement(waits_for_downstream), {"run_ids": batch})
    }


@functools.cache
def _build_past_statement(waits_for_downstream: bool) -> Select[int]:
    """Select those of the runs `run_ids` that can wait for their past."""
    previous = _RUN.alias()
    # Which of the two is the previous run depends on `catchup`, which only the stored DAG has.
    previous_ids = [_select_previous_run_id(is_manual_ignored=value) for value in (False, True)]
    return (
        select(_RUN.c.id)
        .select_from(_RUN.outerjoin(previous, previous.c.id.in_(previous_ids)))
        .where(_RUN.c.id.in_(bindparam("run_ids", expanding=True)), _build_past_filter(previous, waits_for_downstream))
    )


def _select_previous_run_id(*, is_manual_ignored: bool) -> ScalarSelect[int]:
    other = _RUN.alias()
    query = select(other.c.id).where(other.c.dag_id == _RUN.c.dag_id, other.c.logical_date < _RUN.c.logical_date)
    if is_manual_ignored:
        query = query.where(other.c.run_type != DagRunType.MANUAL)
    return query.order_by(other.c.logical_date.desc()).limit(1).correlate(_RUN).scalar_subquery()


def _build_past_filter(previous: FromClause, waits_for_downstream: bool) -> ColumnElement[bool]:
    own_ti, previous_ti = _TI.alias(), _TI.alias()
    is_unaccepted = or_(previous_ti.c.state.is_(None), previous_ti.c.state.not_in(_ACCEPTED_STATES))
    # A condition that matches no index keeps PostgreSQL from choosing one that spans the DAG's whole history.
    has_no_state = func.coalesce(own_ti.c.state, "") == ""
    is_new_task = own_ti.c.task_id.not_in(_select_task_ids(previous_ti, previous).where(~is_unaccepted))
    has_skip = _has_instance(previous_ti, previous, previous_ti.c.state == TaskInstanceState.SKIPPED)
    has_earlier_blocker = _has_earlier_blocker(waits_for_downstream)
    # CASE fixes the order of evaluation.
    return case(
        (_RUN.c.logical_date.is_(None), has_earlier_blocker),
        (previous.c.id.is_(None), False),
        (_has_instance(previous_ti, previous, is_unaccepted), True),
        (_has_instance(own_ti, _RUN, has_no_state, is_new_task), True),
        (has_skip, has_earlier_blocker),
        else_=False,
    )


def _has_earlier_blocker(waits_for_downstream: bool) -> ColumnElement[bool]:
    earlier_ti, earlier, later_ti, later = _TI.alias(), _RUN.alias(), _TI.alias(), _RUN.alias()
    earlier_run = select(earlier.c.id).where(
        earlier.c.dag_id == earlier_ti.c.dag_id,
        earlier.c.run_id == earlier_ti.c.run_id,
        or_(earlier.c.logical_date < _RUN.c.logical_date, _RUN.c.logical_date.is_(None)),
    )
    if not waits_for_downstream:
        # A success of the same task in between ends the search, so that old, overtaken failures cost nothing.
        is_between = or_(
            and_(earlier.c.logical_date < later.c.logical_date, later.c.logical_date < _RUN.c.logical_date),
            and_(
                *(run.c.logical_date.is_(None) for run in (earlier, later, _RUN)),
                earlier.c.run_after < later.c.run_after,
                later.c.run_after < _RUN.c.run_after,
            ),
        )
        is_success = (later_ti.c.task_id == earlier_ti.c.task_id, later_ti.c.state == TaskInstanceState.SUCCESS)
        later_success = select(later.c.id).where(
            later.c.dag_id == _RUN.c.dag_id,
            later.c.run_type != DagRunType.MANUAL,
            is_between,
            _has_instance(later_ti, later, *is_success),
        )
        earlier_run = earlier_run.where(~_has_row(later_success.correlate_except(later)))
    query = select(earlier_ti.c.task_id).where(
        earlier_ti.c.dag_id == _RUN.c.dag_id,
        earlier_ti.c.run_id != _RUN.c.run_id,
        earlier_ti.c.working_set.is_(True),
        or_(earlier_ti.c.state.in_(_BLOCKING_STATES), earlier_ti.c.state.is_(None)),
        # As a join, this would hash every run of the DAG.
        _has_row(earlier_run.correlate_except(earlier)),
    )
    return _has_row(query.correlate_except(earlier_ti))


def _select_task_ids(ti: FromClause, run: FromClause) -> Select[str]:
    is_in_run = (ti.c.dag_id == run.c.dag_id, ti.c.run_id == run.c.run_id, ti.c.working_set.is_(True))
    return select(ti.c.task_id).where(*is_in_run).correlate_except(ti)


def _has_instance(ti: FromClause, run: FromClause, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return _has_row(_select_task_ids(ti, run).where(*conditions))


def _has_row[T](query: Select[T]) -> ColumnElement[bool]:
    # PostgreSQL can answer a correlated EXISTS by hashing the whole table. LIMIT in a scalar subquery prevents that.
    return query.limit(1).scalar_subquery().is_not(None)


def _filter_by_option(database: Database, runs: list[_RunningRun], option: str) -> list[_RunningRun]:
    """Return the runs whose stored DAG sets `option` to true anywhere, or is compressed."""
    if len(_option_cache) > _MAX_CACHED_OPTIONS:
        _option_cache.clear()
    results = {run.stored_dag_id: _option_cache.get((run.stored_dag_id, run.dag_hash, option)) for run in runs}
    text = cast(_STORED_DAG.c.data, Text)
    has_option = or_(_STORED_DAG.c.data_compressed.is_not(None), text.regexp_match(f'"{option}": ?true'))
    query = select(_STORED_DAG.c.id, _STORED_DAG.c.dag_hash, case((has_option, 1), else_=0))
    for batch in batched([key for key, result in results.items() if result is None], BATCH_SIZE, strict=False):
        for stored_dag_id, dag_hash, result in database.session.execute(query.where(_STORED_DAG.c.id.in_(batch))):
            results[stored_dag_id] = _option_cache[stored_dag_id, dag_hash, option] = bool(result)
    return [run for run in runs if results[run.stored_dag_id]]
