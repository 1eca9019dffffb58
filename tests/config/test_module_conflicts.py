import importlib
import sys

import pytest
from airflow import configuration, settings

import policies
from policies.config.module_conflicts import PACKAGE_DIRECTORY, ModuleConflictError, check_module_conflicts
from tests.support import bags


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    """Return a function that writes a file below a temporary AIRFLOW_HOME."""
    monkeypatch.setattr(configuration, "AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setattr(settings, "PLUGINS_FOLDER", str(tmp_path / "plugins"))

    def write(name, text=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        importlib.invalidate_caches()

    return write


@pytest.mark.parametrize(
    ("file", "module"),
    [
        ("config/policies.py", "config/policies.py"),
        ("config/policies/__init__.py", "config/policies"),
        ("plugins/policies.py", "plugins/policies.py"),
        ("plugins/policies/dag_policy.py", "plugins/policies"),
        # Airflow's plugin loader stores this in `sys.modules["policies"]`.
        ("plugins/team/policies.py", "plugins/team/policies.py"),
    ],
)
def test_site_module_is_a_conflict(write_file, tmp_path, file, module):
    write_file(file)
    with pytest.raises(ModuleConflictError) as error:
        check_module_conflicts()
    assert f"{tmp_path / module} and skipguard's package {PACKAGE_DIRECTORY} " in str(error.value)
    assert f"Rename {tmp_path / module}," in str(error.value)


def test_drop_in_data_and_ignored_files_are_no_conflict_and_hide_none(write_file):
    write_file("config/policies/__init__.py", (PACKAGE_DIRECTORY / "__init__.py").read_text())
    write_file("plugins/policies/bucket.json")
    write_file("plugins/vendor/policies.py")
    write_file("plugins/.airflowignore", "vendor/")
    check_module_conflicts()
    write_file("config/policies.py")
    with pytest.raises(ModuleConflictError, match=r"config/policies\.py"):
        check_module_conflicts()


@pytest.mark.parametrize(
    "statement",
    [
        "from policies import RETRIES",
        "import policies.retries",
        "from policies.retries import RETRIES",
        "from policies.config import RETRIES",
        "import policies; policies.RETRIES",
    ],
)
def test_dag_that_imports_its_own_module_gets_the_explanation(write_file, tmp_path, monkeypatch, statement):
    write_file("dags/policies/__init__.py", "RETRIES = 1")
    monkeypatch.setattr("sys.path", [*sys.path, str(tmp_path / "dags")])
    [message] = bags.load_dag_source(tmp_path / "dags", statement).import_errors.values()
    assert f"{tmp_path}/dags/policies and skipguard's package {PACKAGE_DIRECTORY} " in message
    assert not hasattr(policies, "RETRIES")


def test_missing_submodule_without_a_conflict_is_an_ordinary_error():
    with pytest.raises(ModuleNotFoundError, match=r"^No module named 'policies\.absent'$"):
        importlib.import_module("policies.absent")
