"""The `plugins/` and `config/` directories beside a project's `dags/`."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from policies.loader import LoaderError

_PLUGINS_VARIABLE = "AIRFLOW__CORE__PLUGINS_FOLDER"
SUPPORT_DIRECTORIES = ("plugins", "config")


def find_enclosing_dags_directory(path: Path) -> Path | None:
    """Return the nearest directory named `dags` at or above `path`."""
    return next((directory for directory in (path, *path.parents) if directory.name == "dags"), None)


def apply_project_layout(paths: Iterable[Path], plugins_folder: Path | None) -> None:
    """Make the project of `paths` take the role of AIRFLOW_HOME. Call this before Airflow is imported."""
    projects = list(dict.fromkeys(filter(None, map(_find_project, paths))))
    if len(projects) > 1 and any((each / name).is_dir() for each in projects for name in SUPPORT_DIRECTORIES):
        raise LoaderError(
            f"{projects[0]} and {projects[1]} are separate projects, and Airflow loads the plugins/ and config/ of "
            "only one. Run the command once for each project."
        )
    if "airflow" in sys.modules:
        return
    # `python -m` puts the working directory on `sys.path`, where the DAG processor does not have it.
    if not sys.flags.safe_path and sys.path[0] in ("", os.getcwd()):
        del sys.path[0]
    if project := next(iter(projects), None):
        if (project / "config").is_dir():
            sys.path.append(str(project / "config"))
        if (project / "plugins").is_dir():
            os.environ.setdefault(_PLUGINS_VARIABLE, str(project / "plugins"))
    if plugins_folder:
        os.environ[_PLUGINS_VARIABLE] = str(plugins_folder)


def _find_project(path: Path) -> Path | None:
    if dags_directory := find_enclosing_dags_directory(path):
        return dags_directory.parent
    return path if (path / "dags").is_dir() else None
