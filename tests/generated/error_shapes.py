"""DAG files for the lint errors that involve a sensor, a trigger or several DAGs."""

from typing import NamedTuple

#: DAG ids start with the file's name, so that one database can hold the DAGs of every file.
HEADER = """
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pendulum
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor
from airflow.sdk import DAG, Asset, TaskGroup

PREFIX = Path(__file__).stem + "-"
HOUR, DAY = timedelta(hours=1), timedelta(days=1)

def create_dag(name, schedule="@daily", timezone=UTC):
    return DAG(PREFIX + name, schedule=schedule, start_date=datetime(2024, 1, 1, tzinfo=timezone), catchup=True)

def create_task(task_id="load", **options):
    return EmptyOperator(task_id=task_id, **options)

def wait_for(name, target_id="load", task_id="wait", timeout=3 * HOUR, **options):
    ids = {"task_id": task_id, "external_dag_id": PREFIX + name, "external_task_id": target_id}
    return ExternalTaskSensor(**ids, timeout=timeout, poke_interval=timeout * 0.6, **options)

def trigger_dag(name, cls=TriggerDagRunOperator, **options):
    return cls(task_id="start", trigger_dag_id=PREFIX + name, poke_interval=2 * 3600, **options)

class DisabledTrigger(TriggerDagRunOperator):
    def execute(self, context):
        if context["params"].get("is_enabled"):
            super().execute(context)
"""

TIMEOUT, NOT_FOUND = "AirflowSensorTimeout", "ServerResponseError"


class Shape(NamedTuple):
    rule: str
    source: str
    #: Text of `source`, and the replacement that makes it the control.
    correction: tuple[str, str]
    #: The outcomes of some tasks on stock Airflow. The error is reported for the first.
    outcomes: dict[str, list[str]]
    #: What the error's message predicts.
    claim: str = ""

    @property
    def control_source(self):
        assert self.source.count(self.correction[0]) == 1, f"source must contain {self.correction[0]!r} exactly once"
        return self.source.replace(*self.correction)


def build_source(**dags):
    """Return one block for each DAG, from its body or from `(arguments of create_dag, body)`."""
    pairs = {name: ("", value) if isinstance(value, str) else value for name, value in dags.items()}
    return "".join(
        f"with create_dag({name!r}, {options}) as {name}:\n    {body}\n" for name, (options, body) in pairs.items()
    )


_LOAD, _GROUP = "create_task()", "create_task(task_group=TaskGroup('group'))"
_TIMES_OUT = {"a.wait": [TIMEOUT]}
_TARGET_SUCCEEDS = {"a.wait": [TIMEOUT], "b.load": ["success"]}
_WAITING_TRIGGER = "trigger_dag('b', logical_date='{{ ts }}', wait_for_completion=True%s) >> create_task()"
_TRIGGERED_SENSOR = ("None", "wait_for('a')")

