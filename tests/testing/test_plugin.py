import configparser
import re

import pytest

from tests.support.dag_projects import CLEAN_DAG, ERROR_DAG, ROOT, WARNING_DAG, run_module, write_files


@pytest.fixture
def project(tmp_path):
    files = {
        "dags/clean.py": CLEAN_DAG.format("clean"),
        "dags/build/bad.py": ERROR_DAG.format("bad"),
        "dags/warned.py": WARNING_DAG.format("warned"),
        "dags/broken_1.py": "import absent",
        "dags/broken_2.py": "import absent",
    }
    write_files(tmp_path / "project", files)
    write_files(tmp_path / "project", {"tests/test_own.py": "def test_airflow_dag(): pass"}, header="")
    return tmp_path / "project"


def run_pytest(project, *arguments):
    """Run pytest with the module that the entry point names. Return the process and the outcomes by test id."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    plugin = setup["options.entry_points"]["pytest11"].partition("=")[2].strip()
    process = run_module(project, "pytest", "-p", plugin, "-v", *arguments, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    return process, dict(re.findall(r"^(\S+) (PASSED|FAILED|SKIPPED)", process.stdout, re.MULTILINE))


def test_collects_one_test_for_each_dag_file(project):
    process, outcomes = run_pytest(project, "--skipguard", "dags/", "tests/")
    assert outcomes == {
        "dags/broken_1.py::skipguard": "FAILED",
        "dags/broken_2.py::skipguard": "FAILED",
        "dags/build/bad.py::skipguard": "FAILED",
        "dags/clean.py::skipguard": "PASSED",
        "dags/warned.py::skipguard": "PASSED",
        "tests/test_own.py::test_airflow_dag": "PASSED",
    }
    assert re.search(r"dags/build/bad.py:5: error \[.*\] DAG `bad`, task `join`", process.stdout)
    assert "skipguard: 2 files not checked: import error (2)." in process.stdout


def test_honors_strict_and_the_overrides_file_with_testpaths(project):
    overrides = "overrides: [{dag: bad, lint: off}, {dag: clean, ignore: always-with-parents, reason: old}]"
    write_files(project, {"overrides.yaml": overrides, "pytest.ini": "[pytest]\ntestpaths = tests"})
    options = "--skipguard-options=--strict --overrides overrides.yaml"
    process, outcomes = run_pytest(project, "--skipguard", options, "-m", "skipguard", "-k", "not broken")
    assert outcomes == {
        "dags/build/bad.py::skipguard": "PASSED",
        "dags/clean.py::skipguard": "PASSED",
        "dags/warned.py::skipguard": "FAILED",
        "::skipguard": "FAILED",
    }
    assert "overrides.yaml:1: warning [unused-override]" in process.stdout


def test_does_not_import_a_dag_file_that_is_named_on_the_command_line(project):
    _, outcomes = run_pytest(project, "--skipguard", "dags/broken_1.py", "dags/clean.py::skipguard")
    assert outcomes == {"dags/broken_1.py::skipguard": "FAILED", "dags/clean.py::skipguard": "PASSED"}


def test_an_invalid_option_is_a_usage_error(project):
    process, _ = run_pytest(project, "--skipguard", "--skipguard-options=--variables absent.json", "dags")
    assert process.returncode == pytest.ExitCode.USAGE_ERROR and "absent.json" in process.stderr


def test_imports_neither_airflow_nor_the_lint_when_unused(project):
    source = """\
        import sys
        def test_modules():
            assert not {"airflow", "policies.lint", "policies.testing.collection"} & set(sys.modules)
        """
    write_files(project, {"tests/test_own.py": source}, header="")
    assert run_pytest(project)[1] == {"tests/test_own.py::test_modules": "PASSED"}
