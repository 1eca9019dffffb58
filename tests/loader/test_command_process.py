"""What only a process of the command itself shows."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.dag_projects import CLEAN_DAG, build_environment, run_module, write_files


def test_sigterm_leaves_no_process_and_no_temporary_directory(tmp_path):
    os.mkfifo(tmp_path / "pids")
    source = """\
        import os, pathlib, subprocess, time
        pathlib.Path("pids").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}")
        while True:
            try: time.sleep(1)
            except BaseException: pass
        """
    write_files(tmp_path, {"dags/flow.py": source})
    reader = os.open(tmp_path / "pids", os.O_RDWR)
    command = [sys.executable, "-m", "policies", "check", "dags"]
    with subprocess.Popen(command, cwd=tmp_path, env=build_environment(tmp_path)) as process:
        assert select.select([reader], [], [], 120)[0]
        descendants = [psutil.Process(int(pid)) for pid in os.read(reader, 100).split()]
        process.terminate()
    os.close(reader)
    assert process.returncode == 128 + signal.SIGTERM
    deadline = time.monotonic() + 10
    while any(map(is_running, descendants)):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert list((tmp_path / "tmp").iterdir()) == []


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_progress_appears_only_on_a_terminal(run_check, monkeypatch):
    assert run_check(".", files={"a.py": CLEAN_DAG.format("a"), "b.py": CLEAN_DAG.format("b")}).stderr == ""
    controller, terminal = pty.openpty()
    original = os.dup(2)
    monkeypatch.setenv("TERM", "xterm")
    os.dup2(terminal, 2)
    try:
        assert run_check(".").findings == []
    finally:
        os.dup2(original, 2)
    output = b""
    while select.select([controller], [], [], 0.2)[0]:
        output += os.read(controller, 65536)
    for descriptor in (controller, terminal, original):
        os.close(descriptor)
    assert b"Loading DAG files" in output and b"1/2" in output


def test_the_plugins_folder_option_replaces_the_default_and_its_errors_are_masked(tmp_path):
    project = tmp_path / "project"
    write_files(project, {"dags/flow.py": "from names import NAME\ndag = DAG(NAME)"})
    plugins = {
        "plugins/names.py": "",
        "extensions/names.py": "NAME = 'flow'",
        "extensions/broken.py": "from airflow.sdk import Variable; int(Variable.get('api_token'))",
    }
    write_files(project, plugins, header="")
    arguments = ("check", "dags", "--plugins-folder", "extensions")
    process = run_module(project, "policies", *arguments, AIRFLOW_VAR_API_TOKEN="s3cr3t")
    assert (process.returncode, process.stdout) == (0, "No findings in 1 DAG from 1 file.\n")
    assert "broken.py" in process.stderr and "s3cr3t" not in process.stderr


@pytest.mark.parametrize("target", ["DAG.__attrs_post_init__", "DagSerialization.serialize_dag"])
def test_site_that_rejects_the_sample_dag_is_still_checked(tmp_path, target):
    plugin = f"""\
        from airflow.sdk import DAG
        from airflow.serialization.serialized_objects import DagSerialization
        original = {target}
        def require_prefix(dag):
            assert dag.dag_id.startswith("team_")
            return original(dag)
        {target} = require_prefix
        """
    write_files(project := tmp_path / "project", {"dags/a.py": CLEAN_DAG.format("team_a")})
    write_files(project, {"plugins/naming.py": plugin}, header="")
    process = run_module(project, "policies", "check", "dags")
    assert (process.returncode, process.stdout, process.stderr) == (0, "No findings in 1 DAG from 1 file.\n", "")


@pytest.mark.parametrize("command", ["check", "plan"])
def test_missing_xcom_backend_is_a_usage_error(tmp_path, command):
    write_files(project := tmp_path / "project", {"dags/a.py": ""})
    process = run_module(project, "policies", command, "dags", AIRFLOW__CORE__XCOM_BACKEND="absent.Backend")
    assert process.returncode == 2 and "Traceback" not in process.stderr
    assert f"skipguard {command}: Airflow does not start: " in process.stderr and "xcom_backend" in process.stderr


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("print(secret); int(secret)", "ValueError at {file}:2."),
        ("raise ImportError(secret)", "ImportError at {file}:2."),
        ("import not_installed", "ModuleNotFoundError: No module named 'not_installed'"),
    ],
)
def test_broken_local_settings_are_a_usage_error_that_shows_no_secret(tmp_path, source, cause):
    project, file = tmp_path / "project", "config/airflow_local_settings.py"
    source = f"import os; secret = os.environ['AIRFLOW_VAR_API_TOKEN']\n{source}"
    write_files(project, {"dags/a.py": "", file: source}, header="")
    process = run_module(project, "policies", "check", "dags", AIRFLOW_VAR_API_TOKEN="s3cr3t")
    assert process.returncode == 2 and "s3cr3t" not in process.stdout + process.stderr
    assert process.stderr.startswith(f"skipguard check: Airflow does not start: {cause.format(file=project / file)}")
