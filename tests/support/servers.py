"""Local servers for tests. Each binds to a free loopback port and is stopped by its process id."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time

import psutil
import sqlalchemy

from tests.support.programs import require_program

# Generous, because only a failing test waits this long.
TIMEOUT_SECONDS = 300


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, description, timeout=TIMEOUT_SECONDS):
    """Poll until `condition()` is truthy, and return that value. `description` is a string, or returns one."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {description() if callable(description) else description}")
        time.sleep(0.5)
    return value


def wait_for_port(process, port):
    """Wait until `process` listens on `port`, and fail at once if it exits."""
    wait_until(lambda: is_listening(port) or process.poll() is not None, f"{process.args} to listen")
    assert process.poll() is None, f"{process.args} exited with status {process.returncode}"


def kill_process_tree(process):
    """Kill a child process and its descendants. Airflow's workers leave their parent's process group."""
    members = []
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        parent.suspend()  # Otherwise it can fork after its children are listed.
        members = [parent, *parent.children(recursive=True)]
    for member in members:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


@contextlib.contextmanager
def _run_server(command, port):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        wait_for_port(process, port)
        yield
    finally:
        kill_process_tree(process)


@contextlib.contextmanager
def run_postgresql():
    """Run a new PostgreSQL server, and yield its SQLAlchemy URL."""
    bin_directory, port = require_program("initdb").resolve().parent, find_free_port()
    with tempfile.TemporaryDirectory(prefix="skipguard-postgresql-") as directory:
        user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if user:
            shutil.chown(directory, user)

        def run_program(name, *arguments):
            command = [bin_directory / name, "-D", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        options = f"-h 127.0.0.1 -p {port} -k {directory} -c fsync=off -c synchronous_commit=off -c max_connections=400"
        run_program("initdb", "--username=airflow", "--auth=trust", "--encoding=UTF8", "--no-sync")
        run_program("pg_ctl", "--wait", "--log", f"{directory}/log", "-o", options, "start")
        try:
            yield f"postgresql+psycopg2://airflow@127.0.0.1:{port}/postgres"
        finally:
            run_program("pg_ctl", "--wait", "--mode=immediate", "stop")


@contextlib.contextmanager
def run_mysql():
    """Run a new MySQL server, and yield its SQLAlchemy URL."""
    program, port = require_program("mysqld"), find_free_port()
    with tempfile.TemporaryDirectory(prefix="skipguard-mysql-") as directory:
        command = [program, "--no-defaults", f"--user={getpass.getuser()}", f"--datadir={directory}/data"]
        command += [f"--log-error={directory}/log", "--skip-log-bin", "--performance-schema=OFF"]
        command += ["--innodb-flush-method=nosync", "--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=OFF"]
        subprocess.run([*command, "--initialize-insecure"], check=True)
        network = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={directory}/socket", "--mysqlx=OFF"]
        with _run_server([*command, *network], port):
            url = f"mysql+pymysql://root@127.0.0.1:{port}"
            with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
                connection.exec_driver_sql("create database airflow character set utf8mb4 collate utf8mb4_unicode_ci")
            yield f"{url}/airflow"


@contextlib.contextmanager
def run_sqlite():
    """Create an empty SQLite database that several processes can use, and yield its SQLAlchemy URL."""
    with tempfile.TemporaryDirectory(prefix="skipguard-sqlite-") as directory:
        url = f"sqlite:///{directory}/airflow.db?timeout=60"
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
            connection.exec_driver_sql("pragma journal_mode = wal")
        yield url


@contextlib.contextmanager
def run_redis():
    """Run a new Redis server, and yield its URL."""
    port = find_free_port()
    with _run_server([require_program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""], port):
        yield f"redis://127.0.0.1:{port}/0"
