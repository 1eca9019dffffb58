"""What the two policies do to a DAG while Airflow parses it. Only a lint error refuses a DAG."""

import os
from typing import TYPE_CHECKING

from policies.airflow_compat.fallback import report_fallback
from policies.config.overrides import get_scope
from policies.config.settings import load_settings
from policies.guard.installation import find_guarded_task_ids, install_guard
from policies.model.runtime_modes import RuntimeOverrides

if TYPE_CHECKING:
    from airflow.sdk import DAG
    from airflow.sdk.types import Operator

#: The attribute that marks a processed DAG. It is None until the first task, and then holds the guarded task ids.
PROCESSED_ATTRIBUTE = "_skipguard_guarded_ids"

_is_suspended = False


def suspend_policies() -> None:
    """Make both policies do nothing in this process, however they are installed."""
    global _is_suspended
    _is_suspended = True


def process_dag(dag: DAG) -> None:
    """Lint `dag`, and store its `runtime` overrides in it. A second call does nothing."""
    if _is_suspended or PROCESSED_ATTRIBUTE in vars(dag):
        return
    try:
        scope = get_scope(dag)
        if stored_overrides := scope.runtime_overrides.to_default_args():
            dag.default_args = {**dag.default_args, **stored_overrides}
        # A refusal on a worker would strand a task that the scheduler has already accepted.
        needs_lint = scope.is_lint_enabled and "_AIRFLOW_PARSING_CONTEXT_TASK_ID" not in os.environ
        if needs_lint:
            from policies.policy.import_reporting import lint_dag
    except Exception as error:
        report_fallback("dag-policy", dag.dag_id, error)
    else:
        if needs_lint:
            lint_dag(dag, scope)
    vars(dag)[PROCESSED_ATTRIBUTE] = None


def process_task(task: Operator) -> None:
    """Install the guard on `task` if a gate's decision can name it."""
    if _is_suspended or (dag := task.get_dag()) is None:
        return
    # The graph is read at the first task, because another package's `dag_policy` may run after ours and change it.
    if (guarded_ids := vars(dag).get(PROCESSED_ATTRIBUTE)) is None:
        process_dag(dag)
        guarded_ids = vars(dag)[PROCESSED_ATTRIBUTE] = _find_guarded_ids(dag)
    if task.task_id in guarded_ids:
        install_guard(task)


def _find_guarded_ids(dag: DAG) -> frozenset[str]:
    try:
        if not (task_ids := find_guarded_task_ids(dag)):
            return task_ids
        overrides, default_mode = RuntimeOverrides.from_default_args(dag.default_args), load_settings().runtime
        return frozenset(task_id for task_id in task_ids if overrides.get_mode(task_id, default_mode) != "off")
    except Exception as error:
        report_fallback("task-policy", dag.dag_id, error)
        return frozenset()
