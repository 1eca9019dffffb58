"""The two cluster policies, and the `airflow.policy` entry point.

Airflow imports this module during `import airflow`, in every process. An import here slows them all, and an error
here stops them all, so the implementation is imported on first use.
"""

import contextlib
import os
import sys
from typing import TYPE_CHECKING

import pluggy

from policies.config.module_conflicts import check_module_conflicts
from policies.scheduler.attachment import attach_checks

if TYPE_CHECKING:
    from airflow.sdk import DAG
    from airflow.sdk.types import Operator

# Airflow and pluggy evaluate the annotations of a policy, so those below are strings.
_policy = pluggy.HookimplMarker("airflow.policy")


@_policy(trylast=True)
def dag_policy(dag: "DAG") -> None:  # noqa: UP037
    """Lint the DAG, and refuse it if it cannot work."""
    from policies.policy.dag_processing import process_dag

    process_dag(dag)


@_policy(trylast=True)
def task_policy(task: "Operator") -> None:  # noqa: UP037
    """Install the guard on the task if a gate's decision can name it."""
    from policies.policy.dag_processing import process_task

    process_task(task)


def _preload_modules() -> None:
    """Load once, in an Airflow service, what the fork for each parse and each task would load again."""
    if "airflow.cli.cli_parser" in sys.modules:
        with contextlib.suppress(Exception):  # The child process gets the same error, and logs it.
            from policies.policy.preload import prepare_for_fork

            prepare_for_fork()


check_module_conflicts()
attach_checks()
os.register_at_fork(before=_preload_modules)
