"""The two instance attributes through which a worker calls the guard."""

import copy
import inspect
import operator
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Self, SupportsIndex, cast

from policies.airflow_compat.fallback import report_fallback

if TYPE_CHECKING:
    from airflow.sdk import Context
    from airflow.sdk.types import Operator


class _MethodOverride:
    """A callable that overrides a method on one operator. It pickles as what it replaced."""

    __slots__ = ("replaced", "task")
    method_name: ClassVar[str]

    def __init__(self, task: Operator, replaced: Callable[..., object] | None) -> None:
        self.task = task
        #: The instance attribute that the author or another policy had set.
        self.replaced = replaced

    def get_original(self) -> Callable[..., object]:
        return self.replaced or getattr(type(self.task), self.method_name, _do_nothing).__get__(self.task)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return type(self)(copy.deepcopy(self.task, memo), copy.deepcopy(self.replaced, memo))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        # A virtualenv operator pickles the whole DAG, for an interpreter that may lack this package.
        if self.replaced is not None:
            return operator.getitem, ((self.replaced,), 0)
        # The operator's attributes are restored afterwards, so this finds the method of its class, if it has one.
        return getattr, (self.task, self.method_name, None)


class GuardHook(_MethodOverride):
    """`pre_execute`: run the guard, and then the author's `pre_execute`."""

    __slots__ = ()
    method_name = "pre_execute"

    def __call__(self, context: Context) -> None:
        _run_guard(self.task, context)
        if inspect.isgeneratorfunction(original := self.get_original()):
            from policies.airflow_compat.worker import create_executable_runner

            # Airflow's runner collects the asset metadata that a hook yields.
            create_executable_runner(original, context["outlet_events"], logger=self.task.log).run(context)
        else:
            original(context)


class PrepareHook(_MethodOverride):
    """`prepare_for_execution`: run the guard ahead of its `pre_execute` slot.

    Airflow renders templates, unmaps the task and calls the `pre_execute=` argument before it calls the method.
    Each of those can fail, or start work, for want of a skipped task's output.
    """

    __slots__ = ()
    method_name = "prepare_for_execution"

    def __call__(self) -> Operator:
        has_run = _run_guard(self.task, None)
        prepared = cast("Operator", self.get_original()())
        # Airflow returns a mapped task itself, and later unmaps it to an operator that has neither attribute.
        if prepared is not self.task:
            attributes = vars(prepared)
            for name, hook in list(attributes.items()):
                if type(hook) in (GuardHook, PrepareHook):
                    del attributes[name]
                    if not has_run:  # The shallow copy needs hooks that are bound to it.
                        attributes[name] = type(hook)(prepared, hook.replaced)
                    elif hook.replaced is not None:
                        attributes[name] = hook.replaced
        return prepared


def _do_nothing(task: Operator, context: Context) -> None:
    """Replace `pre_execute` on a mapped operator, which has no such method."""


def _run_guard(task: Operator, context: Context | None) -> bool:
    """Raise AirflowSkipException if a decision skips the running task. Return False outside that task's context."""
    # `airflow tasks test` runs one task whatever the states around it.
    if sys.argv[1:3] == ["tasks", "test"]:
        return True
    try:
        from policies.guard.decision_check import check_decisions
    except ImportError as error:
        report_fallback("guard", task.dag_id, error)
        return True
    return check_decisions(task, context)
