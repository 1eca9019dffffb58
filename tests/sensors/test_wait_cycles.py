"""Compare the search for cycles with an enumeration of all simple cycles, on random sets of DAGs."""

import random
from datetime import timedelta
from itertools import pairwise

import networkx
import pytest

from policies.model.graph import Graph, Task, index_tasks
from policies.reader.external_sensors import ExternalTarget, SensorStates
from policies.sensors.dag_collection import DagCollection, DagSummary, Sensor
from policies.sensors.wait_cycles import find_wait_cycles

STATES = SensorStates(frozenset({"success"}), frozenset(), frozenset())


def build_summary(dag_id, days_by_target):
    sensors = [
        Sensor(f"wait_{target_id}", ExternalTarget(target_id, ("load",)), timedelta(days=days), states=STATES)
        for target_id, days in days_by_target.items()
    ]
    sensor_ids = tuple(sensor.task_id for sensor in sensors)
    graph = Graph(dag_id, index_tasks([*map(Task, sensor_ids), Task("load", sensor_ids)]))
    return DagSummary(dag_id, frozenset(graph.tasks), {}, None, False, sensors, graph=graph)


@pytest.mark.parametrize("seed", range(3))
def test_finds_a_cycle_exactly_if_one_does_not_lead_to_an_earlier_run(seed):
    generator, outcomes = random.Random(seed), set()
    for _ in range(150):
        dag_ids = "abcdefg"[: generator.randint(2, 7)]
        waits = {
            dag_id: {
                each: generator.choice([-1, 0, 0, 1, 2, 3])
                for each in generator.sample(dag_ids, generator.randint(0, 2))
            }
            for dag_id in dag_ids
        }
        all_cycles = networkx.simple_cycles(networkx.DiGraph({dag_id: list(each) for dag_id, each in waits.items()}))
        expected = any(sum(waits[a][b] for a, b in pairwise([*cycle, cycle[0]])) <= 0 for cycle in all_cycles)
        cycles = list(find_wait_cycles(DagCollection(build_summary(*item) for item in waits.items())))
        assert bool(cycles) is expected, waits
        for cycle in cycles:
            assert sum(wait.delta.days for wait in cycle) <= 0, waits
            assert all(wait.target_dag_id == following.dag_id for wait, following in pairwise([*cycle, cycle[0]]))
        outcomes.add(expected)
    assert outcomes == {True, False}
