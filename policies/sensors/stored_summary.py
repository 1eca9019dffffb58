"""Read from a stored DAG what the cross-DAG rules need.

Airflow stores only the template fields of an operator, so the dates and states of a sensor are unknown here.
"""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from policies.reader.external_sensors import UNKNOWN, lacks_logical_dates, read_literal, read_target
from policies.sensors.dag_collection import DagSummary, Marker, Sensor, Trigger, UncheckedReason
from policies.sensors.dag_summary import read_task_groups
from policies.sensors.schedules import read_schedule

if TYPE_CHECKING:
    from airflow.serialization.definitions.dag import SerializedDAG
    from airflow.serialization.definitions.mappedoperator import Operator

#: The DAG's Jinja delimiters are not stored, so anything other than a valid id may be a template.
_TEMPLATE_PATTERN = re.compile(r"[^\w.-]")
_BUILTIN_CLASSES = ("ExternalTaskSensor", "ExternalTaskMarker", "TriggerDagRunOperator")


def summarize_stored_dag(dag: SerializedDAG) -> DagSummary:
    sensors, markers, triggers = [], [], []
    for task_id, operator in dag.task_dict.items():
        fields = operator.template_fields
        if "external_task_group_id" in fields:
            target = read_target(_read_options(operator), dag.dag_id, _TEMPLATE_PATTERN)
            sensors.append(Sensor(task_id, target, UncheckedReason.NOT_STORED))
        elif operator.task_type == "ExternalTaskMarker":
            markers.append(Marker(task_id, read_target(_read_options(operator), dag.dag_id, _TEMPLATE_PATTERN)))
        elif "trigger_dag_id" in fields:
            dag_id = read_literal(_read_options(operator).get("trigger_dag_id"), _TEMPLATE_PATTERN)
            triggers.append(Trigger(task_id, dag_id, dag_id or "*", sets_logical_date=True))
    return DagSummary(
        dag.dag_id,
        frozenset(dag.task_dict),
        read_task_groups(dag),
        read_schedule(dag),
        lacks_logical_dates(dag.timetable),
        sensors,
        markers,
        triggers,
    )


def _read_options(operator: Operator) -> Mapping[str, object]:
    if operator.task_type not in _BUILTIN_CLASSES:  # The code of a subclass is not stored, and may replace any option.
        return dict.fromkeys(operator.template_fields, UNKNOWN)
    options: Mapping[str, object] | None = getattr(operator, "partial_kwargs", None)
    return (
        options if options is not None else {name: getattr(operator, name, None) for name in operator.template_fields}
    )
