from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

from policies.lint.rule import AnalysisLimitError, DagContext, Rule
from policies.lint.rules._dates import format_duration
from policies.model import bitmasks
from policies.model.findings import Counterexample, Level, Problem, Scenario
from policies.model.formatting import format_list
from policies.model.graph import Graph
from policies.model.scenario_search import find_run
from policies.model.simulation import SimulatedRun, simulate_run
from policies.model.trigger_rules import PENDING, RUNNING, SUCCESS
from policies.reader import external_sensors
from policies.reader.dag_features import DagFeatures
from policies.sensors.deadlocks import Deadlock, OwnWait, find_deadlocks

if TYPE_CHECKING:
    from airflow.sdk import DAG

    from policies.sensors.dag_collection import DagCollection
    from policies.sensors.wait_cycles import Wait


class SensorDeadlock(Rule):
    """A sensor waits for a task that cannot finish before the sensor does.

    The target is downstream of the sensor in the same run, or in a later run that `depends_on_past` orders after this
    one, or waits for the sensor through other DAGs. The sensor can only time out.
    """

    name = "deadlock"
    level = Level.ERROR

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_external_sensor

    def check_dag(self, context: DagContext) -> Iterator[Problem]:
        if waits := list(_iter_own_waits(context.dag)):
            deadlocks = {deadlock.sensor_id: deadlock for deadlock in find_deadlocks(context.graph, waits)}
            yield from (_describe_deadlock(context.graph, deadlock) for deadlock in deadlocks.values())
            if len({wait.sensor_id for wait in waits}) > bitmasks.MAX_BITS:
                raise AnalysisLimitError(f"{bitmasks.MAX_BITS:,} sensors that wait for their own DAG")

    def check_collection(self, collection: DagCollection) -> Iterator[tuple[str, Problem]]:
        if not any(dag.sensors or dag.triggers for dag in collection.summaries):
            return
        from policies.sensors.wait_cycles import find_wait_cycles

        for cycle in find_wait_cycles(collection):
            if len(cycle) > 1 or not cycle[0].is_literal:  # `check_dag` covers the other cycles.
                yield cycle[0].dag_id, _describe_cycle(cycle)


def _iter_own_waits(dag: DAG) -> Iterator[OwnWait]:
    template_pattern = None
    for operator, options in external_sensors.iter_instances(dag, "ExternalTaskSensor"):
        # This runs for every sensor on every parse, and most name another DAG literally.
        if not isinstance(dag_id := options.get("external_dag_id"), str) or (
            dag_id != dag.dag_id and "{" not in dag_id
        ):
            continue
        template_pattern = template_pattern or external_sensors.compile_template_pattern(dag)
        target = external_sensors.read_target(options, dag.dag_id, template_pattern)
        if target.dag_id != dag.dag_id or external_sensors.is_wrapped(operator):
            continue
        delta, states = external_sensors.read_delta(options), external_sensors.read_states(options)
        if delta is None or delta > timedelta() or not (states and states.requires_finished_target):
            continue
        target_ids = [task_id for task_id in target.task_ids if task_id in dag.task_dict]
        if target.is_dag_run:
            target_ids = [operator.task_id, *dag.task_dict]
        elif target.group_id and (group := dag.task_group_dict.get(target.group_id)):
            target_ids = [task.task_id for task in group.iter_tasks()]
        yield OwnWait(operator.task_id, target_ids, is_later_run=bool(delta))


def _describe_deadlock(graph: Graph, deadlock: Deadlock) -> Problem:
    sensor_id, target_id, path, ordering_id = deadlock
    chain = format_list([f"`{task_id}`" for task_id in path], separator=" -> ")
    if ordering_id:
        option = "depends_on_past" if ordering_id == path[-1] else "wait_for_downstream"
        message = (
            f"`{sensor_id}` waits for `{target_id}` in a later run of its own DAG, because its `execution_delta` is "
            f"negative. There, `{option}` makes `{ordering_id}` wait for `{path[-1]}` in the sensor's run, which "
            f"cannot finish before the sensor ({chain})."
        )
        fix = f"On `{sensor_id}`, make `execution_delta` positive. It then waits for an earlier run"
    else:
        message = (
            f"`{sensor_id}` waits for `{target_id}` in its own run, which cannot finish before the sensor ({chain})."
        )
        if target_id == sensor_id:
            message = f"`{sensor_id}` waits for a target in its own run that includes the sensor itself."
        fix = (
            f"Correct `external_dag_id` if you meant another DAG. Or set `execution_delta` on `{sensor_id}` to the "
            "time between runs. It then waits for the previous run"
        )
    run = find_run(graph, Scenario(), sensor_id, subject_id=path[-1])
    if run:
        # Another upstream task can skip or fail a task of the path while the sensor is still running.
        waiting_states = simulate_run(graph, run.scenario, unfinished_id=sensor_id).states
        run = run if all(waiting_states[task_id] == PENDING for task_id in path) else None
    states = {task_id: RUNNING if task_id == sensor_id else PENDING for task_id in path}
    return Problem(
        sensor_id,
        f"{message} The sensor can only time out.",
        f"{fix}, which is older data, and you must mark it successful in the DAG's first run.",
        Counterexample(run.scenario, states, path) if run else None,
        None if run and _is_timeout_harmful(run, sensor_id) else Level.WARNING,
    )


def _is_timeout_harmful(run: SimulatedRun, sensor_id: str) -> bool:
    """Return whether the timeout fails the sensor, or skips it and so skips a task other than an EmptyOperator."""
    graph = run.graph
    if graph.tasks[sensor_id].self_skip_cause not in ("soft_fail", "never_fail"):
        return True
    states = simulate_run(graph, replace(run.scenario, skipping_ids=run.scenario.skipping_ids | {sensor_id})).states
    return any(
        run.states[task_id] == SUCCESS != states[task_id] and not graph.tasks[task_id].is_empty
        for task_id in graph.find_descendants(sensor_id)
    )


def _describe_cycle(cycle: list[Wait]) -> Problem:
    first = cycle[0]
    steps = [
        f"`{wait.task_id}` in `{wait.dag_id}` waits for {f'`{wait.target_id}` in' if wait.target_id else 'the run of'} "
        f"`{wait.target_dag_id}`"
        for wait in cycle
    ]
    total_delta = sum((wait.delta for wait in cycle), timedelta())
    ending = f"a run {format_duration(-total_delta)} later, without end" if total_delta else "the same run"
    message = (
        f"Tasks wait for each other in a cycle: {format_list(steps, separator='; ')}. Each target cannot finish before "
        f"the next of these tasks does, and the cycle returns to `{first.task_id}` in {ending}."
    )
    fix = (
        "Point one of these sensors at a task that does not depend on the cycle, which may then precede the data that "
        "it needs. Or increase its `execution_delta` so that the cycle leads to an earlier run, which is older data."
    )
    related_ids = sorted({wait.dag_id for wait in cycle} - {first.dag_id})
    return Problem(first.task_id, message, fix, related_dag_ids=tuple(related_ids))
