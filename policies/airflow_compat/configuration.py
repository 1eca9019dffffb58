"""Read Airflow's configuration, and the location of a DAG's file."""

import os
from configparser import RawConfigParser
from typing import TYPE_CHECKING

from airflow import configuration, settings

if TYPE_CHECKING:
    from airflow.sdk import DAG


def get_airflow_home() -> str:
    return configuration.AIRFLOW_HOME


def get_file_options(section: str) -> tuple[tuple[str, str], ...]:
    """Return the options of `section` in airflow.cfg, without interpolation, environment variables or defaults."""
    conf = configuration.conf
    return tuple(RawConfigParser.items(conf, section, raw=True)) if RawConfigParser.has_section(conf, section) else ()


def get_option(section: str, option: str) -> str:
    return configuration.conf.get(section, option, fallback="")


def get_relative_file(dag: DAG) -> str:
    """Return the path of the DAG's file below its bundle or the DAGs directory, which is the same on every host."""
    if dag.relative_fileloc and not os.path.isabs(dag.relative_fileloc):
        return dag.relative_fileloc
    # A DagBag that has no bundle leaves the path absolute. git-sync makes the DAGs directory a symbolic link.
    file = dag.fileloc or ""
    for directory in (settings.DAGS_FOLDER, os.path.realpath(settings.DAGS_FOLDER)):
        if file.startswith(prefix := os.path.join(directory, "")):
            return file.removeprefix(prefix)
    return file.lstrip("/")
