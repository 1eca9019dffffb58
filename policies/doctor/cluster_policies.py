"""Check that Airflow calls our cluster policies in this process, and that no other policy removes the guard."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, NamedTuple

from policies.airflow_compat import diagnostics
from policies.doctor.results import Check, Diagnosis, Status, format_exception
from policies.guard.installation import has_guard
from policies.policy.dag_processing import PROCESSED_ATTRIBUTE
from policies.reader.callable_analysis import get_referenced_names

if TYPE_CHECKING:
    from airflow.sdk import DAG

_ENTRY_POINT = "entry point"
_LOCAL_SETTINGS = "airflow_local_settings"
_OUR_MODULE = "policies.cluster_policy"


class _Policy(NamedTuple):
    """One implementation of `dag_policy` or `task_policy`."""

    hook_name: str
    function: Callable[..., object]
    installation_method: str
    #: The entry point's name and module, or the path of the local settings.
    origin: str

    def __str__(self) -> str:
        return f"{self.hook_name} of {self.installation_method} ({self.origin})"


def check_policy(diagnosis: Diagnosis) -> Iterator[Check]:
    our_policies = list(filter(_calls_skipguard, _list_policies()))
    origins = dict(sorted({(policy.installation_method, policy.origin) for policy in our_policies}, reverse=True))
    diagnosis.ways = list(origins)
    methods = " and ".join(f"{method} ({origin})" for method, origin in origins.items())
    settings_file = _get_local_settings_file()
    fix = "Install the package with pip, or " + (
        f"export or call its `dag_policy` and `task_policy` in {settings_file}."
        if settings_file
        else "copy airflow_local_settings.py and policies/ into $AIRFLOW_HOME/config."
    )
    if not our_policies:
        message = f"Not active: no entry point and no {_LOCAL_SETTINGS}.py calls skipguard."
        yield Check("policy", Status.PROBLEM, message, fix)
    elif all(policy.hook_name != "task_policy" for policy in our_policies):
        yield Check("policy", Status.PROBLEM, f"No task is guarded: {methods} leaves out `task_policy`.", fix)
    else:
        diagnosis.active = not diagnosis.count_problems("airflow")
        note = " It applies once." if len(origins) > 1 else ""
        yield Check("policy", Status.OK, f"Installed through {methods}.{note}")


def check_conflicts(diagnosis: Diagnosis) -> Iterator[Check]:
    if not diagnosis.active:
        return
    policies = _list_policies()
    dag = diagnostics.build_sample_dag()
    checks: dict[_Policy, Check] = {}
    guarded_count = 0
    for policy, argument in _list_calls(policies, dag):
        try:
            policy.function(argument)
        except Exception as error:  # A policy refuses a DAG by raising.
            message = f"{policy} refused a sample DAG, so it could not be checked: {format_exception(error)}"
            checks.setdefault(policy, Check("conflicts", Status.WARNING, message))
        previous_count, guarded_count = guarded_count, sum(map(has_guard, dag.tasks))
        if guarded_count < previous_count:
            message = f"{policy} replaces the guard's `prepare_for_execution`, so a skipped task may run on a worker."
            fix = "Run that policy before skipguard's `task_policy`. If installed only with pip, skipguard runs last."
            checks[policy] = Check("conflicts", Status.PROBLEM, message, fix)
    if checks:
        yield from checks.values()
    elif others := [str(policy) for policy in policies if not _is_skipguard_object(policy.function)]:
        yield Check("conflicts", Status.OK, f"These leave a sample DAG's guard in place: {'; '.join(others)}.")
    else:
        yield Check("conflicts", Status.OK, "No other DAG or task policy is installed.")


def _get_local_settings_file() -> str | None:
    return getattr(sys.modules.get(_LOCAL_SETTINGS), "__file__", None)


def _list_policies() -> list[_Policy]:
    return [
        _Policy(hook_name, hook.function, _LOCAL_SETTINGS, str(_get_local_settings_file()))
        if diagnostics.is_local_settings(hook)
        else _Policy(hook_name, hook.function, _ENTRY_POINT, f"{hook.plugin_name} = {hook.function.__module__}")
        for hook_name in ("dag_policy", "task_policy")
        for hook in diagnostics.list_hook_implementations(hook_name)
    ]


def _list_calls(policies: Sequence[_Policy], dag: DAG) -> list[tuple[_Policy, object]]:
    """Return each call that Airflow makes when it loads `dag`, with its argument."""
    arguments = [("dag_policy", dag), *(("task_policy", task) for task in dag.tasks)]
    return [(policy, argument) for name, argument in arguments for policy in policies if policy.hook_name == name]


def _calls_skipguard(policy: _Policy) -> bool:
    """Return whether `policy` is one of ours, or a site's function that calls one."""
    if _is_skipguard_object(policy.function):
        return True
    dag = diagnostics.build_sample_dag()
    try:
        for _, argument in _list_calls([policy], dag):
            policy.function(argument)
    except Exception as error:
        # A site's policy can refuse the sample DAG before it calls ours. Then only its code can tell.
        module_names = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)}
        return _OUR_MODULE in module_names or _references_skipguard(diagnostics.get_site_function(policy.function))
    return PROCESSED_ATTRIBUTE in vars(dag)


def _references_skipguard(function: object) -> bool:
    if not isinstance(function, FunctionType):
        return False
    names = get_referenced_names(function.__code__)
    return "policies" in names or any(_is_skipguard_object(function.__globals__.get(name)) for name in names)


def _is_skipguard_object(value: object) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in ("policies", _OUR_MODULE)
    return isinstance(value, FunctionType) and value.__module__ == _OUR_MODULE
