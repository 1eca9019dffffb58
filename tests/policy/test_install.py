"""Test each way of installing, from outside the checkout."""

import configparser
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
import yaml

from policies.config.settings import ENVIRONMENT_VARIABLES
from tests.support.installation import PROJECT_ROOT, copy_drop_in, install_package

DAG_FILE = """
from airflow.providers.standard.operators.python import PythonOperator, ShortCircuitOperator
from airflow.sdk import DAG

with DAG("example", schedule="@hourly"):
    gate = ShortCircuitOperator(task_id="gate", python_callable=bool)
    gate >> PythonOperator(task_id="load", python_callable=bool, depends_on_past=True)
"""

PROBE = """
import json, sys
import airflow
startup_modules = sorted(name for name in sys.modules if name.startswith("policies"))
from airflow.dag_processing.dagbag import DagBag
from airflow.models.dagrun import DagRun
from policies.guard.installation import has_guard
bag = DagBag("dags")
load = bag.dags["example"].get_task("load")
wrappers = [DagRun.update_state]
while type(wrappers[-1]).__name__.endswith("FunctionWrapper"):
    wrappers.append(wrappers[-1].__wrapped__)
print(json.dumps({
    "has_guard": has_guard(load), "wrapper_count": len(wrappers) - 1, "owner": load.owner,
    "startup_modules": startup_modules,
    "optional_libraries": sorted({"graphviz", "networkx", "pebble"} & sys.modules.keys()),
}))
"""
EXPECTED = {"has_guard": True, "wrapper_count": 1, "optional_libraries": []}


def run_python(*arguments, home, python_path=""):
    environment = {**os.environ, "AIRFLOW_HOME": str(home), "PYTHONPATH": str(python_path)}
    return subprocess.run([sys.executable, *arguments], cwd=home, env=environment, capture_output=True, text=True)


def probe_installation(home, python_path="", prelude=""):
    """Return what a new Airflow process in `home` makes of the example DAG, and its output."""
    (home / "dags").mkdir()
    (home / "dags/example.py").write_text(DAG_FILE)
    process = run_python("-c", prelude + PROBE, home=home, python_path=python_path)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1]) | {"output": process.stdout}


@pytest.fixture(scope="module")
def dist_directory(tmp_path_factory):
    """Build the sdist, and the wheel from it."""
    source = tmp_path_factory.mktemp("build") / "source"
    shutil.copytree(PROJECT_ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "dist"))
    process = run_python("-m", "build", "--no-isolation", home=source)
    assert process.returncode == 0, process.stderr
    return source / "dist"


def test_sdist_contains_the_drop_in(dist_directory):
    with tarfile.open(next(dist_directory.glob("*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"airflow_local_settings.py", "policies/__init__.py", "docs/install.md", "LICENSE"} <= names


def test_wheel_contains_exactly_the_package(dist_directory):
    with zipfile.ZipFile(next(dist_directory.glob("*.whl"))) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    paths = (path for path in (PROJECT_ROOT / "policies").rglob("*") if path.is_file() and path.suffix != ".pyc")
    assert names == {path.relative_to(PROJECT_ROOT).as_posix() for path in paths}


def test_pip_installation_is_active_and_imports_little_at_startup(tmp_path):
    result = probe_installation(tmp_path, install_package())
    assert EXPECTED.items() <= result.items()
    packages = {name.split(".")[1] for name in result["startup_modules"] if "." in name}
    assert packages == {"airflow_compat", "cluster_policy", "config", "model", "provider", "scheduler"}


def test_installed_command_starts_airflow_and_explains_a_dag_that_imports_its_own_policies(tmp_path):
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/policies.py").write_text("RETRIES = 1")
    (tmp_path / "dags/example.py").write_text("from policies import RETRIES" + DAG_FILE)
    site = install_package()
    process = run_python(site / "bin/skipguard", "check", "dags", "--format", "json", home=tmp_path, python_path=site)
    assert process.returncode == 1, process.stderr
    assert "dags/policies.py and skipguard's package" in process.stdout


def test_airflow_config_list_shows_the_section(tmp_path):
    arguments = ["-m", "airflow", "config", "list", "--section", "skipguard", "--show-values"]
    parser = configparser.ConfigParser()
    parser.read_string(run_python(*arguments, home=tmp_path, python_path=install_package()).stdout)
    assert dict(parser["skipguard"]) == {
        "lint": "enforce",
        "runtime": "on",
        "overrides_file": "",
        "allow_ignore_tags": "on",
    }
    assert parser["skipguard"].keys() == ENVIRONMENT_VARIABLES.keys()


def test_drop_in_is_active_with_nothing_installed(tmp_path):
    copy_drop_in(tmp_path)
    assert EXPECTED.items() <= probe_installation(tmp_path).items()


def test_both_installations_apply_once_with_the_package_imported_before_airflow(tmp_path):
    copy_drop_in(tmp_path)
    prelude = "import policies, sys; assert 'airflow' not in sys.modules"
    assert EXPECTED.items() <= probe_installation(tmp_path, install_package(), prelude).items()


def test_documented_lines_for_an_existing_settings_file(tmp_path):
    [lines] = re.findall(r"```python\n(.*?)```", (PROJECT_ROOT / "docs/install.md").read_text(), re.S)
    lines = lines.replace("...  # your own task policy", 'task.owner = "platform"')
    (copy_drop_in(tmp_path) / "airflow_local_settings.py").write_text(lines)
    assert (EXPECTED | {"owner": "platform"}).items() <= probe_installation(tmp_path).items()


def test_invalid_configuration_is_logged_and_refuses_no_dag(tmp_path):
    (tmp_path / "airflow.cfg").write_text("[skipguard]\nruntime = sometimes\noverrides_file = absent.yaml\n")
    result = probe_installation(tmp_path, install_package())
    assert EXPECTED.items() <= result.items()
    assert "runtime is 'sometimes'" in result["output"] and "absent.yaml: cannot be read" in result["output"]


@pytest.mark.parametrize("is_drop_in", [False, True])
def test_site_module_named_policies_stops_airflow(tmp_path, is_drop_in):
    site = copy_drop_in(tmp_path) if is_drop_in else install_package()
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/policies.py").write_text("def dag_policy(dag): ...")
    process = run_python("-c", "import airflow", home=tmp_path, python_path="" if is_drop_in else site)
    assert process.returncode == 1
    assert f"{tmp_path}/plugins/policies.py and skipguard's package {site}/policies " in process.stderr


def test_pre_commit_hooks_run_for_a_commit_that_only_deletes_files():
    hooks = yaml.safe_load((PROJECT_ROOT / ".pre-commit-hooks.yaml").read_text())
    assert [(hook["always_run"], hook["pass_filenames"]) for hook in hooks] == [(True, False)] * 2
