import random
from graphlib import CycleError

import pytest

from policies.model.graph import Task, index_tasks
from tests.support.dag_specs import SETUP, TEARDOWN, define_dag


@pytest.mark.parametrize("seed", range(20))
def test_tasks_in_any_order_are_indexed_topologically(seed):
    generator = random.Random(seed)
    task_ids = [f"t{index}" for index in range(8)]
    tasks = [
        Task(each, tuple(generator.sample(task_ids[:index], min(index, 2)))) for index, each in enumerate(task_ids)
    ]
    tasks[: seed % 9] = generator.sample(tasks[: seed % 9], seed % 9)
    order = list(index_tasks(tasks))
    assert sorted(order) == task_ids
    assert all(order.index(each) < order.index(task.id) for task in tasks for each in task.upstream_ids)


def test_a_cycle_is_rejected():
    with pytest.raises(CycleError):
        index_tasks([Task("a", ("b",)), Task("b", ("a",))])


def test_the_required_setups_are_those_that_airflow_requires():
    edges = "outer >> inner >> a >> b >> down >> after; inner >> down; a >> side"
    spec = define_dag(edges, outer=SETUP, inner=SETUP, down=TEARDOWN)
    graph, dag = spec.build_graph(), spec.build_dag()
    for task in dag.tasks:
        expected = set() if task.is_teardown else {each.task_id for each in task.get_upstreams_only_setups()}
        assert set(graph.iter_required_setups(graph.tasks[task.task_id], mask=-1)) == expected, task.task_id
