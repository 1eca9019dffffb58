"""Record the calls of a TaskInstance method, on stock Airflow and with the package alike."""

import contextlib
import sys
from typing import NamedTuple

from airflow.models.taskinstance import TaskInstance


class Call(NamedTuple):
    task_id: str
    needs_expansion: bool
    #: The top-level package of the calling code.
    caller_package: str


@contextlib.contextmanager
def record_calls(method_name):
    """Yield a list that receives a `Call` for each call of `TaskInstance.<method_name>`."""
    calls, method = [], getattr(TaskInstance, method_name)

    def record_call(ti, *args, **kwargs):
        caller_package = sys._getframe(1).f_globals["__name__"].partition(".")[0]
        calls.append(Call(ti.task_id, ti.task.get_needs_expansion(), caller_package))
        return method(ti, *args, **kwargs)

    setattr(TaskInstance, method_name, record_call)
    try:
        yield calls
    finally:
        setattr(TaskInstance, method_name, method)
