import pytest
from airflow import settings
from sqlalchemy import event

from policies.airflow_compat import fallback
from policies.scheduler import history_check, wrappers
from policies.scheduler.attachment import attach_checks
from tests.support import database
from tests.support.in_process_scheduler import InProcessScheduler


@pytest.fixture(scope="package")
def metadata_database(tmp_path_factory):
    attach_checks()
    with database.use_temporary_database(tmp_path_factory.mktemp("scheduler") / "airflow.db"):
        yield


@pytest.fixture
def session(metadata_database):
    yield settings.Session()
    settings.Session.remove()
    database.reset_database()


@pytest.fixture
def fallbacks(monkeypatch):
    """The errors for which a check returned Airflow's answer. A test that expects one removes it."""
    errors = []
    monkeypatch.setattr(wrappers, "report_fallback", lambda step, dag_id, error: errors.append(error))
    monkeypatch.setattr(fallback, "_next_log_times", {})
    yield errors
    for error in errors:
        raise error


@pytest.fixture
def create_scheduler(session, fallbacks):
    history_check._search_cache.clear()
    return lambda dag: InProcessScheduler(dag, session)


@pytest.fixture
def statements(metadata_database):
    """The SQL statements that have been executed."""
    executed = []

    def record_statement(connection, cursor, statement, *_):
        executed.append(statement)

    event.listen(settings.engine, "before_cursor_execute", record_statement)
    yield executed
    event.remove(settings.engine, "before_cursor_execute", record_statement)
