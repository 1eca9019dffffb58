"""A temporary metadata database, tuned for speed, that Airflow uses in place of its own."""

import contextlib
import sqlite3
from unittest import mock

import airflow.models
from airflow import settings
from airflow.models.base import Base
from airflow.models.dagbundle import DagBundleModel
from airflow.models.pool import Pool
from airflow.models.tasklog import LogTemplate
from sqlalchemy import create_engine
from sqlalchemy.orm import scoped_session, sessionmaker
from sqlalchemy.pool import QueuePool

BUNDLE = "dags-folder"

#: An empty copy of the database, and a connection to the one in use.
_copies = []


def reset_database():
    blank, live = _copies
    blank.backup(live)


@contextlib.contextmanager
def use_temporary_database(path):
    def connect():
        connection = sqlite3.connect(path)
        connection.executescript("PRAGMA synchronous=OFF; PRAGMA journal_mode=MEMORY; PRAGMA foreign_keys=ON")
        return connection

    engine = create_engine("sqlite://", creator=connect, poolclass=QueuePool, query_cache_size=5000, future=True)
    sessions = sessionmaker(bind=engine, autoflush=False, expire_on_commit=False)
    replaced = {"engine": engine, "Session": scoped_session(sessions), "NonScopedSession": sessions}
    with mock.patch.multiple(settings, create=True, **replaced):
        airflow.models.import_all_models()
        Base.metadata.create_all(engine)
        with sessions.begin() as session:
            session.add(Pool(pool=Pool.DEFAULT_POOL_NAME, slots=128, include_deferred=False))
            session.add(LogTemplate(filename="log", elasticsearch_id="log"))
            session.add(DagBundleModel(name=BUNDLE))
        with contextlib.closing(connect()) as live, contextlib.closing(sqlite3.connect(":memory:")) as blank:
            live.backup(blank)
            _copies[:] = blank, live
            yield
    engine.dispose()
