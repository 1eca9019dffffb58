"""Follow a waiting `ExternalTaskSensor` into the DAG that it waits for.

The stored DAG has neither `execution_delta` nor the date function. A deferred sensor's logical dates are in its
trigger; any other sensor's are only in its log.
"""

import logging
import re
from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel, ValidationError
from sqlalchemy import func, select

from policies.airflow_compat.metadata.orm import (
    DagRun,
    DagRunState,
    DagRunType,
    RenderedTaskInstanceFields,
    TaskInstance,
    TaskInstanceState,
)
from policies.airflow_compat.metadata.task_logs import get_local_log_path, read_log_events
from policies.history.results import HistoryError, Instance
from policies.history.runs import Database, Run, select_representatives
from policies.history.waits.nodes import RESUME_ADVICE, Node, Unresolved, Wait, build_missing_instance
from policies.model.formatting import format_list
from policies.sensors.schedules import will_create_run

log = logging.getLogger(__name__)

#: A template field that only this class and its subclasses have.
SENSOR_FIELD = "external_task_group_id"
SENSOR_CLASS_NAME = "ExternalTaskSensor"
#: In mode `reschedule`, a sensor passes through `scheduled` and `queued` before each poke.
SENSOR_STATES = (
    TaskInstanceState.RUNNING,
    TaskInstanceState.DEFERRED,
    TaskInstanceState.UP_FOR_RESCHEDULE,
    TaskInstanceState.SCHEDULED,
    TaskInstanceState.QUEUED,
)
_CHANGE_SENSOR = "Correct the sensor, or mark it successful or failed in Airflow's UI"
_POKE_MESSAGE = re.compile(r"Poking for (?:tasks|task_group|DAG) .* on (\d{4}-[\d\-T:.+,]+) \.\.\. ")
_LOG_TAIL_BYTES = 256 * 1024
_MAX_CANDIDATE_RUNS = 3


class _SensorTarget(BaseModel):
    """The arguments of a deferred sensor's trigger, or a sensor's rendered template fields."""

    external_dag_id: str
    external_task_ids: list[str] | None = None
    external_task_group_id: str | None
    #: Only a trigger has the states. Otherwise this is the sensor's default.
    allowed_states: list[str] = ["success"]
    logical_dates: list[datetime] = []


def find_sensor_waits(run: Run, ti: TaskInstance, *, can_read_remote_log: bool) -> list[Wait]:
    """Return a wait for each run or task that the sensor `ti` has not yet seen in an allowed state."""
    database = run.database
    if ti.state not in SENSOR_STATES or ti.start_date is None or (target := _read_target(run, ti)) is None:
        return []
    sensor, dag_id = database.describe_instance(ti), target.external_dag_id
    if not database.is_readable(dag_id):
        message = "The sensor waits for a DAG that you may not read."
        return [Wait("sensor", Unresolved("hidden", sensor, message, "Ask a user who may read that DAG"))]
    if database.get_dag_model(dag_id) is None:
        instance = Instance(dag_id=dag_id, run_id=None, state="missing")
        message = f"There is no DAG {dag_id!r}, so that run will never exist."
        return [Wait("sensor", Unresolved("run-never-created", instance, message, _CHANGE_SENSOR))]
    logical_dates = target.logical_dates or _read_logged_dates(database, ti, can_read_remote_log=can_read_remote_log)
    if not logical_dates:
        return [Wait("sensor", _describe_unknown_target(database, sensor, dag_id, can_read_remote_log))]
    runs = database.find_runs_by_date(dag_id, logical_dates)
    nodes = [node for target_run in runs.values() for node in _find_unmet_targets(target_run, target)]
    if missing_dates := sorted(date for date in logical_dates if date not in runs):
        nodes.append(_describe_missing_runs(database, dag_id, missing_dates))
    if not nodes and not target.logical_dates:
        message = "The sensor's target has succeeded. Its next poke ends the wait, if `allowed_states` has `success`."
        nodes.append(Unresolved("in-progress", sensor, message))
    return [Wait("sensor", node) for node in nodes]


def _read_target(run: Run, ti: TaskInstance) -> _SensorTarget | None:
    task = run.dag.task_dict.get(ti.task_id)
    if task is None or SENSOR_FIELD not in task.template_fields:
        return None
    fields: object
    if ti.trigger_id is not None and ti.trigger.classpath.endswith(".WorkflowTrigger"):
        try:
            fields = ti.trigger.kwargs
        except Exception as error:  # Decryption needs the deployment's Fernet key.
            raise HistoryError(f"Cannot read the trigger of {ti.task_id!r} in DAG {ti.dag_id!r}: {error!r}") from error
    elif rendered := RenderedTaskInstanceFields.get_for_attempt(ti.id, session=run.database.session):
        fields = rendered.rendered_fields
    else:
        fields = {name: getattr(task, name, None) for name in task.template_fields}
    try:
        return _SensorTarget.model_validate(fields)
    except ValidationError:
        return None


