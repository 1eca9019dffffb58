"""Load each DAG file in a process of its own, as the DAG processor does, without applying our own policies."""

import contextlib
import faulthandler
import functools
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from policies.airflow_compat.dag_loading import masker, parsing, supervisor
from policies.airflow_compat.dag_loading.discovery import get_configured_bundles, needs_language_runtime
from policies.config.module_conflicts import check_module_conflicts
from policies.loader import LoaderError, secrets, task_locations
from policies.loader.discovery import Bundle, find_dag_files
from policies.loader.import_errors import ImportFailure, describe_job_failure, parse_import_error
from policies.loader.process_pool import JobFailure, run_jobs
from policies.policy.dag_processing import suspend_policies

if TYPE_CHECKING:
    from airflow.sdk import DAG


class LoadedDag[T](NamedTuple):
    dag_id: str
    #: The file that the DAG processor parses, which for a member of an archive is the archive.
    dag_file: str
    result: T


@dataclass
class LoadResult[T]:
    #: Every DAG file that was found.
    files: list[str]
    #: Whether the paths were whole bundles, as opposed to single files or subdirectories.
    has_whole_bundles: bool
    #: In the order of files and then of ids. An id can occur more than once.
    dags: list[LoadedDag[T]] = field(default_factory=list)
    errors: list[ImportFailure] = field(default_factory=list)
    #: The files that only the runtime of another language can parse.
    non_python_files: list[str] = field(default_factory=list)

    @functools.cached_property
    def results(self) -> dict[str, T]:
        """Return the result of `inspect_dag` by DAG id, from the first file that defines the id."""
        results: dict[str, T] = {}
        for dag in self.dags:
            results.setdefault(dag.dag_id, dag.result)
        return results


class _FileResult[T](NamedTuple):
    dags: list[LoadedDag[T]]
    errors: list[ImportFailure]
    secrets: set[str]


def load_dags[T](
    paths: Sequence[Path],
    inspect_dag: Callable[[DAG], T],
    *,
    dags_folder: Path | None = None,
    bundle_name: str | None = None,
    variables_file: Path | None = None,
    process_count: int | None = None,
    report_progress: Callable[[int, int], object] = lambda completed, total: None,
) -> LoadResult[T]:
    """Call `inspect_dag` on each DAG in the process of its file. It must return a picklable value.

    The errors come back masked, and `masker.mask_secrets` then knows the secrets that any file has read.
    """
    check_module_conflicts()  # Airflow has called it only if the policy is installed.
    variables = _read_variables(variables_file) if variables_file else {}
    secrets.register_variables(variables)
    bundles, has_whole_bundles = find_dag_files(paths, dags_folder, bundle_name)
    loaded = LoadResult[T](list(map(str, bundles)), has_whole_bundles)
    files = []
    for file, bundle in bundles.items():
        if needs_language_runtime(file, bundle.name):
            loaded.non_python_files.append(str(file))
        else:
            files.append(file)
    report_progress(0, len(files))
    parsing.preload_modules(files)
    local_roots = set(get_configured_bundles().values())

    def load_file(file: Path) -> _FileResult[T]:
        if bundles[file].root not in local_roots:
            parsing.set_dags_folder(bundles[file].root)
        return _load_file(file, bundles[file], variables, inspect_dag)

    results: dict[Path, _FileResult[T]] = {}
    jobs = run_jobs(load_file, files, process_count or os.process_cpu_count() or 1, parsing.get_file_timeout())
    with parsing.hide_database_engines(), contextlib.closing(jobs):
        for file, outcome in jobs:
            if isinstance(outcome, JobFailure):
                outcome = _FileResult([], [describe_job_failure(outcome, str(file))], set())
            results[file] = outcome
            report_progress(len(results), len(files))
    secrets.register_secrets(masker.get_secrets().union(*(result.secrets for result in results.values())))
    for file in files:
        loaded.dags += results[file].dags
        loaded.errors += [error._replace(message=masker.mask_secrets(error.message)) for error in results[file].errors]
    return loaded


def _read_variables(file: Path) -> dict[str, str]:
    try:
        return supervisor.read_variables(str(file))
    except Exception as error:  # The error of a file that does not parse quotes its lines, which can hold secrets.
        syntax_errors = getattr(error, "parse_errors", ())
        cause = f"line {syntax_errors[0].line_no} is invalid" if syntax_errors else str(error).rstrip(".")
        expectation = "Expected the output of `airflow variables export`."
        raise LoaderError(f"cannot read --variables {file}: {cause}. {expectation}") from None


def _load_file[T](
    file: Path, bundle: Bundle, variables: Mapping[str, str], inspect_dag: Callable[[DAG], T]
) -> _FileResult[T]:
    # Airflow collects a DAG twice if its hash changes after the `with` block, as it does when a task is added.
    dags: dict[int, tuple[DAG, LoadedDag[T]]] = {}

    def record_dag(dag: DAG) -> None:
        if id(dag) not in dags:
            dags[id(dag)] = dag, LoadedDag(dag.dag_id, str(file), inspect_dag(dag))

    suspend_policies()
    supervisor.install_supervisor_stub(variables)
    _make_segfaults_fatal()
    parsing.observe_construction(functools.partial(task_locations.record_stack, str(bundle.root)))
    parsing.observe_dags(record_dag)
    try:
        dag_ids, errors = parsing.parse_file(file, bundle.root, bundle.name)
    except BaseException as error:  # The parent can mask this only if it also gets the secrets.
        dag_ids, errors = set(), {(file, f"{type(error).__name__}: {error}")}
    return _FileResult(
        # A task policy or the serialization can reject a DAG after `inspect_dag` has seen it.
        sorted((dag for _, dag in dags.values() if dag.dag_id in dag_ids), key=lambda dag: dag.dag_id),
        [parse_import_error(text, str(source), str(file), str(bundle.root)) for source, text in sorted(errors)],
        masker.get_secrets(),
    )


def _make_segfaults_fatal() -> None:
    """Keep Airflow from handling SIGSEGV: its handler returns, so the fault would repeat until the timeout."""
    faulthandler.disable()
    set_handler = signal.signal
    signal.signal = lambda number, handler: set_handler(number, signal.SIG_DFL if number == signal.SIGSEGV else handler)  # type: ignore[assignment]
