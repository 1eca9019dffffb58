"""Find the sensors that wait for a task of their own DAG which cannot finish before they do. This runs at import."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import and_, or_
from typing import NamedTuple

from policies.model.bitmasks import assign_bits
from policies.model.graph import Graph, Task

#: The trigger rules under which one upstream task suffices to start a task.
_ANY_UPSTREAM_RULES = ("one_success", "one_failed", "one_done")


class OwnWait(NamedTuple):
    """A sensor that waits for tasks of its own DAG, in its own run or a later one."""

    sensor_id: str
    target_ids: Sequence[str]
    is_later_run: bool


class Deadlock(NamedTuple):
    sensor_id: str
    target_id: str
    #: The tasks of the sensor's run that cannot finish, from the sensor on. Each waits for its predecessor.
    path: tuple[str, ...]
    #: For a later run, the task whose `depends_on_past` or `wait_for_downstream` waits for the end of `path`.
    ordering_id: str | None = None


def list_required_upstream_ids(task: Task) -> tuple[str, ...]:
    """List the direct upstream tasks that must each finish before `task` can run."""
    has_alternatives = task.trigger_rule in _ANY_UPSTREAM_RULES and len(task.upstream_ids) > 1
    return () if has_alternatives or task.trigger_rule == "always" else task.upstream_ids


def find_deadlocks(graph: Graph, waits: Sequence[OwnWait]) -> Iterator[Deadlock]:
    # In a loop, the state of an earlier iteration can satisfy the sensor.
    bits = assign_bits(dict.fromkeys(wait.sensor_id for wait in waits if not graph.tasks[wait.sensor_id].is_in_loop))
    same_run_masks = _propagate_blocking(graph, bits)
    ordering_masks = {
        task.id: reduce(or_, (same_run_masks[task_id] for task_id in _list_past_dependencies(graph, task)))
        for task in graph.tasks.values()
        if task.depends_on_past
    }
    later_run_masks = _propagate_blocking(graph, ordering_masks)
    for sensor_id, target_ids, is_later_run in waits:
        bit, masks = bits.get(sensor_id, 0), later_run_masks if is_later_run else same_run_masks
        if (target_id := next((task_id for task_id in target_ids if masks[task_id] & bit), None)) is None:
            continue
        blocked_id, ordering_id = target_id, None
        if is_later_run:
            ordering_id = _trace_blocking(graph, target_id, bit, later_run_masks, ordering_masks)[0]
            past_ids = _list_past_dependencies(graph, graph.tasks[ordering_id])
            blocked_id = next(task_id for task_id in past_ids if same_run_masks[task_id] & bit)
        yield Deadlock(sensor_id, target_id, _trace_blocking(graph, blocked_id, bit, same_run_masks, bits), ordering_id)


def _list_past_dependencies(graph: Graph, task: Task) -> list[str]:
    return [task.id, *(graph.downstream_ids[task.id] if task.wait_for_downstream else ())]


def _propagate_blocking(graph: Graph, source_masks: Mapping[str, int]) -> dict[str, int]:
    """Return, for each task, the bits of the sources that prevent it from running while they are unfinished."""
    masks: dict[str, int] = {}
    for task in graph.tasks.values():
        upstream_masks = [masks[task_id] for task_id in task.upstream_ids if task.trigger_rule != "always"] or [0]
        combine = and_ if task.trigger_rule in _ANY_UPSTREAM_RULES else or_
        masks[task.id] = source_masks.get(task.id, 0) | reduce(combine, upstream_masks)
    return masks


def _trace_blocking(
    graph: Graph, task_id: str, bit: int, masks: Mapping[str, int], source_masks: Mapping[str, int]
) -> tuple[str, ...]:
    """Return a path of blocked tasks from a source of `bit` to `task_id`."""
    path = [task_id]
    while not source_masks.get(path[-1], 0) & bit:
        path.append(next(each for each in graph.tasks[path[-1]].upstream_ids if masks[each] & bit))
    return tuple(reversed(path))
