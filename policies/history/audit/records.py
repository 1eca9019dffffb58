"""Stream the runs of a DAG with every attempt, as plain tuples: an audit reads too many rows for the ORM."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple
from uuid import UUID

from sqlalchemy import ColumnElement, and_, bindparam, func, select, true

from policies.airflow_compat.metadata import xcoms
from policies.airflow_compat.metadata.orm import (
    Backfill,
    BackfillDagRun,
    DagRun,
    SerializedDAG,
    TaskCoordinateResolver,
    TaskInstance,
    enclosing_loop,
)
from policies.history.decisions import DECISION_KEYS
from policies.history.results import NotFoundError
from policies.history.runs import BATCH_SIZE, Database

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

#: After the first batch, which shows the size of a run, a batch has about this many attempts.
_BATCH_ATTEMPTS = 20_000
_FIRST_BATCH_RUNS = 8
_CACHED_DAG_VERSIONS = 8
_NOT_STARTED_STATES = frozenset({None, "scheduled", "queued", "removed", "skipped", "upstream_failed"})
_RUN, _TI = DagRun.__table__.c, TaskInstance.__table__.c


class Attempt(NamedTuple):
    """One row of `task_instance`. The fields are its columns."""

    id: UUID
    dag_id: str
    run_id: str
    task_id: str
    region_id: UUID
    region_index: int
    dag_version_id: UUID | None
    working_set: bool | None
    try_number: int
    state: str | None
    scheduled_dttm: datetime | None
    start_date: datetime | None
    end_date: datetime | None
    hostname: str | None
    updated_at: datetime | None


_ATTEMPTS = select(*(_TI[name] for name in Attempt._fields)).where(
    _TI.dag_id == bindparam("dag_id"), _TI.run_id.in_(bindparam("run_ids", expanding=True))
)


class Position(NamedTuple):
    """Tells apart the instances of one task in one run."""

    map_index: int
    iteration: int | None


@dataclass
class RunRecord:
    id: int
    dag_id: str
    run_id: str
    logical_date: datetime | None
    state: str
    run_type: str
    #: Of the run's backfill: its start, and the run's position in it.
    from_date: datetime | None
    sort_ordinal: int | None
    #: The version that the run was created from. None if the database has no version of the DAG.
    dag: SerializedDAG | None
    #: By task id and position, oldest first. The last is the current task instance.
    attempts: dict[str, dict[Position, list[Attempt]]] = field(default_factory=dict)
    #: By attempt id and key, for this and other runs.
    decision_values: Mapping[UUID, Mapping[str, object]] = field(default_factory=dict)


def iterate_started(attempts: Sequence[Attempt]) -> Iterator[tuple[Attempt, datetime]]:
    """Yield the attempts that started on a worker, each with its start time."""
    previous_start = None
    for attempt in attempts:
        # A row that was cleared before Airflow 3.4 keeps the host and the times of its last try.
        is_new = attempt.start_date != previous_start
        if is_new and attempt.hostname and attempt.start_date and attempt.state not in _NOT_STARTED_STATES:
            yield attempt, attempt.start_date
        previous_start = attempt.start_date


def build_since_filter(since: datetime | None) -> ColumnElement[bool]:
    return true() if since is None else func.coalesce(_RUN.logical_date, _RUN.queued_at) >= since


def stream_runs(database: Database, dag_id: str, since: datetime | None) -> Iterator[RunRecord]:
    """Yield the runs by logical date, and then those that have none."""
    session = database.session

    @functools.lru_cache(_CACHED_DAG_VERSIONS)
    def load_dag(version_id: UUID | None) -> SerializedDAG | None:
        with suppress(NotFoundError):
            if version_id in (None, database.get_latest_version_id(dag_id)):
                return database.load_latest_dag(dag_id)
            # A `Database` keeps every version that it loads, and a DAG can have thousands.
            return Database(session).load_dag_version(dag_id, version_id)
        return load_dag(None) if version_id else None

    columns = (_RUN.id, _RUN.dag_id, _RUN.run_id, _RUN.logical_date, _RUN.state, _RUN.run_type)
    is_backfill_run = and_(BackfillDagRun.backfill_id == _RUN.backfill_id, BackfillDagRun.dag_run_id == _RUN.id)
    query = (
        select(*columns, Backfill.from_date, BackfillDagRun.sort_ordinal, _RUN.created_dag_version_id)
        .select_from(DagRun.__table__)
        .outerjoin(Backfill, Backfill.id == _RUN.backfill_id)
        .outerjoin(BackfillDagRun, is_backfill_run)
        .where(_RUN.dag_id == dag_id, build_since_filter(since))
    )
    for key, subset in ((_RUN.logical_date, _RUN.logical_date.is_not(None)), (_RUN.id, _RUN.logical_date.is_(None))):
        is_unread: ColumnElement[bool] = true()
        batch_size = _FIRST_BATCH_RUNS
        while (
            rows := session.connection().execute(query.where(subset, is_unread).order_by(key).limit(batch_size)).all()
        ):
            runs = {row.run_id: RunRecord(*row[:-1], dag=load_dag(row[-1])) for row in rows}
            attempt_count = _add_attempts(session, dag_id, runs)
            is_last_batch = len(rows) < batch_size
            batch_size = max(1, min(_BATCH_ATTEMPTS * len(runs) // (attempt_count + 1), BATCH_SIZE))
            is_unread = key > getattr(rows[-1], key.name)
            yield from runs.values()
            if is_last_batch:
                break


def _add_attempts(session: Session, dag_id: str, runs: Mapping[str, RunRecord]) -> int:
    rows = session.connection().execute(_ATTEMPTS, {"dag_id": dag_id, "run_ids": list(runs)})
    attempts = sorted(map(Attempt._make, rows.all()), key=lambda each: (bool(each.working_set), each.try_number or 0))
    resolver = TaskCoordinateResolver.for_dag(None, session)
    for attempt in attempts:
        run = runs[attempt.run_id]
        position = _get_position(run, attempt, resolver)
        run.attempts.setdefault(attempt.task_id, {}).setdefault(position, []).append(attempt)
    values = xcoms.read_stored_values(session, dag_id, runs, DECISION_KEYS)
    for run in runs.values():
        run.decision_values = values
        # The placeholder of a mapped task, and a loop iteration that a clear replaced, have no current instance.
        for task_id, by_position in run.attempts.items():
            run.attempts[task_id] = {position: each for position, each in by_position.items() if each[-1].working_set}
    return len(attempts)


def _get_position(run: RunRecord, attempt: Attempt, resolver: TaskCoordinateResolver) -> Position:
    task = run.dag.task_dict.get(attempt.task_id) if run.dag and attempt.region_index >= 0 else None
    if task is None or enclosing_loop(task) is None:
        return Position(attempt.region_index, None)
    resolver.adopt_dag(run.dag)
    loop = resolver.get_loop_iteration(attempt)  # type: ignore[arg-type]
    return Position(attempt.region_index if task.get_needs_expansion() else -1, loop[1] if loop else None)
