"""Find the tasks that need the guard, and install it. This runs on every parse."""

from typing import TYPE_CHECKING

from policies.guard.gates import GateReach, get_gate_reach
from policies.guard.hook import GuardHook, PrepareHook

if TYPE_CHECKING:
    from airflow.sdk import DAG
    from airflow.sdk.types import Operator


def find_guarded_task_ids(dag: DAG) -> frozenset[str]:
    """Return the tasks that a gate's decision can name, other than teardowns."""
    tasks = dag.task_dict
    direct_ids: set[str] = set()
    stack: list[str] = []
    for task in tasks.values():
        if (reach := get_gate_reach(task)) is GateReach.ALL_DOWNSTREAM:
            stack += task.downstream_task_ids
        elif reach is GateReach.DIRECT_DOWNSTREAM:
            direct_ids.update(task.downstream_task_ids)
        elif reach is GateReach.BRANCH:
            direct_ids.update(task_id for task_id in task.downstream_task_ids if _needs_record(tasks[task_id]))
    visited_ids = set(stack)
    while stack:
        new_ids = tasks[stack.pop()].downstream_task_ids - visited_ids
        visited_ids |= new_ids
        stack += new_ids
    return frozenset(task_id for task_id in visited_ids | direct_ids if not tasks[task_id].is_teardown)


def _needs_record(task: Operator) -> bool:
    """Return whether a branch's decision record can skip `task` although its `skipmixin_key` follows it.

    The scheduler cannot read a record that is in a custom XCom backend.
    """
    return task.depends_on_past or task.get_needs_expansion()


def install_guard(task: Operator) -> None:
    """Install the guard as instance attributes, which Airflow does not serialize. A second call does nothing."""
    attributes = vars(task)
    if type(replaced := attributes.get("prepare_for_execution")) is not PrepareHook:
        attributes["prepare_for_execution"] = PrepareHook(task, replaced)
        attributes["pre_execute"] = GuardHook(task, attributes.get("pre_execute"))


def has_guard(task: Operator) -> bool:
    return type(vars(task).get("prepare_for_execution")) is PrepareHook
