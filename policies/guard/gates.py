"""Classify an operator by the tasks that its decision can name. An unknown gate can name every downstream task."""

import functools
from enum import Enum, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow.sdk.types import Operator

_BRANCH_CLASS_NAMES = frozenset({"BranchMixIn", "BranchSQLOperator"})


class GateReach(Enum):
    #: The direct downstream tasks of a branch whose decision Airflow's scheduler applies again itself.
    BRANCH = auto()
    DIRECT_DOWNSTREAM = auto()
    ALL_DOWNSTREAM = auto()


def get_gate_reach(task: Operator) -> GateReach | None:
    """Return None for a task that is not a gate."""
    is_mapped = task.is_mapped
    operator_class = getattr(task, "operator_class") if is_mapped else type(task)  # noqa: B009
    if (default_reach := _get_class_reach(operator_class)) is None:
        return None
    options = getattr(task, "partial_kwargs") if is_mapped else vars(task)  # noqa: B009
    ignores_rules = options.get("ignore_downstream_trigger_rules")
    if ignores_rules is True:
        return GateReach.ALL_DOWNSTREAM
    if default_reach is GateReach.DIRECT_DOWNSTREAM and task.inherits_from_skipmixin and not _is_in_loop(task):
        return GateReach.BRANCH
    return GateReach.DIRECT_DOWNSTREAM if ignores_rules is False else default_reach


def _is_in_loop(task: Operator) -> bool:
    # Airflow's scheduler does not reliably apply a branch's decision again within a loop iteration.
    group = task.task_group
    while group is not None and type(group).__name__ != "LoopTaskGroup":
        group = group.parent_group
    return group is not None


@functools.lru_cache(maxsize=512)
def _get_class_reach(operator_class: type) -> GateReach | None:
    # Airflow has two unrelated classes named SkipMixin, and comparing names imports no provider.
    base_names = {base.__name__ for base in operator_class.__mro__}
    if "SkipMixin" not in base_names:
        return None
    return GateReach.DIRECT_DOWNSTREAM if base_names & _BRANCH_CLASS_NAMES else GateReach.ALL_DOWNSTREAM
