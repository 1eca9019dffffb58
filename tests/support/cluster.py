"""A real Airflow deployment in a temporary directory, run from the current virtualenv."""

import contextlib
import fcntl
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import httpx2
import sqlalchemy

from tests.support import servers
from tests.support.installation import PROJECT_ROOT, copy_test_support, get_base_environment, install_package
from tests.support.programs import find_program

_DATABASE_SERVERS = {"postgresql": servers.run_postgresql, "mysql": servers.run_mysql, "sqlite": servers.run_sqlite}
#: A connection beyond the pool's size is closed after each use, and PostgreSQL starts a process for each new one.
_POOL_SIZE = 40
_SETTINGS = {
    "CORE__LOAD_EXAMPLES": False,
    "CORE__DAGS_ARE_PAUSED_AT_CREATION": True,
    "CORE__PARALLELISM": 32,
    "CORE__MP_START_METHOD": "fork",  # With Python's default, each worker process imports Airflow again.
    "CORE__HOSTNAME_CALLABLE": "socket.gethostname",
    "CORE__DAGBAG_IMPORT_TIMEOUT": 240,
    "CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": 0,
    "CORE__XCOM_BACKEND": "tests.support.xcom_backend.FileXCom",
    "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": True,
    "DATABASE__SQL_ALCHEMY_POOL_SIZE": _POOL_SIZE,
    "DATABASE__SQL_ALCHEMY_MAX_OVERFLOW": -1,
    "DATABASE__SQL_ALCHEMY_POOL_PRE_PING": False,
    "API__HOST": "127.0.0.1",
    "API__WORKERS": 1,
    "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": 0.5,
    "SCHEDULER__MAX_DAGRUNS_TO_CREATE_PER_LOOP": 50,
    "SCHEDULER__MAX_DAGRUNS_PER_LOOP_TO_SCHEDULE": 200,
    # On a busy machine, a scheduler with a late heartbeat would otherwise restart its own tasks as orphans.
    "SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": 3600,
    "DAG_PROCESSOR__REFRESH_INTERVAL": 1,
    "DAG_PROCESSOR__BUNDLE_REFRESH_CHECK_INTERVAL": 1,
    "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 3600,
    "DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": 300,
    "WORKERS__EXECUTION_API_TIMEOUT": 60,
    "WORKERS__EXECUTION_API_RETRY_WAIT_MAX": 2,
}


def get_default_database():
    """Return "postgresql" where it is installed or `CI` requires it, and "sqlite" otherwise."""
    return "postgresql" if os.environ.get("CI") or find_program("initdb") else "sqlite"


