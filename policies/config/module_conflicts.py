"""Detect a site's own module named `policies`. Python imports only one module of that name.

Every Airflow process runs this at start-up, so it imports little.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from policies.config.problems import ConfigurationError

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]

_MODULE_NAME = "policies"
#: How `policies/__init__.py` starts in every release.
_PACKAGE_SIGNATURE = b'"""skipguard'


class ModuleConflictError(ConfigurationError, ImportError):
    """skipguard and another module are both named `policies`."""


class ConflictFinder:
    """Explains a failed import from `policies`. It is last in `sys.meta_path`, so it sees only imports that fail."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name.startswith(f"{_MODULE_NAME}.") and (explanation := explain_conflict(sys.path)):
            raise ModuleConflictError(f"cannot import {name!r}. {explanation}")


def check_module_conflicts() -> None:
    """Raise ModuleConflictError if Airflow's config or plugins directory has another module named `policies`."""
    if ConflictFinder not in sys.meta_path:
        sys.meta_path.append(ConflictFinder)
    # A program can import the policies before Airflow, and must be free to configure it afterwards.
    if "airflow.settings" in sys.modules:
        from policies.airflow_compat.site_directories import find_plugin_files, get_site_directories

        # Airflow imports each plugin file, at any depth, under its bare name.
        paths = [*find_modules(get_site_directories()), *find_plugin_files(f"{_MODULE_NAME}.py")]
        if explanation := _explain_first_conflict(paths):
            raise ModuleConflictError(explanation)


def explain_conflict(directories: Iterable[str]) -> str | None:
    """Return the explanation for the first module named `policies` in `directories` that is not skipguard."""
    return _explain_first_conflict(find_modules(directories))


def format_conflict(path: Path) -> str:
    return f"{path} and skipguard's package {PACKAGE_DIRECTORY} are both named `policies`, and Python imports only one."


def format_conflict_fix(path: Path) -> str:
    return f"Rename {path}, for example to `site_{path.name}`, and update the imports of it."


def find_modules(directories: Iterable[str]) -> Iterator[Path]:
    """Yield each package or module named `policies` in `directories`, including copies of skipguard."""
    for directory in map(os.path.abspath, directories):
        if (spec := PathFinder.find_spec(_MODULE_NAME, [directory])) is None:
            continue
        package, module = Path(directory, _MODULE_NAME), Path(directory, f"{_MODULE_NAME}.py")
        if spec.submodule_search_locations is None:
            yield Path(str(spec.origin)).resolve()
            continue
        # A directory without Python files, such as one of IAM policies, is a namespace package that nobody imports.
        if spec.origin or any(package.rglob("*.py")):
            yield package.resolve()
        if module.is_file():  # The package hides it.
            yield module.resolve()


def is_skipguard(path: Path) -> bool:
    try:
        return path == PACKAGE_DIRECTORY or (path / "__init__.py").read_bytes().startswith(_PACKAGE_SIGNATURE)
    except OSError:
        return False


def _explain_first_conflict(paths: Iterable[Path]) -> str | None:
    path = next((path for path in paths if not is_skipguard(path)), None)
    return f"{format_conflict(path)} {format_conflict_fix(path)}" if path else None
