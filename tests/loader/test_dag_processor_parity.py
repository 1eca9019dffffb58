"""Compare `skipguard check` with `airflow dag-processor` on one project with the usual layout."""

import contextlib
import json
import sqlite3

import pytest

from tests.support.dag_projects import CLEAN_DAG, run_module, write_files

LOCAL_IMPORT = "import os, sys; sys.path.insert(0, os.path.dirname(__file__))\n"
ACCEPTED = {
    "plain.py": "",
    "from_plugins.py": "from table_names import TABLE",
    "from_config.py": "from site_constants import REGION",
    "from_bundle_root.py": "import lib.helpers",
    "team_a/orders.py": LOCAL_IMPORT + "from settings_of_team import TABLE_A",
    "team_b/users.py": LOCAL_IMPORT + "from settings_of_team import TABLE_B",
    "a_extends_path.py": "import os, sys; sys.path.append(os.path.dirname(__file__) + '/lib'); import helpers",
    "variable_keys.py": "assert list(Variable.keys()) == []",
    "noisy.py": "import os, subprocess; print('{'); os.write(1, b'{'); subprocess.run(['echo', '{']); os.chdir('/')",
    "child_process.py": "import multiprocessing as mp; p = mp.get_context('fork').Process(); p.start(); p.join()",
    "duplicate.py": "duplicate = DAG('plain')",
    "registered.py": "from timetables import Registered; d = DAG('d', schedule=Registered('@daily', 'UTC'))",
    "skipped.py": "skipped = DAG('skip_me')",
}
REJECTED = {
    "b_needs_path.py": "import helpers",
    "from_working_directory.py": "import at_project_root",
    "team_a/sibling.py": "import settings_of_team",
    "unregistered.py": """\
        from airflow.timetables.interval import CronDataIntervalTimetable
        class Unregistered(CronDataIntervalTimetable): ...
        dag = DAG("unregistered", schedule=Unregistered("@daily", "UTC"))
        """,
    "unloadable.py": "from timetables import Unloadable; dag = DAG('unloadable', schedule=Unloadable('@daily', 'UTC'))",
    "inflating.py": "with DAG('inflating', start_date=datetime.now()): EmptyOperator(task_id='a')",
    "database.py": "from airflow.utils.session import create_session\nwith create_session(): pass",
    "cycle.py": "with DAG('cycle'): a = EmptyOperator(task_id='a'); a >> EmptyOperator(task_id='b') >> a",
    "team_b/banned.py": "dag = DAG('banned')",
    "missing_variable.py": "Variable.get('absent')",
}
SUPPORT_FILES = {
    "at_project_root.py": "",
    "dags/.airflowignore": "ignored.py",
    "dags/ignored.py": "import airflow; dag = 1 / 0",
    "dags/lib/helpers.py": "",
    "dags/team_a/settings_of_team.py": "TABLE_A = 1",
    "dags/team_b/settings_of_team.py": "TABLE_B = 1",
    "plugins/table_names.py": "TABLE = 1",
    "plugins/timetables.py": """\
        from airflow.plugins_manager import AirflowPlugin
        from airflow.timetables.interval import CronDataIntervalTimetable
        class Registered(CronDataIntervalTimetable): ...
        class Unloadable(CronDataIntervalTimetable):
            @classmethod
            def deserialize(cls, data): raise ValueError("unloadable")
        class Timetables(AirflowPlugin):
            name, timetables = "timetables", [Registered, Unloadable]
        """,
    "config/site_constants.py": "REGION = 1",
    "config/airflow_local_settings.py": """\
        print("local settings")
        def dag_policy(dag):
            from airflow.exceptions import AirflowClusterPolicySkipDag, AirflowClusterPolicyViolation
            if (dag.bundle_name, dag.relative_fileloc) == ("dags-folder", "team_b/banned.py"):
                raise AirflowClusterPolicyViolation("not here")
            if dag.dag_id == "skip_me":
                raise AirflowClusterPolicySkipDag
        """,
}
SETTINGS = {"AIRFLOW__DAG_PROCESSOR__DAG_VERSION_INFLATION_CHECK_LEVEL": "error", "PYTHONDONTWRITEBYTECODE": ""}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parity") / "project"
    write_files(directory, SUPPORT_FILES, header="")
    write_files(directory / "dags", REJECTED)
    for name, source in ACCEPTED.items():
        write_files(directory / "dags", {name: f"{source}\n{CLEAN_DAG.format(name[:-3].replace('/', '.'))}"})
    return directory


@pytest.fixture(scope="module")
def report(project):
    paths_before = set(project.rglob("*"))
    database = {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": "unusable://"}
    process = run_module(project, "policies", "check", "dags", "--format", "json", "-j", "1", **SETTINGS, **database)
    assert process.returncode == 1, process.stderr
    created_paths = {*project.rglob("*"), *project.parent.glob("home/*"), *project.parent.glob("tmp/*")} - paths_before
    assert created_paths == set()
    return json.loads(process.stdout)


def test_check_gives_the_verdict_of_the_dag_processor(project, report):
    variables = SETTINGS | {"AIRFLOW_HOME": project, "PYTHONPATH": "", "PYTHONSAFEPATH": "1"}
    for command in (["db", "migrate"], ["dag-processor", "--num-runs", "1"]):
        process = run_module(project, "airflow", *command, **variables)
        assert process.returncode == 0, process.stdout + process.stderr
    with contextlib.closing(sqlite3.connect(project / "airflow.db")) as database:
        rejected_files = {file for (file,) in database.execute("SELECT filename FROM import_error")}
        (dag_count,) = database.execute("SELECT count(DISTINCT dag_id) FROM serialized_dag").fetchone()
    assert rejected_files == set(REJECTED)
    errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
    assert {file.removeprefix("dags/") for error in errors for file in error["dag_files"]} == rejected_files
    assert report["summary"]["dag_count"] == dag_count
