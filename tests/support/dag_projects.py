"""Write a project of DAG files, and run `skipguard` on it as a user would."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]

#: One line, so that the source of a test starts at line 2.
IMPORTS = (
    "from datetime import datetime; from airflow.sdk import DAG, Connection, TaskGroup, Variable, task; "
    "from airflow.providers.standard.operators.bash import BashOperator; "
    "from airflow.providers.standard.operators.empty import EmptyOperator; "
    "from airflow.providers.standard.sensors.external_task import ExternalTaskSensor\n"
)
CLEAN_DAG = "with DAG({!r}): EmptyOperator(task_id='work')\n"
WARNING_DAG = """\
with DAG({!r}):
    EmptyOperator(task_id="work") >> EmptyOperator(task_id="notify", trigger_rule="always")
"""
ERROR_DAG = """\
with DAG({!r}):
    left, right = EmptyOperator(task_id="left"), EmptyOperator(task_id="right")
    task.branch(lambda: "left" if datetime.now().hour else "right", task_id="pick")() >> [left, right]
    [left, right] >> BashOperator(task_id="join", bash_command="true")
"""


def write_files(directory, files, header=IMPORTS):
    """Write `files` by relative path. Each Python file starts with `header`."""
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text((header if name.endswith(".py") else "") + textwrap.dedent(text))


def build_environment(directory, **variables):
    """Return an environment with its own AIRFLOW_HOME and TMPDIR below `directory`, in which `policies` imports."""
    # The checkout itself is not on the path: its drop-in would shadow the project's `airflow_local_settings.py`.
    library = directory / "library"
    if not library.exists():
        for name in ("library", "home", "tmp"):
            (directory / name).mkdir(parents=True, exist_ok=True)
        (library / "policies").symlink_to(ROOT / "policies")
    paths = {"PYTHONPATH": library, "AIRFLOW_HOME": directory / "home", "TMPDIR": directory / "tmp"}
    return os.environ | {name: str(value) for name, value in (paths | variables).items()}


def run_module(project, *arguments, **variables):
    """Run `python -m ARGUMENTS` in `project`, with an environment beside it."""
    environment = build_environment(project.parent, **variables)
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True, timeout=300)
