"""The Airflow internals that the guard uses. The imports are the list that the self-check verifies; none is ORM."""

from typing import TYPE_CHECKING

from airflow.sdk import get_current_context
from airflow.sdk.bases.xcom import BaseXCom
from airflow.sdk.definitions._internal.loop import is_loop_task_read_from_outside
from airflow.sdk.exceptions import AirflowSkipException
from airflow.sdk.execution_time.callback_runner import create_executable_runner
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

if TYPE_CHECKING:
    from airflow.sdk.types import RuntimeTaskInstanceProtocol

__all__ = [
    "AirflowSkipException",
    "BaseXCom",
    "create_executable_runner",
    "get_current_context",
    "is_loop_task_read_from_outside",
    "is_resuming",
]

if not hasattr(RuntimeTaskInstance, "_ti_context_from_server"):
    raise ImportError("RuntimeTaskInstance has no attribute '_ti_context_from_server'")


def is_resuming(ti: RuntimeTaskInstanceProtocol) -> bool:
    """Return whether this process resumes the task after a deferral."""
    server_context = ti._ti_context_from_server if isinstance(ti, RuntimeTaskInstance) else None
    return bool(server_context and server_context.next_method)
