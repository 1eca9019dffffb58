"""Install the package outside the virtualenv, which must stay able to run stock Airflow."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[2]


@functools.cache
def install_package(project_root=PROJECT_ROOT):
    """Install `project_root` once per process, and return the directory to put on PYTHONPATH.

    The directory has the distribution's metadata, so entry points load, and the command in `bin/skipguard`.
    """
    directory = Path(tempfile.mkdtemp(prefix="skipguard-package-"))
    atexit.register(shutil.rmtree, directory)
    # Build from a copy: an egg-info left in the checkout would register the entry points for stock processes too.
    source, target = directory / "source", directory / "site-packages"
    shutil.copytree(project_root, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests", "build", "dist"))
    options = ["--quiet", "--offline", "--no-cache", "--no-deps", "--no-build-isolation", "--compile-bytecode"]
    command = [sys.executable, "-m", "uv", "pip", "install", *options, "--python", sys.executable]
    subprocess.run([*command, "--target", target, source], check=True)
    return target


def copy_test_support(directory):
    """Copy `tests.support` into `directory`. The checkout on PYTHONPATH would make `policies` importable too."""
    shutil.copytree(PROJECT_ROOT / "tests/support", directory / "tests/support")
    (directory / "tests/__init__.py").touch()


def get_base_environment():
    """Return this process's environment variables, without Airflow's."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "_AIRFLOW"))}


def copy_drop_in(home):
    """Copy the drop-in into the config directory of the AIRFLOW_HOME `home`, and return that directory."""
    shutil.copytree(PROJECT_ROOT / "policies", home / "config/policies")
    shutil.copy(PROJECT_ROOT / "airflow_local_settings.py", home / "config")
    return home / "config"
