import pytest
from airflow import settings

from policies.scheduler import history_check
from policies.scheduler.attachment import attach_checks
from tests.history.harness import Site
from tests.support import database


@pytest.fixture(scope="package")
def database_path(tmp_path_factory):
    attach_checks()
    path = tmp_path_factory.mktemp("history") / "airflow.db"
    with database.use_temporary_database(path):
        settings.engine.url = settings.engine.url.set(database=str(path))
        yield path


@pytest.fixture
def site(database_path, capsys):
    history_check._search_cache.clear()
    yield Site(database_path, settings.Session(), capsys)
    settings.Session.remove()
    database.reset_database()
