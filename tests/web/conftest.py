import contextlib
import sqlite3
from pathlib import Path

import pytest

from tests.support.api_server import ApiServer

ROLES = {"admin": "admin", "editor": "user", "viewer": "viewer", "only_report": "user"}


class SeededApiServer(ApiServer):
    """An API server on the SQLite database of `seed_database.py`."""

    def __init__(self, home):
        self.overrides_file = home / "overrides.yaml"
        self.overrides_file.write_text("version: 1\noverrides:\n  - dag: branching\n    lint: warn\n")
        super().__init__(
            home,
            f"sqlite:///{home}/airflow.db?timeout=60",
            ROLES,
            CORE__DAGS_ARE_PAUSED_AT_CREATION=False,
            SCHEDULER__ALLOWED_RUN_ID_PATTERN=".*",
            SKIPGUARD__OVERRIDES_FILE=self.overrides_file,
        )
        self.run_python(Path(__file__).with_name("seed_database.py"))
        self.connection = sqlite3.connect(home / "airflow.db", timeout=60, autocommit=True)
        self.execute_sql("pragma journal_mode = wal")

    def execute_sql(self, query, *parameters):
        return self.connection.execute(query, parameters).fetchall()

    def get_task_state(self, dag_id, run_id, task_id):
        query = "select state from task_instance where dag_id = ? and run_id = ? and task_id = ? and working_set"
        [(state,)] = self.execute_sql(query, dag_id, run_id, task_id)
        return state

    def get_audit_log(self):
        """Return the event and the owner of each of skipguard's rows."""
        return self.execute_sql("select event, owner from log where event like 'skipguard%' order by id")

    def call_plugin(self, username, path, body=None, **query):
        """Send a GET to one of the plugin's endpoints, or a POST if there is a `body`."""
        method, path = "POST" if body else "GET", f"/skipguard/api/v1/{path}"
        return self.send_request(method, path, self.tokens[username], json=body, params=query)


@pytest.fixture(scope="package")
def running_server(tmp_path_factory):
    server = SeededApiServer(tmp_path_factory.mktemp("airflow"))
    with contextlib.closing(server.connection), server.serve():
        server.tokens = {username: server.create_token(username) for username in ROLES}
        yield server


@pytest.fixture
def server(running_server):
    """Yield the server, then restore its database and its overrides file."""
    overrides = running_server.overrides_file.read_text()
    with contextlib.closing(sqlite3.connect(":memory:")) as snapshot:
        running_server.connection.backup(snapshot)
        yield running_server
        snapshot.backup(running_server.connection)
    running_server.overrides_file.write_text(overrides)
