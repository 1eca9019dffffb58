"""Airflow's API server with the package installed, behind a URL prefix, with no scheduler."""

import contextlib
import json
import secrets
import shutil
import subprocess
import sys

import httpx2

from tests.support import servers
from tests.support.installation import PROJECT_ROOT, get_base_environment, install_package

PASSWORD = "password"


class ApiServer:
    """Configure Airflow in the directory `home`.

    :param roles: the simple auth manager's role for each user name. See also `auth_manager.py`.
    :param settings: Airflow options, such as `SKIPGUARD__LINT="warn"`.
    """

    def __init__(self, home, database_url, roles, **settings):
        self.home, self.port = home, servers.find_free_port()
        self.url = f"http://127.0.0.1:{self.port}/airflow"
        (home / "passwords.json").write_text(json.dumps(dict.fromkeys(roles, PASSWORD)))
        (home / "config").mkdir(exist_ok=True)
        shutil.copy(PROJECT_ROOT / "tests/support/auth_manager.py", home / "config")
        settings |= {
            "DATABASE__SQL_ALCHEMY_CONN": database_url,
            "CORE__LOAD_EXAMPLES": False,
            "CORE__AUTH_MANAGER": "auth_manager.PerDagAuthManager",
            "CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(f"{name}:{role}" for name, role in roles.items()),
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": home / "passwords.json",
            "API__HOST": "127.0.0.1",
            "API__PORT": self.port,
            "API__WORKERS": 1,
            "API__BASE_URL": self.url,
            "API_AUTH__JWT_SECRET": secrets.token_hex(64),
        }
        self.environment = {
            **get_base_environment(),
            **{f"AIRFLOW__{name}": str(value) for name, value in settings.items()},
            "AIRFLOW_HOME": str(home),
            "PYTHONPATH": str(install_package()),
        }

    def run_python(self, *arguments):
        """Run Python with the server's environment, and return its stdout."""
        command = [sys.executable, *arguments]
        result = subprocess.run(command, env=self.environment, cwd=self.home, capture_output=True, text=True)
        assert result.returncode == 0, f"{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
        return result.stdout

    @contextlib.contextmanager
    def serve(self):
        command = [sys.executable, "-m", "airflow", "api-server", "--apps", "core"]
        with open(self.home / "api-server.log", "w") as log:
            process = subprocess.Popen(command, env=self.environment, cwd=self.home, stdout=log, stderr=log)
        try:
            servers.wait_for_port(process, self.port)
            yield self
        finally:
            servers.kill_process_tree(process)

    def create_token(self, username):
        credentials = {"username": username, "password": PASSWORD}
        return self.send_request("POST", "/auth/token", json=credentials).raise_for_status().json()["access_token"]

    def send_request(self, method, path, token=None, headers=None, **options):
        """Send a request to `path` below the base URL."""
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        options |= {"headers": headers, "timeout": servers.TIMEOUT_SECONDS, "trust_env": False}
        return httpx2.request(method, self.url + path, **options)