def _read_logged_dates(database: Database, ti: TaskInstance, *, can_read_remote_log: bool) -> list[datetime]:
    try:
        path = get_local_log_path(ti, database.session)
        if path.is_file():
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - _LOG_TAIL_BYTES))
                return _parse_logged_dates(file.read().decode(errors="replace").splitlines()[::-1])
        return _parse_logged_dates(read_log_events(ti)) if can_read_remote_log else []
    except Exception:  # A log handler can raise anything, and the dates are optional.
        log.warning("Cannot read the log of %s.", ti, exc_info=True)
        return []


def _parse_logged_dates(lines: Iterable[str]) -> list[datetime]:
    match = next(filter(None, map(_POKE_MESSAGE.search, lines)), None)
    return [datetime.fromisoformat(text) for text in match[1].split(",")] if match else []


def _describe_unknown_target(
    database: Database, sensor: Instance, dag_id: str, has_tried_remote_log: bool
) -> Unresolved:
    query = select(DagRun.run_id, DagRun.state).where(DagRun.dag_id == dag_id, DagRun.state != DagRunState.SUCCESS)
    rows = database.session.execute(query.order_by(DagRun.id.desc()).limit(_MAX_CANDIDATE_RUNS))
    message = f"The sensor waits for DAG {dag_id!r}. Only its log has the logical date, and that is not available here."
    if candidates := format_list([f"{run_id!r} is {state}" for run_id, state in rows]):
        message += f" The latest unsuccessful runs there: {candidates}."
    advice = "Read the logical date in the sensor's log"
    if not has_tried_remote_log:
        command = sensor.get_selector().format_command("why")
        advice = f"To fetch its log and follow it, open its tab, or run (with your --api-url, if any): {command}"
    return Unresolved("unknown-target", sensor, message, advice)


def _find_unmet_targets(run: Run, target: _SensorTarget) -> list[Node]:
    task_ids = target.external_task_ids or []
    if group_id := target.external_task_group_id:
        group = run.dag.task_group_dict.get(group_id)
        task_ids = [task.task_id for task in group.iter_tasks()] if group else [group_id]
    if not task_ids:
        return [] if run.dag_run.state in target.allowed_states else [run]
    accepted_states = {*target.allowed_states, TaskInstanceState.REMOVED}
    unmet = [ti for ti in run.get_instances(task_ids) if ti.state not in accepted_states]
    missing_ids = [
        task_id
        for task_id in task_ids
        if all(ti.state == TaskInstanceState.REMOVED for ti in run.get_instances([task_id]))
    ]
    missing = [build_missing_instance(run, task_id, _CHANGE_SENSOR) for task_id in missing_ids]
    return [*select_representatives(unmet), *missing]


def _describe_missing_runs(database: Database, dag_id: str, logical_dates: list[datetime]) -> Unresolved:
    """Return the first run that will never exist, or else the first that does not exist yet."""

    def describe_run(logical_date: datetime) -> Instance:
        return Instance(dag_id=dag_id, run_id=None, state="missing", logical_date=logical_date)

    dag = database.load_latest_dag(dag_id)
    is_scheduled = (DagRun.dag_id == dag_id, DagRun.run_type == DagRunType.SCHEDULED)
    last_logical_date = database.session.scalar(select(func.max(DagRun.logical_date)).where(*is_scheduled))
    for logical_date in logical_dates:
        if will_create_run(dag, logical_date, last_logical_date) is False:
            message = (
                f"The schedule of DAG {dag_id!r} creates no run with logical date {logical_date.isoformat()}: "
                "that run will never exist."
            )
            advice = f"{_CHANGE_SENSOR}, or trigger {dag_id!r} with that logical date"
            return Unresolved("run-never-created", describe_run(logical_date), message, advice)
    instance = describe_run(logical_dates[0])
    message = f"DAG {dag_id!r} has no run with logical date {logical_dates[0].isoformat()} yet."
    if pause_reason := database.get_pause_reason(dag_id):
        return Unresolved("paused", instance, f"{message} {pause_reason}", RESUME_ADVICE)
    return Unresolved("run-not-created", instance, message)
