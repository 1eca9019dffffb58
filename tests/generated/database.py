"""An in-memory metadata database on one shared connection, and snapshots of it as plain data."""

import contextlib
import sqlite3
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from airflow import settings
from sqlalchemy import create_engine
from sqlalchemy.pool import StaticPool

from tests.support import database


class Instance(NamedTuple):
    hour: int
    task_id: str
    #: The map index or the loop iteration, or -1.
    index: int

    def __str__(self):
        return f"{self.task_id}[{self.index}]@{self.hour}" if self.index >= 0 else f"{self.task_id}@{self.hour}"


class Attempt(NamedTuple):
    id: str
    state: str | None
    is_resuming: bool
    can_retry: bool


class Run(NamedTuple):
    id: int
    run_id: str
    state: str
    run_type: str
    has_logical_date: bool
    run_after: str
    is_backfill: bool
    is_first_of_backfill: bool


class Backfill(NamedTuple):
    id: int
    first_hour: int
    max_active_runs: int
    is_paused: bool
    is_cancelled: bool


class Snapshot(NamedTuple):
    runs: dict[int, Run]
    attempts: dict[Instance, Attempt]
    backfill: Backfill | None
    is_dag_paused: bool

    def get_states(self, hour, task_id=None):
        return {
            instance: attempt.state
            for instance, attempt in self.attempts.items()
            if instance.hour == hour and task_id in (None, instance.task_id)
        }


class _AutocommitConnection(sqlite3.Connection):
    """Each statement commits, so one session can write between two statements of another, as under READ COMMITTED."""

    def commit(self):
        pass

    def rollback(self):
        pass


@contextlib.contextmanager
def open_database():
    """Point Airflow at a new database, and yield its connection."""
    with (
        tempfile.TemporaryDirectory() as directory,
        database.use_temporary_database(path := Path(directory, "airflow.db")),
        contextlib.closing(sqlite3.connect(path)) as template,
        contextlib.closing(
            sqlite3.connect(":memory:", factory=_AutocommitConnection, isolation_level=None, cached_statements=2000)
        ) as connection,
    ):
        template.backup(connection)
        connection.execute("PRAGMA foreign_keys=ON")
        engine = create_engine("sqlite://", creator=lambda: connection, poolclass=StaticPool, query_cache_size=5000)
        settings.NonScopedSession.configure(bind=engine)
        with mock.patch.object(settings, "engine", engine):
            yield connection


def delete_runs(connection):
    for table in ("task_instance", "trigger", "backfill_dag_run", "dag_run", "backfill", "log"):
        connection.execute(f"DELETE FROM {table}")
    connection.execute("UPDATE dag SET is_paused = 0")


def read_snapshot(connection):
    runs, hours = {}, {}
    for hour, *columns in connection.execute(_RUNS):
        run = runs[hour] = Run(*columns)
        hours[run.run_id] = hour
    attempts = {
        Instance(hours[run_id], task_id, index): Attempt(*columns)
        for run_id, task_id, index, *columns in connection.execute(_ATTEMPTS)
    }
    backfill = connection.execute(_BACKFILL).fetchone()
    (is_dag_paused,) = connection.execute("SELECT max(is_paused) FROM dag").fetchone()
    return Snapshot(runs, attempts, backfill and Backfill(*backfill), is_dag_paused)


# The id of a run with no logical date ends in its hour.
_RUNS = """
    SELECT CAST(coalesce(strftime('%H', logical_date), substr(run_id, -2)) AS INTEGER), id, run_id, state, run_type,
           logical_date IS NOT NULL, run_after, backfill_id IS NOT NULL,
           id IN (SELECT dag_run_id FROM backfill_dag_run WHERE sort_ordinal = 1 AND dag_run_id IS NOT NULL)
    FROM dag_run ORDER BY 1
"""
_ATTEMPTS = """
    SELECT run_id, task_id, region_index, id, state, next_method IS NOT NULL, try_number <= max_tries
    FROM task_instance WHERE working_set ORDER BY task_id, region_index
"""
_BACKFILL = """
    SELECT id, CAST(strftime('%H', from_date) AS INTEGER), max_active_runs, is_paused, completed_at IS NOT NULL
    FROM backfill
"""
