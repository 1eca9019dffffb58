"""Open the metadata database from a command: check it first, and create nothing. Importing this imports no Airflow."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from policies.history.results import HistoryError

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

_LOG_DIRECTORY_VARIABLE = "AIRFLOW__LOGGING__BASE_LOG_FOLDER"
_ADVICE = "Run this where `airflow dags list` works, with the same AIRFLOW_HOME and environment."


@contextlib.contextmanager
def open_session(advice: str = "") -> Iterator[Session]:
    """Yield a session. Meanwhile `sys.stdout`, to which Airflow logs, is `sys.stderr`.

    `advice` is appended to the error for a missing database.
    """
    from sqlalchemy.exc import DBAPIError

    with contextlib.redirect_stdout(sys.stderr), tempfile.TemporaryDirectory() as log_directory:
        try:
            # Importing Airflow creates its log directory, which would then belong to whoever ran this command.
            with _override_log_directory(log_directory):
                from policies.airflow_compat.metadata import xcoms  # noqa: F401  It loads the site's XCom backend.
                from policies.airflow_compat.metadata.connection import create_session
            session = create_session()
        except Exception as error:  # Airflow runs the site's settings and plugins.
            raise HistoryError(f"Airflow does not start here: {type(error).__name__}: {error}") from error
        url = session.get_bind().engine.url
        name = url.render_as_string(hide_password=True).partition("?")[0]
        path = Path(url.database or "")
        # Connecting would turn a missing or empty file into a database.
        if url.get_backend_name() == "sqlite" and not (path.is_file() and path.stat().st_size):
            raise HistoryError(f"There is no Airflow database at {url.database}. {_ADVICE}{advice}")
        try:
            with session:
                _validate_schema(session, name)
                yield session
        except DBAPIError as error:
            raise HistoryError(
                f"Cannot use the Airflow database {name}: {' '.join(str(error.orig).split())}"
            ) from error


@contextlib.contextmanager
def _override_log_directory(directory: str) -> Iterator[None]:
    configured = os.environ.get(_LOG_DIRECTORY_VARIABLE)
    os.environ[_LOG_DIRECTORY_VARIABLE] = directory
    try:
        yield
    finally:
        del os.environ[_LOG_DIRECTORY_VARIABLE]
        if configured is not None:
            os.environ[_LOG_DIRECTORY_VARIABLE] = configured


def _validate_schema(session: Session, name: str) -> None:
    from sqlalchemy import inspect

    from policies.airflow_compat.metadata.orm import DagModel, DagRun, Log, SerializedDagModel, TaskInstance

    inspector = inspect(session.connection())
    for model in (DagRun, DagModel, SerializedDagModel, Log, TaskInstance):
        table_name = model.__tablename__
        columns = inspector.get_columns(table_name) if inspector.has_table(table_name) else []
        if not {column["name"] for column in columns}.issuperset(column.name for column in model.__table__.columns):
            raise HistoryError(
                f"The database {name} has not been migrated to the installed Airflow: its table {table_name!r} is "
                f"{'different' if columns else 'missing'}. {_ADVICE} A new database needs `airflow db migrate`."
            )