class Cluster:
    """A context manager that runs a database, DAG processor, API server and scheduler with LocalExecutor.

    Only one cluster runs on a machine at a time, so entering a second one from the same process deadlocks.

    :param package: whether skipguard is installed. A path installs that source tree instead of this checkout.
    :param database: "postgresql", "mysql" or "sqlite".
    :param settings: Airflow options for all components, such as `SKIPGUARD__RUNTIME="guard"`.
    """

    def __init__(self, *, package=True, database=None, **settings):
        self.package = package
        self.database = database or get_default_database()
        self._settings = _SETTINGS | settings
        self._processes = {}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(_lock_machine())
            self.home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skipguard-cluster-")))
            self._create_directories()
            stack.callback(self._keep_logs)

            database_url = stack.enter_context(_DATABASE_SERVERS[self.database]())
            self.engine = sqlalchemy.create_engine(database_url, pool_size=_POOL_SIZE, max_overflow=-1)
            stack.callback(self.engine.dispose)
            self.port = servers.find_free_port()
            self.url = f"http://127.0.0.1:{self.port}"
            self._settings = {
                "DATABASE__SQL_ALCHEMY_CONN": database_url,
                "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
                "API__PORT": self.port,
                "API__BASE_URL": self.url,
                "API_AUTH__JWT_SECRET": secrets.token_hex(64),
            } | self._settings
            self._client = stack.enter_context(httpx2.Client(timeout=servers.TIMEOUT_SECONDS, trust_env=False))

            stack.callback(lambda: [self.stop_component(name) for name in list(self._processes)])
            self.run_shell("airflow db migrate", package=False)
            for name in ("dag-processor", "scheduler", "api-server"):
                self.start_component(name)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception_info):
        self._exit_stack.close()

    def start_component(self, name, *arguments, **options):
        """Start `airflow <arguments>`, by default `airflow <name>`. `options` go to `build_environment`."""
        arguments = arguments or (name,)
        if arguments[0] in ("scheduler", "triggerer", "celery"):
            arguments += ("--skip-serve-logs",)
        with open(self.home / "logs" / f"{name}.log", "a") as log:
            self._processes[name] = subprocess.Popen(
                [sys.executable, "-m", "airflow", *arguments],
                env=self.build_environment(**options),
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        if name == "api-server":
            servers.wait_for_port(self._processes[name], self.port)

    def stop_component(self, name):
        """Send SIGKILL to a component and its descendants."""
        servers.kill_process_tree(self._processes.pop(name))

    def build_environment(self, *, package=None, **settings):
        """Return a process's environment variables. The arguments override those of the constructor."""
        package = self.package if package is None else package
        site_packages = [install_package() if package is True else install_package(package)] if package else []
        executables = [*(directory / "bin" for directory in site_packages), Path(sys.executable).parent]
        return {
            **get_base_environment(),
            **{f"AIRFLOW__{name}": str(value) for name, value in (self._settings | settings).items()},
            "AIRFLOW_HOME": str(self.home),
            "PYTHONDONTWRITEBYTECODE": "",  # Otherwise each task compiles the DAG file and its helpers again.
            "PYTHONPATH": os.pathsep.join(map(str, [self.home / "lib", *site_packages])),
            "PATH": os.pathsep.join(map(str, [*executables, os.environ["PATH"]])),
        }

    def deploy_dag_file(self, path, source=None):
        """Copy `path`, or write `source` under its name, to the DAG directory. Return the DAG ids once parsed.

        New DAGs are paused. Deploying the same name again replaces the file.
        """
        name = Path(path).name
        staged_path = self.home / name
        staged_path.write_text(Path(path).read_text() if source is None else source)
        query = "select dag_id, last_parsed_time from dag where relative_fileloc = :name"
        previous_rows = self.execute_sql(query, name=name)
        staged_path.rename(self.home / "dags" / name)

        def get_parsed_dag_ids():
            errors = self.execute_sql("select stacktrace from import_error where filename like :name", name=f"%{name}")
            assert not errors, errors[0].stacktrace
            return [row.dag_id for row in self.execute_sql(query, name=name) if row not in previous_rows]

        return servers.wait_until(get_parsed_dag_ids, f"{name} to be parsed")

    def execute_sql(self, query, **parameters):
        """Run one statement in its own transaction, and return its rows, if any."""
        with self.engine.begin() as connection:
            result = connection.execute(sqlalchemy.text(query), parameters)
            return result.all() if result.returns_rows else None

    def call_api(self, method, path, body=None):
        """Call the REST API as an administrator, and return the decoded response. `path` follows `/api/v2/`."""
        if "Authorization" not in self._client.headers:
            token = self._client.get(f"{self.url}/auth/token").json()["access_token"]
            self._client.headers["Authorization"] = f"Bearer {token}"

        def send_request():
            response = self._client.request(method, f"{self.url}/api/v2/{path}", json=body)
            return None if response.status_code == 503 else response  # On SQLite, 503 asks for a retry after a lock.

        response = servers.wait_until(send_request, f"{method} {path} to get a database lock")
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def run_shell(self, command, check=True, **options):
        """Run a shell command in which `airflow` and `skipguard` use this cluster."""
        environment = self.build_environment(**options)
        result = subprocess.run(command, shell=True, env=environment, cwd=self.home, capture_output=True, text=True)
        assert not (check and result.returncode), f"{command}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
        return result

    def read_task_log(self, dag_id, task_id):
        """Return the logs of all runs and tries of a task."""
        paths = sorted((self.home / "logs").glob(f"dag_id={dag_id}/*/task_id={task_id}/**/*.log"))
        return "".join(path.read_text() for path in paths)

    def read_component_log(self, name):
        return re.sub(r"\x1b\[[\d;]*m", "", (self.home / "logs" / f"{name}.log").read_text(errors="replace"))

    def describe_health(self):
        """Return each component's status and last errors, for the report of a failed test."""
        lines = []
        for name, process in self._processes.items():
            pattern = r"(?m)^[\w.]+(?:Error|Exception|Timeout): .{0,200}"
            errors = Counter(re.findall(pattern, self.read_component_log(name)))
            lines.append(f"{name}: {'running' if process.poll() is None else f'exited with {process.returncode}'}")
            lines += [f"  {count} x {error}" for error, count in list(errors.items())[-5:]]
        return "\n".join(lines)

    def _create_directories(self):
        for name in ("dags", "logs", "config", "plugins", "control"):
            (self.home / name).mkdir()
        copy_test_support(self.home / "lib")
        sources = [PROJECT_ROOT / "tests/support" / name for name in ("site_settings.py", "single_api_version.py")]
        (self.home / "config/airflow_local_settings.py").write_text("".join(map(Path.read_text, sources)))
        shutil.copy(PROJECT_ROOT / "tests/support/site_plugin.py", self.home / "plugins")

    def _keep_logs(self):
        if directory := os.environ.get("SKIPGUARD_KEEP_LOGS"):
            name = f"{'skipguard' if self.package else 'stock'}-{self.database}"
            shutil.copytree(
                self.home / "logs", Path(directory, name), dirs_exist_ok=True, ignore_dangling_symlinks=True
            )


@contextlib.contextmanager
def _lock_machine():
    with open(Path(tempfile.gettempdir(), f"skipguard-{os.getuid()}.lock"), "w") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for another test cluster on this machine to stop.", file=sys.stderr)
            fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield
