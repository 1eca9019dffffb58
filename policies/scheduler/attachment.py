"""Wrap Airflow's methods when their modules are imported. Airflow has no extension point that can veto scheduling.

This module is imported during `import airflow`, so it imports the checks only when a wrapped method is first called.
"""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType

import wrapt

from policies.airflow_compat.fallback import report_fallback

#: Each module, the method to wrap in it, and the module of this package and function that wrap it.
_WRAPPED_METHODS = (
    ("airflow.models.taskinstance", "TaskInstance.get_failed_dep_statuses", "wrappers", "get_failed_dep_statuses"),
    ("airflow.ti_deps.deps.prev_dagrun_dep", "PrevDagrunDep.get_dep_statuses", "wrappers", "get_past_dep_statuses"),
    ("airflow.models.dagrun", "DagRun.update_state", "wrappers", "update_state"),
    ("airflow.jobs.job", "Job.prepare_for_execution", "activation", "record_scheduler_start"),
)

_attachment_errors: list[Exception] = []


@functools.cache
def attach_checks() -> None:
    """Register the wrappers. A second call does nothing."""
    for airflow_module_name, method_path, module_name, function_name in _WRAPPED_METHODS:
        hook = functools.partial(_wrap_method, method_path, module_name, function_name)
        wrapt.register_post_import_hook(hook, airflow_module_name)


def find_inactive_reason() -> str | None:
    """Run the self-check. Return why the checks cannot work on this Airflow, or None if they can."""
    checks = _import_module("wrappers")
    errors = [checks] if isinstance(checks, Exception) else _attachment_errors
    return "; ".join(f"{type(error).__name__}: {error}" for error in errors) or None


def _wrap_method(method_path: str, module_name: str, function_name: str, airflow_module: ModuleType) -> None:
    def call_wrapper(
        wrapped: Callable[..., object], instance: object, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> object:
        module = _import_module(module_name)
        if isinstance(module, Exception):
            report_fallback("self-check", "*", module.with_traceback(None))
            return wrapped(*args, **kwargs)
        return getattr(module, function_name)(wrapped, instance, args, kwargs)

    try:
        wrapt.wrap_function_wrapper(airflow_module, method_path, call_wrapper)
    except Exception as error:  # An error here would fail the import of Airflow's module.
        _attachment_errors.append(error)
        report_fallback("self-check", "*", error)


@functools.cache
def _import_module(name: str) -> ModuleType | Exception:
    try:
        return importlib.import_module(f"{__package__}.{name}")
    except Exception as error:  # An Airflow internal has moved.
        return error
