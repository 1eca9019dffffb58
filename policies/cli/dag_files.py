"""The options and the loading that `check` and `plan` share."""

import argparse
import contextlib
import importlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress

from policies.cli import UsageError
from policies.config.settings import ENVIRONMENT_VARIABLES, Settings, load_settings
from policies.loader import LoaderError, isolation
from policies.loader.masked_output import describe_startup_error, mask_output
from policies.loader.project_layout import apply_project_layout

if TYPE_CHECKING:
    from airflow.sdk import DAG

    from policies.loader.loading import LoadResult


def add_loading_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a DAG file, zip or directory")
    parser.add_argument("--overrides", metavar="FILE", help="the overrides file (default: [skipguard] overrides_file)")
    parser.add_argument(
        "--dags-folder",
        metavar="DIRECTORY",
        help="where imports and file globs start (default: Airflow's, or a directory named dags, or PATH)",
    )
    parser.add_argument(
        "--plugins-folder", metavar="DIRECTORY", help="Airflow's plugins (default: plugins beside dags, or Airflow's)"
    )
    parser.add_argument("--variables", metavar="FILE", help="Variables, as `airflow variables export` writes them")
    parser.add_argument(
        "--bundle-name", metavar="NAME", help="the DAG bundle of the files (default: the one at PATH, or the first)"
    )
    parser.add_argument(
        "--jobs", "-j", type=_parse_positive_integer, metavar="N", help="files to load at once (default: one per core)"
    )
    parser.add_argument(
        "--timeout",
        type=_parse_positive_integer,
        metavar="SECONDS",
        help="for each file (default: [core] dagbag_import_timeout)",
    )


def prepare(arguments: argparse.Namespace) -> Settings:
    """Import Airflow in isolation, and return the site's settings with the options applied."""
    for path in (*arguments.paths, *filter(None, [arguments.variables])):
        if not os.path.exists(path):
            raise UsageError(f"no such file or directory: {path}")
    for directory in filter(None, (arguments.dags_folder, arguments.plugins_folder)):
        if not os.path.isdir(directory):
            raise UsageError(f"no such directory: {directory}")
    if arguments.overrides:
        os.environ[ENVIRONMENT_VARIABLES["overrides_file"]] = os.path.abspath(arguments.overrides)
    if arguments.timeout:
        os.environ["AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT"] = str(arguments.timeout)
        # The import timeout names the line, so it must expire before the process is killed.
        os.environ["AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT"] = str(arguments.timeout * 3 // 2 + 2)
    try:
        apply_project_layout(map(_resolve_path, arguments.paths), _resolve_option(arguments.plugins_folder))
    except LoaderError as error:
        raise UsageError(str(error)) from None
    isolation.isolate_airflow()
    try:
        with mask_output():
            settings = load_settings()
            importlib.import_module("policies.airflow_compat.dag_loading.parsing")
            return settings
    except Exception as error:  # Importing Airflow runs the site's `airflow_local_settings.py` and XCom backend.
        raise UsageError(f"Airflow does not start: {describe_startup_error(error)}") from None


def load_selected_dags[T](arguments: argparse.Namespace, inspect_dag: Callable[[DAG], T]) -> LoadResult[T]:
    """Call `load_dags` as the options say. Raise if the configuration is invalid, or if there is nothing to report."""
    with mask_output() as stderr:
        settings = prepare(arguments)
        from policies.config.overrides import validate_configuration
        from policies.lint.registry import get_rules
        from policies.loader.loading import load_dags

        validate_configuration(settings, get_rules())
        try:
            with _show_progress(stderr) as report_progress:
                loaded = load_dags(
                    list(map(_resolve_path, arguments.paths)),
                    inspect_dag,
                    dags_folder=_resolve_option(arguments.dags_folder),
                    bundle_name=arguments.bundle_name,
                    variables_file=_resolve_option(arguments.variables),
                    process_count=arguments.jobs,
                    report_progress=report_progress,
                )
        except LoaderError as error:
            raise UsageError(str(error)) from None
    if not loaded.dags and not loaded.errors:
        raise UsageError(
            f"no DAG found in {', '.join(arguments.paths)}. Airflow reads the .py and .zip files that contain "
            "the words 'airflow' and 'dag', unless an .airflowignore lists them."
        )
    return loaded


@contextlib.contextmanager
def _show_progress(stream: TextIO) -> Iterator[Callable[[int, int], None]]:
    progress = Progress(
        "Loading DAG files",
        BarColumn(),
        MofNCompleteColumn(),
        console=Console(file=stream),
        auto_refresh=False,  # It would start a thread, and this process forks.
        redirect_stdout=False,
        redirect_stderr=False,
        transient=True,
        disable=not stream.isatty(),
    )
    task_id = progress.add_task("", total=None)
    with progress:
        yield lambda completed, total: progress.update(task_id, completed=completed, total=total, refresh=True)


def _resolve_path(path: str) -> Path:
    """Make `path` absolute, but keep symbolic links as Airflow does."""
    return Path(os.path.abspath(path))


def _resolve_option(path: str | None) -> Path | None:
    return _resolve_path(path) if path else None


def _parse_positive_integer(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)
