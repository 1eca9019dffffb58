"""Find cycles of tasks that wait for each other across DAGs.

Each wait shifts the logical date by its `execution_delta`. A cycle whose deltas sum to zero returns to the same run,
and one with a negative sum leads to ever later runs. Neither finishes. A positive sum leads to earlier runs, and ends.
"""

import functools
import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from datetime import timedelta
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import networkx

from policies.reader.external_sensors import ExternalTarget
from policies.sensors.dag_collection import (
    DagCollection,
    DagSummary,
    DateLookup,
    DateSamples,
    DeclaredSchedule,
    Sensor,
    Trigger,
    UncheckedReason,
)
from policies.sensors.date_sampling import list_sample_runs
from policies.sensors.deadlocks import list_required_upstream_ids
from policies.sensors.schedules import Schedule, get_timeline

#: A DAG id, and the id of a task or task group in it, or an empty string for the whole run.
type _Node = tuple[str, str]

_components_by_collection: WeakKeyDictionary[DagCollection, Mapping[str, int]] = WeakKeyDictionary()


class Wait(NamedTuple):
    """A sensor, or a TriggerDagRunOperator that waits for completion."""

    dag_id: str
    task_id: str
    target_dag_id: str
    #: A task or task group, or an empty string for the whole run.
    target_id: str
    delta: timedelta
    #: Whether `delta` is an `execution_delta`, and so is also known at import.
    is_literal: bool


def are_mutually_dependent(collection: DagCollection, dag_id: str, target_id: str) -> bool:
    """Return whether a target of a sensor in `dag_id` also waits for that DAG, directly or through others."""
    components = _get_components(collection)
    return components[dag_id] == components[target_id]


def find_wait_cycles(collection: DagCollection) -> Iterator[list[Wait]]:
    """Yield one cycle that never finishes from each strongly connected set of tasks that has any."""
    waits = [wait for dag in collection.summaries for wait in _iter_waits(collection, dag)]
    graph: networkx.DiGraph[_Node] = networkx.DiGraph()
    for dag in filter(None, map(collection.get_dag, dict.fromkeys(wait.dag_id for wait in waits))):
        graph.add_edges_from(_iter_dependencies(dag), weight=0)
    # Of parallel waits, the last and smallest remains. Subtracting 1 makes a cycle whose deltas sum to zero negative.
    for wait in sorted(waits, key=lambda wait: wait.delta, reverse=True):
        weight = wait.delta // timedelta.resolution * (len(waits) + 1) - 1
        graph.add_edge((wait.dag_id, wait.task_id), (wait.target_dag_id, wait.target_id), weight=weight, wait=wait)
    for nodes in networkx.strongly_connected_components(graph):
        # Sorting makes the reported cycle independent of the hash seed.
        edges = [edge for edge in graph.edges(sorted(nodes), data=True) if edge[1] in nodes]
        if edges and (cycle := _find_negative_cycle(networkx.DiGraph(edges), min(nodes))):
            cycle_waits = list(filter(None, (graph.edges[edge].get("wait") for edge in pairwise(cycle))))
            first_index = cycle_waits.index(min(cycle_waits))
            yield cycle_waits[first_index:] + cycle_waits[:first_index]


def _find_negative_cycle(component: networkx.DiGraph[_Node], source: _Node) -> list[_Node] | None:
    """Run Bellman-Ford until the predecessors form a cycle. `networkx.find_negative_cycle` fails on some graphs."""
    distances, predecessors = {source: 0}, dict[_Node, list[_Node]]()
    queue, step_count = OrderedDict.fromkeys([source]), 0
    while queue:
        node, _ = queue.popitem(last=False)
        for successor, edge in component[node].items():
            if (distance := distances[node] + edge["weight"]) < distances.get(successor, math.inf):
                distances[successor], predecessors[successor], queue[successor] = distance, [node], None
        if (step_count := step_count + 1) % len(component) == 0:
            try:
                TopologicalSorter(predecessors).prepare()
            except CycleError as error:
                return list(error.args[1])
    return None


def _get_components(collection: DagCollection) -> Mapping[str, int]:
    """Number the sets of DAGs that wait for each other."""
    if collection not in _components_by_collection:
        graph: networkx.DiGraph[str] = networkx.DiGraph()
        graph.add_nodes_from(collection.id_counts)
        for dag in collection.summaries:
            target_ids = [sensor.target.dag_id for sensor in dag.sensors]
            target_ids += [trigger.dag_id for trigger in dag.triggers if trigger.waits_for_completion]
            graph.add_edges_from((dag.id, target_id) for target_id in target_ids if target_id)
        components = enumerate(networkx.strongly_connected_components(graph))
        _components_by_collection[collection] = {dag_id: index for index, ids in components for dag_id in ids}
    return _components_by_collection[collection]


def _iter_waits(collection: DagCollection, dag: DagSummary) -> Iterator[Wait]:
    """Yield the waits that occur in every run of `dag`, have a constant delta, and can be part of a cycle."""
    if dag.graph is None or collection.get_dag(dag.id) is None:
        return
    candidates = [
        (sensor.task_id, sensor.target, sensor.lookup) for sensor in dag.sensors if _requires_finished_target(sensor)
    ]
    candidates += [
        (trigger.task_id, ExternalTarget(trigger.dag_id, is_dag_run=True), trigger.samples)
        for trigger in dag.triggers
        if trigger.waits_for_completion and trigger.samples and _requires_finished_target(trigger)
    ]
    # Gates can make the sensors of a cycle run on different days.
    for task_id, target, lookup in candidates:
        if task_id in dag.conditional_ids or dag.graph.tasks[task_id].is_in_loop or target.dag_id is None:
            continue
        if are_mutually_dependent(collection, dag.id, target.dag_id) and (
            (delta := _get_constant_delta(dag.schedule, lookup)) is not None
        ):
            for target_id in [""] if target.is_dag_run else filter(None, (*target.task_ids, target.group_id)):
                yield Wait(dag.id, task_id, target.dag_id, target_id, delta, isinstance(lookup, timedelta))


def _requires_finished_target(task: Sensor | Trigger) -> bool:
    return task.states is not None and task.states.requires_finished_target and not task.is_wrapped


@functools.lru_cache(maxsize=1024)
def _get_constant_delta(schedule: Schedule | None, lookup: DateLookup | UncheckedReason) -> timedelta | None:
    match lookup:
        case timedelta():
            return lookup
        case DateSamples():
            return lookup.get_constant_delta()
        case DeclaredSchedule("latest_run_of", declared_schedule):
            # Start dates do not change the delta of a cron schedule, and omitting them lets DAGs share the runs.
            own = schedule and (get_timeline(schedule._replace(start=None)) or get_timeline(schedule))
            if own and (declared := get_timeline(declared_schedule)):
                pairs = ((run, declared.find_latest_due(run.run_after)) for run in list_sample_runs(own))
                samples = tuple((run, (latest.logical_date,)) for run, latest in pairs if latest)
                return DateSamples(samples).get_constant_delta()
    return None


def _iter_dependencies(dag: DagSummary) -> Iterator[tuple[_Node, _Node]]:
    """Yield an edge from each task, task group and the run to each task that must finish first."""
    for task in dag.graph.tasks.values() if dag.graph else ():
        yield (dag.id, ""), (dag.id, task.id)
        yield from (((dag.id, task.id), (dag.id, upstream_id)) for upstream_id in list_required_upstream_ids(task))
    for group_id, task_ids in dag.task_ids_by_group.items():
        yield from (((dag.id, group_id), (dag.id, task_id)) for task_id in task_ids)