SHAPES = {
    "different_hours": Shape(
        "sensor-never-matches",
        build_source(a=("'0 5 * * *'", "wait_for('b')"), b=("'0 3 * * *'", _LOAD)),
        ("wait_for('b')", "wait_for('b', execution_delta=2 * HOUR)"),
        _TARGET_SUCCEEDS,
    ),
    "different_time_zones": Shape(
        "sensor-never-matches",
        build_source(a="wait_for('b', None)", b=("timezone=pendulum.timezone('Atlantic/Cape_Verde')", _LOAD)),
        ("Atlantic/Cape_Verde", "UTC"),
        _TARGET_SUCCEEDS,
    ),
    "wrong_date_function": Shape(
        "sensor-never-matches",
        build_source(
            a="wait_for('b', execution_date_fn=lambda date: date + timedelta(hours=2))",
            b=("'0 1 * * *'", _LOAD),
        ),
        ("hours=2", "hours=1"),
        _TARGET_SUCCEEDS,
    ),
    "asset_scheduled_target": Shape(
        "sensor-never-matches",
        build_source(a="wait_for('b')", b=("[Asset(PREFIX)]", _LOAD), c="create_task(outlets=[Asset(PREFIX)])"),
        ("'b', [Asset(PREFIX)]", "'b'"),
        _TARGET_SUCCEEDS,
    ),
    "missing_task": Shape(
        "sensor-target-missing",
        build_source(a="wait_for('b', 'laod', check_existence=True)", b=_LOAD),
        ("laod", "load"),
        _TARGET_SUCCEEDS,
        "times out",
    ),
    "missing_dag": Shape(
        "sensor-target-missing",
        build_source(a="wait_for('retired', None)", b=_LOAD),
        ("retired", "b"),
        _TIMES_OUT,
        "times out",
    ),
    "group_named_as_task": Shape(
        "sensor-target-missing",
        build_source(a="wait_for('b', 'group')", b=_GROUP),
        ("'b', 'group'", "'b', None, external_task_group_id='group'"),
        _TIMES_OUT,
        "times out",
    ),
    "missing_group": Shape(
        "sensor-target-missing",
        build_source(a="wait_for('b', None, external_task_group_id='gruop')", b=_GROUP),
        ("gruop", "group"),
        {"a.wait": [NOT_FOUND]},
        "fails",
    ),
    "group_of_missing_dag": Shape(
        "sensor-target-missing",
        build_source(a="wait_for('retired', None, external_task_group_id='group')", b=_GROUP),
        ("retired", "b"),
        {"a.wait": [NOT_FOUND]},
        "fails",
    ),
    "missing_triggered_dag": Shape(
        "trigger-target-missing",
        build_source(a="trigger_dag('retired')", b=("None", _LOAD)),
        ("retired", "b"),
        {"a.start": [NOT_FOUND]},
        "fails",
    ),
    "missing_awaited_dag": Shape(
        "trigger-target-missing",
        build_source(a="trigger_dag('retired', wait_for_completion=True)", b=("None", _LOAD)),
        ("retired", "b"),
        {"a.start": [NOT_FOUND]},
        "fails",
    ),
    "missing_mapped_dag": Shape(
        "trigger-target-missing",
        build_source(
            a="TriggerDagRunOperator.partial(task_id='start').expand(trigger_dag_id=[PREFIX + 'b', PREFIX + 'old'])",
            b=("None", _LOAD),
        ),
        ("'old'", "'b'"),
        {"a.start": [NOT_FOUND, "success"]},
        "fails",
    ),
    "own_downstream_task": Shape(
        "deadlock", build_source(a="wait_for('a') >> create_task()"), (">>", "<<"), _TIMES_OUT, "time out"
    ),
    "own_later_run": Shape(
        "deadlock",
        build_source(a="wait_for('a', timeout=DAY, execution_delta=-DAY) << create_task(wait_for_downstream=True)"),
        ("wait_for_downstream", "depends_on_past"),
        _TIMES_OUT,
        "time out",
    ),
    "two_dag_cycle": Shape(
        "deadlock",
        build_source(a="wait_for('b') >> create_task()", b="wait_for('a') >> create_task()"),
        ("('a') >>", "('a') <<"),
        {"a.wait": [TIMEOUT], "b.wait": [TIMEOUT]},
    ),
    "three_dag_cycle_of_runs": Shape(
        "deadlock",
        build_source(a="wait_for('b', None)", b="wait_for('c', None)", c="wait_for('a', None)"),
        ("wait_for('a', None)", _LOAD),
        {"a.wait": [TIMEOUT], "b.wait": [TIMEOUT], "c.wait": [TIMEOUT]},
    ),
    "cycle_of_later_runs": Shape(
        "deadlock",
        build_source(
            a="wait_for('b', timeout=DAY, execution_delta=-DAY) >> create_task()",
            b="wait_for('a', timeout=DAY) >> create_task()",
        ),
        ("-DAY) >>", "-DAY) <<"),
        {"a.wait": [TIMEOUT], "b.wait": [TIMEOUT]},
    ),
    "cycle_through_trigger": Shape(
        "deadlock",
        build_source(a=_WAITING_TRIGGER % "", b=_TRIGGERED_SENSOR),
        ("=True", "=False"),
        {"a.start": ["failed"], "b.wait": [TIMEOUT]},
    ),
    "undefined_name": Shape(
        "import-error", build_source(a="create_tsak()"), ("tsak", "task"), {"file": ["import error"]}
    ),
    "cycle_of_tasks": Shape(
        "import-error",
        build_source(a="(first := create_task()) >> create_task('other') >> first"),
        (" >> first", ""),
        {"file": ["import error"]},
    ),
}

#: Files that resemble an error, and in which every task succeeds on stock Airflow.
WORKING_SOURCES = {
    "trigger_that_accepts_a_running_run": build_source(
        a=_WAITING_TRIGGER % ", allowed_states=['running', 'success']", b=_TRIGGERED_SENSOR
    ),
    "cycle_through_disabled_trigger": build_source(a=_WAITING_TRIGGER % ", cls=DisabledTrigger", b=_TRIGGERED_SENSOR),
    "disabled_trigger_of_missing_dag": build_source(a="trigger_dag('retired', DisabledTrigger)"),
    "marker_of_missing_task": build_source(
        a="ExternalTaskMarker(task_id='mark', external_dag_id=PREFIX + 'b', external_task_id='laod')", b=_LOAD
    ),
}
