"""Locate the external programs that some tests need."""

import os
import shutil
from pathlib import Path

import pytest


def find_program(name):
    """Return the path of the executable `name`, or None."""
    # Debian keeps PostgreSQL's server programs off PATH.
    directories = [*os.get_exec_path(), *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
    path = shutil.which(name, path=os.pathsep.join(map(str, directories)))
    return Path(path) if path else None


def require_program(name):
    """Return the path of `name`. If it is missing, skip the current test, or fail it when `CI` is set."""
    path = find_program(name)
    if path is None:
        report = pytest.fail if os.environ.get("CI") else pytest.skip
        report(f"{name} is not installed")
    return path
