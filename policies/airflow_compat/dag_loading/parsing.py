"""The steps by which the DAG processor reaches its verdict on one file."""

import contextlib
import importlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple, cast

import structlog
from airflow import plugins_manager, settings
from airflow.configuration import conf
from airflow.dag_processing.collection import _reject_dags_with_unloadable_timetables
from airflow.dag_processing.dagbag import BundleDagBag, DagBag
from airflow.dag_processing.processor import _serialize_dags
from airflow.policies import hookimpl
from airflow.sdk import DAG
from airflow.sdk.definitions._internal.abstractoperator import AbstractOperator
from airflow.sdk.execution_time.supervisor import block_orm_access
from airflow.utils.dag_version_inflation_checker import check_dag_file_stability
from airflow.utils.file import iter_airflow_imports

from policies.airflow_compat.dag_loading.warm_up import is_pre_import_enabled, warm_up_caches


class ParseResult(NamedTuple):
    #: The DAGs that Airflow would store.
    dag_ids: set[str]
    #: Each import error, with the file or the archive member that has it.
    errors: set[tuple[Path, str]]


def get_file_timeout() -> float:
    """Return the seconds after which the DAG processor kills the process of a file."""
    return conf.getfloat("dag_processor", "dag_file_processor_timeout")


def preload_modules(files: Iterable[Path]) -> None:
    """Import what the DAG processor does before it forks: the plugins, and the Airflow modules that `files` name."""
    plugins_manager.ensure_plugins_loaded()
    if is_pre_import_enabled():
        for module in sorted({module for file in files for module in iter_airflow_imports(str(file))}):
            with contextlib.suppress(Exception):  # The file's own process reports the same error.
                importlib.import_module(module)
    warm_up_caches()


@contextlib.contextmanager
def hide_database_engines() -> Iterator[None]:
    """Keep Airflow from rebuilding its connection pools in each fork, where `parse_file` blocks them anyway."""
    engines = {name: vars(settings).get(name) for name in ("engine", "async_engine")}
    vars(settings).update(dict.fromkeys(engines))
    try:
        yield
    finally:
        vars(settings).update(engines)


def parse_file(file: Path, bundle_root: Path, bundle_name: str) -> ParseResult:
    """Import `file` and serialize its DAGs. This changes the process irreversibly."""
    os.environ["_AIRFLOW_PROCESS_CONTEXT"] = "client"
    block_orm_access()  # type: ignore[no-untyped-call]
    # At any other level, this check only warns.
    if conf.get("dag_processor", "dag_version_inflation_check_level") == "error" and (
        inflation_errors := check_dag_file_stability(file).get_error_format_dict(file, None)  # type: ignore[no-untyped-call]
    ):
        return ParseResult(set(), set(inflation_errors.items()))
    bag = BundleDagBag(file, bundle_path=bundle_root, bundle_name=bundle_name, load_op_links=False, collect_dags=False)
    bag.import_errors = recorder = _ErrorRecorder()
    bag.process_file(file, safe_mode=conf.getboolean("core", "dag_discovery_safe_mode"))  # type: ignore[no-untyped-call]
    dag_ids = set(bag.dags)
    for dag in bag.dags.values():
        for message in _find_serialization_errors(cast("DAG", dag), bundle_name):
            recorder[dag.fileloc] = message
            dag_ids.discard(dag.dag_id)
    return ParseResult(dag_ids, {(bundle_root / location, message) for location, message in recorder.history})


def set_dags_folder(directory: Path) -> None:
    settings.DAGS_FOLDER = os.environ["AIRFLOW__CORE__DAGS_FOLDER"] = str(directory)


def observe_dags(callback: Callable[[DAG], None]) -> None:
    """Call `callback` where our `dag_policy` runs: after other DAG policies, and before any task policy."""

    class Observer:
        @staticmethod
        @hookimpl(trylast=True)
        def dag_policy(dag: DAG) -> None:
            callback(dag)

    settings.get_policy_plugin_manager().register(Observer)


def observe_construction(callback: Callable[[object], None]) -> None:
    """Call `callback` with each new DAG and operator, mapped or copied ones included, before its `__init__`."""

    def patch_class(base: type) -> None:
        def create_instance(cls: type, *args: object, **kwargs: object) -> object:
            create = super(base, cls).__new__  # type: ignore[arg-type]
            instance: object = create(cls) if create is object.__new__ else create(cls, *args, **kwargs)
            callback(instance)
            return instance

        base.__new__ = staticmethod(create_instance)  # type: ignore[assignment,method-assign]

    patch_class(AbstractOperator)
    patch_class(DAG)


class _ErrorRecorder(dict[str, str]):
    """Keep every error. Airflow keeps only a file's last one, and takes the file's DAGs in no fixed order."""

    def __init__(self) -> None:
        self.history: list[tuple[str, str]] = []

    def __setitem__(self, location: str, message: str) -> None:
        self.history.append((location, message))
        super().__setitem__(location, message)


def _find_serialization_errors(dag: DAG, bundle_name: str) -> list[str]:
    bag = cast("DagBag", SimpleNamespace(dags={dag.dag_id: dag}))
    serialized_dags, errors = _serialize_dags(bag, structlog.get_logger())
    timetable_errors: dict[tuple[str, str], str] = {}
    _reject_dags_with_unloadable_timetables(bundle_name, serialized_dags, timetable_errors)
    return [*errors.values(), *timetable_errors.values()]
