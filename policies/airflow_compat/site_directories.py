"""The directories from which Airflow imports a site's own modules.

This is imported during `import airflow`. Another module of this package may have started that import and be incomplete,
so it uses none of them, and only the start-up check may import it.
"""

import os
from pathlib import Path

from airflow import configuration, settings


def get_site_directories() -> list[str]:
    """Return the directories that Airflow appends to `sys.path` at start-up."""
    return [os.path.join(configuration.AIRFLOW_HOME, "config"), _get_plugins_directory()]


def find_plugin_files(name: str) -> list[Path]:
    """Return the files called `name` that Airflow imports as plugins."""
    # Applying `.airflowignore` is far slower than the search, which usually finds nothing.
    if not any(name in files for _, _, files in os.walk(_get_plugins_directory())):
        return []
    from airflow._shared.module_loading import find_path_from_directory

    syntax = configuration.conf.get("core", "dag_ignore_file_syntax", fallback="glob")
    paths = map(Path, find_path_from_directory(_get_plugins_directory(), ".airflowignore", syntax))
    return [path.resolve() for path in paths if path.name == name]


def _get_plugins_directory() -> str:
    # It is unset if Airflow is imported as a library.
    return settings.PLUGINS_FOLDER or os.path.join(configuration.AIRFLOW_HOME, "plugins")
