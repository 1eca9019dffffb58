"""A gate's decision, and the function that applies it. The guard and the scheduler's skip check share both."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, Protocol, TypeIs

from policies.model.formatting import format_command

#: The XCom in which Airflow's `SkipMixin` stores a decision.
SKIPMIXIN_KEY = "skipmixin_key"


class Decision(NamedTuple):
    """The tasks that one task instance of a gate told Airflow to skip."""

    skipped: frozenset[str] = frozenset()
    #: The direct downstream tasks that a branch follows; it skips the others. None if the gate is not a branch.
    followed: frozenset[str] | None = None
    #: The task instances that `skipguard force` exempted, by `format_instance_label`, each with the audit note.
    forced: Mapping[str, str] = {}

    def skips(self, task_id: str, map_index: int, *, is_direct_downstream: bool) -> bool:
        """Return whether the decision skips this task instance."""
        if self.forced and self._is_forced(task_id, map_index):
            return False
        if is_direct_downstream and self.followed is not None:
            return task_id not in self.followed
        return task_id in self.skipped

    def _is_forced(self, task_id: str, map_index: int) -> bool:
        if task_id in self.forced:
            return True
        if map_index >= 0:
            return format_instance_label(task_id, map_index) in self.forced
        # An unexpanded task must expand before its forced map index can run.
        return any(label.startswith(f"{task_id}[") for label in self.forced)


class Operator(Protocol):
    """The members that an operator has both on a worker and in a stored DAG."""

    @property
    def task_id(self) -> str: ...

    @property
    def upstream_task_ids(self) -> Collection[str]: ...

    def get_needs_expansion(self) -> bool: ...

    def get_closest_mapped_task_group(self) -> object: ...


def find_skipping_gate[GateT: Operator](
    task: Operator, map_index: int, gates: Iterable[GateT], read_decisions: Callable[[GateT, int], Iterable[Decision]]
) -> GateT | None:
    """Return the first of the upstream `gates` whose decision skips this task instance.

    `read_decisions(gate, gate_map_index)` returns the decisions of the gate's relevant loop iterations.
    """
    for gate in gates:
        if (gate_map_index := get_gate_map_index(gate, task, map_index)) is None:
            continue
        is_direct = gate.task_id in task.upstream_task_ids
        decisions = read_decisions(gate, gate_map_index)
        if any(decision.skips(task.task_id, map_index, is_direct_downstream=is_direct) for decision in decisions):
            return gate
    return None


def get_gate_map_index(gate: Operator, task: Operator, map_index: int) -> int | None:
    """Return the map index of the instance of `gate` that decides for `task` at `map_index`, or None if none does."""
    if not gate.get_needs_expansion():
        return -1
    # As in Airflow, an expanded gate decides for the same map index of a direct downstream task, or within its group.
    group = gate.get_closest_mapped_task_group()
    shares_group = group is not None and group is task.get_closest_mapped_task_group()
    return map_index if map_index >= 0 and (shares_group or gate.task_id in task.upstream_task_ids) else None


def format_instance_label(task_id: str, map_index: int) -> str:
    """Return `load` for an unmapped task instance, and `load[3]` for map index 3."""
    return task_id if map_index < 0 else f"{task_id}[{map_index}]"


def format_skip_reason(gate_id: str, dag_id: str, run_id: str, task_id: str, map_index: int) -> str:
    force_command = format_command("force", [dag_id, run_id, task_id], map_index)
    return (
        f"The gate `{gate_id}` skipped this task in this run. To run it, clear `{gate_id}` with its downstream "
        f"tasks so that it decides again, or use: {force_command}"
    )


def parse_decision(value: object) -> Decision | None:
    """Parse the value of `SKIPMIXIN_KEY`. Return None for a malformed value, which Airflow ignores too."""
    if not isinstance(value, dict):
        return None
    skipped = _unwrap_collection(value.get("skipped", ()))
    if not is_task_id_collection(skipped):
        return None
    if "followed" not in value:
        return Decision(frozenset(skipped))
    followed = _unwrap_collection(value["followed"])
    return Decision(frozenset(skipped), frozenset(followed)) if is_task_id_collection(followed) else None


def is_task_id_collection(value: object) -> TypeIs[list[str] | tuple[str, ...] | set[str] | frozenset[str]]:
    return isinstance(value, list | tuple | set | frozenset) and all(isinstance(item, str) for item in value)


def _unwrap_collection(value: object) -> object:
    # The scheduler reads an XCom as plain JSON, in which Airflow's serde wraps a tuple or a set in a mapping.
    return value.get("__data__") if isinstance(value, dict) else value
