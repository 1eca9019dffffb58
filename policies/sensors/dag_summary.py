"""Convert an Airflow DAG to the summary that the cross-DAG rules read. This does not run at import."""

import dataclasses
import glob
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from policies.airflow_compat import timetables
from policies.model.graph import Graph
from policies.reader import external_sensors
from policies.reader.dag_graph import Operator, inspect_operator
from policies.reader.external_sensors import Options, iter_instances, lacks_logical_dates, read_target
from policies.sensors.dag_collection import (
    DagSummary,
    DateLookup,
    DeclaredSchedule,
    Marker,
    Sensor,
    Trigger,
    UncheckedReason,
)
from policies.sensors.date_functions import DateFunction
from policies.sensors.date_sampling import sample_function, sample_template
from policies.sensors.schedules import Schedule, build_schedule, get_timeline, read_schedule

if TYPE_CHECKING:
    from airflow.sdk import DAG
    from airflow.serialization.definitions.dag import SerializedDAG

_TIME_SENSORS = frozenset({"DateTimeSensor", "DayOfWeekSensor", "TimeDeltaSensor", "TimeSensor", "WaitSensor"})


def summarize_dag(dag: DAG, graph: Graph) -> DagSummary:
    schedule, template_pattern = read_schedule(dag), external_sensors.compile_template_pattern(dag)
    time_sensor_ids = (
        task_id for task_id, task in dag.task_dict.items() if inspect_operator(task).class_names & _TIME_SENSORS
    )
    delayed_ids = graph.find_descendants(*time_sensor_ids)
    sensors = [
        Sensor(
            operator.task_id,
            read_target(options, dag.dag_id, template_pattern),
            _read_lookup(options, schedule),
            None if operator.task_id in delayed_ids else _read_timeout(options),
            external_sensors.read_states(options),
            external_sensors.is_wrapped(operator),
        )
        for operator, options in iter_instances(dag, "ExternalTaskSensor")
    ]
    markers = [
        Marker(operator.task_id, read_target(options, dag.dag_id, template_pattern))
        for operator, options in iter_instances(dag, "ExternalTaskMarker")
    ]
    triggers = [
        _read_trigger(operator, options, schedule, template_pattern, operator.task_id in delayed_ids)
        for operator, options in iter_instances(dag, "TriggerDagRunOperator")
    ]
    needs_graph = sensors or triggers or any(task.gate_kind or task.self_skip_cause for task in graph.tasks.values())
    return DagSummary(
        dag.dag_id,
        frozenset(dag.task_dict),
        read_task_groups(dag),
        schedule,
        lacks_logical_dates(dag.timetable),
        tuple(dict.fromkeys(sensors)),
        tuple(dict.fromkeys(markers)),
        tuple(dict.fromkeys(triggers)),
        dataclasses.replace(graph) if needs_graph else None,  # The copy omits the cached analyses.
    )


def read_task_groups(dag: DAG | SerializedDAG) -> Mapping[str, Sequence[str]]:
    groups = dag.task_group.get_task_group_dict()
    return {group_id: [task.task_id for task in group.iter_tasks()] for group_id, group in groups.items() if group_id}


def _read_lookup(options: Options, schedule: Schedule | None) -> DateLookup | UncheckedReason:
    if (delta := external_sensors.read_delta(options)) is not None:
        return delta
    function = options.get("execution_date_fn")
    if options.get("execution_delta") is not None or not callable(function):
        return UncheckedReason.DYNAMIC_DATE
    if isinstance(function, DateFunction):
        declared = build_schedule(
            function.timetable, function.start, None, catchup=True, follows_setting=function.follows_setting
        )
        return DeclaredSchedule(function.name, declared) if declared else UncheckedReason.TARGET_SCHEDULE_UNKNOWN
    if (timeline := get_timeline(schedule)) is None:
        return UncheckedReason.OWN_SCHEDULE_UNKNOWN
    return sample_function(function, timeline) or UncheckedReason.IMPURE_FUNCTION


def _read_timeout(options: Options) -> timedelta | None:
    timeout = _convert_to_duration(options.get("timeout") or timetables.get_sensor_timeout_default())
    # `execution_timeout` limits one execution on a worker, which spans the whole wait only in poke mode.
    is_poking = options.get("mode", "poke") == "poke" and not options.get("deferrable")
    execution_timeout = _convert_to_duration(options.get("execution_timeout"))
    if not (is_poking and timeout and execution_timeout and execution_timeout < timeout):
        return timeout
    # Unlike `timeout`, it permits retries.
    retries, retry_delay = options.get("retries") or 0, _convert_to_duration(options.get("retry_delay")) or timedelta()
    if not isinstance(retries, int) or (retries and options.get("retry_exponential_backoff")):
        return None
    return _convert_to_duration(
        execution_timeout.total_seconds() * (retries + 1) + retry_delay.total_seconds() * retries
    )


def _convert_to_duration(value: object) -> timedelta | None:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    is_finite = isinstance(seconds, int | float) and seconds < timedelta.max.total_seconds()
    return timedelta(seconds=seconds) if isinstance(seconds, int | float) and is_finite else None


def _read_trigger(
    operator: Operator, options: Options, schedule: Schedule | None, template_pattern: re.Pattern[str], is_delayed: bool
) -> Trigger:
    dag_id, logical_date = options.get("trigger_dag_id"), options.get("logical_date")
    is_template = isinstance(logical_date, str) and template_pattern.search(logical_date)
    timeline = get_timeline(schedule) if is_template else None
    return Trigger(
        operator.task_id,
        external_sensors.read_literal(dag_id, template_pattern),
        "*".join(map(glob.escape, template_pattern.split(dag_id))) if isinstance(dag_id, str) else "*",
        timetables.is_argument_set(logical_date),
        sample_template(str(logical_date), timeline) if timeline else None,
        is_delayed or timetables.is_argument_set(options.get("run_after")),
        options.get("wait_for_completion") is True,
        external_sensors.read_states(options),
        external_sensors.is_wrapped(operator),
    )
