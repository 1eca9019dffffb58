"""Airflow's DAG bundle configuration, and its search for DAG files."""

import os
from pathlib import Path

from airflow import settings
from airflow.configuration import conf
from airflow.dag_processing.bundles.local import LocalDagBundle
from airflow.dag_processing.bundles.manager import _read_bundle_config_list
from airflow.dag_processing.importer_routing import get_claiming_importer
from airflow.exceptions import AirflowConfigException
from airflow.sdk.exceptions import AirflowConfigException as SdkConfigException
from airflow.sdk.importers import DagImportError, get_importer_registry
from airflow.utils.file import find_enclosing_file

CONFIGURATION_EXCEPTIONS = (AirflowConfigException, SdkConfigException)


def get_dags_folder() -> Path:
    return Path(os.path.abspath(settings.DAGS_FOLDER))


def get_configured_bundles() -> dict[str, Path | None]:
    """Return the root of each configured bundle by name, or None for a bundle that is not a local directory."""
    return {
        bundle.name: Path(os.path.abspath(bundle.kwargs.get("path") or settings.DAGS_FOLDER))
        if bundle.classpath.endswith(f".{LocalDagBundle.__name__}")
        else None
        for bundle in _read_bundle_config_list()
    }


def list_dag_files(directory: Path, bundle_name: str) -> set[Path]:
    """List the files below `directory` that the DAG processor would parse. An archive counts as one file."""
    bundle = LocalDagBundle(name=bundle_name, path=str(directory))
    safe_mode = conf.getboolean("core", "dag_discovery_safe_mode")
    locations = (
        item.source_reference if isinstance(item, DagImportError) else item.get_relative_loc(directory)
        for _, item in get_importer_registry(bundle_name).list_dag_definitions(bundle, safe_mode=safe_mode)
    )
    return {file for location in locations if (file := find_enclosing_file(directory / location))}


def needs_language_runtime(file: Path, bundle_name: str) -> bool:
    """Return whether the runtime of another language parses `file`. No cluster policy sees its DAGs."""
    return get_claiming_importer(file, bundle_name) is not None
