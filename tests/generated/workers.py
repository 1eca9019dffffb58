"""Execute a task instance: through Airflow's task runner and the guard, or by writing what the runner would write."""

import contextlib
import traceback
from typing import NamedTuple
from unittest import mock
from uuid import UUID

from airflow.api_fastapi.execution_api.datamodels import taskinstance as payloads
from airflow.api_fastapi.execution_api.routes.task_instances import ti_skip_downstream, ti_update_state
from airflow.models.xcom import XComModel
from airflow.sdk import timezone
from airflow.sdk.api.datamodels._generated import TaskInstance
from airflow.sdk.exceptions import TaskDeferred
from airflow.sdk.execution_time.supervisor import InProcessTestSupervisor

from tests.generated import dags, execution_api
from tests.generated.cases import SHORT_CIRCUIT_KINDS
from tests.generated.deployment import open_session
from tests.support.dag_imports import START, AirflowSkipException, DateTimeTrigger


class Result(NamedTuple):
    """What a task's callable does."""

    #: "succeed", "fail", "skip" or "defer".
    action: str
    value: object = None
    #: The tasks that a gate tells Airflow to skip.
    skipped_ids: frozenset[str] = frozenset()


def build_result(task, kind, action, argument):
    """Return the result of a callable that returns normally, for an outcome as in `Case.outcomes`."""
    if kind == "branch":
        followed_ids = sorted(task.downstream_task_ids) if action in ("succeed", "fail") else argument.split(",")
        followed = [task.dag.task_dict[task_id] for task_id in followed_ids if task_id in task.downstream_task_ids]
        # Airflow also follows a direct downstream task that is downstream of a followed one.
        reached_ids = set(followed_ids).union(*(each.get_flat_relative_ids(upstream=False) for each in followed))
        return Result("succeed", [each.task_id for each in followed], frozenset(task.downstream_task_ids - reached_ids))
    if kind in SHORT_CIRCUIT_KINDS and action == "close":
        named = task.get_flat_relatives(upstream=False) if kind == "short_circuit" else task.downstream_list
        return Result("succeed", [], frozenset(each.task_id for each in named if not each.is_teardown))
    return Result("succeed", list(range(int(argument))) if action == "items" else dags.ITEMS)


class _Supervisor(InProcessTestSupervisor):
    def _setup_subprocess_socket(self):
        return contextlib.nullcontext()  # Only a virtualenv operator uses it.


def is_loop_gate(task):
    return task.task_type == "LoopGateOperator"


def set_state(deployment, attempt, state, next_method=None):
    """Write the state of an instance that has been given to a worker."""
    deployment.connection.execute(
        "UPDATE task_instance SET state = ?, next_method = ?, queued_dttm = scheduled_dttm WHERE id = ?",
        (state, next_method, attempt.id),
    )


def fire_trigger(deployment, attempt):
    set_state(deployment, attempt, "scheduled", "execute")


def complete_restart(deployment, attempt):
    with open_session() as session:
        deployment.load_ti(attempt, session).complete_restart(session=session)


def run_task(deployment, instance, attempt, get_result):
    """Run an instance as `dag.test()` does, and return any unexpected error. Its callable calls `get_result`."""
    task = deployment.dag.task_dict[instance.task_id]
    set_state(deployment, attempt, "queued", "execute" if attempt.is_resuming else None)
    with open_session() as session:
        ti = deployment.load_ti(attempt, session)
        names = ("id", "task_id", "dag_id", "run_id", "try_number", "dag_version_id", "region_id", "region_index")
        map_index = instance.index if task.get_needs_expansion() else -1
        workload = TaskInstance(map_index=map_index, **{name: getattr(ti, name) for name in names})
    client = execution_api.get_client(deployment.dag_bag, workload.id)
    # Airflow's runner takes over SIGTERM, and would turn a request to stop the tests into a task's failure.
    with mock.patch("signal.signal"), dags.task_body.set(lambda: _return_or_raise(get_result())):
        outcome = _Supervisor.start(what=workload, task=task, client=client)
    if outcome.error and not isinstance(outcome.error, _ScriptedError):
        return outcome.error
    if is_loop_gate(task) and outcome.state == "success":
        get_result()
    return None


def is_expansion_error(error):
    """Return whether Airflow raised `error` while it resolved the arguments of a mapped task."""
    return any(frame.f_code.co_name == "_expand_mapped_kwargs" for frame, _ in traceback.walk_tb(error.__traceback__))


class _ScriptedError(Exception):
    pass


def _return_or_raise(result):
    match result.action:
        case "fail":
            raise _ScriptedError
        case "skip":
            raise AirflowSkipException
        case "defer":
            raise TaskDeferred(trigger=DateTimeTrigger(timezone.coerce_datetime(START)), method_name="execute")
    return result.value


def write_result(deployment, instance, attempt, result):
    """Write what the task runner writes for `result`, through Airflow's routes where they do more than set a state."""
    task = deployment.dag.task_dict[instance.task_id]
    if result.action == "defer":
        set_state(deployment, attempt, "deferred", "execute")
    elif result.action == "fail" and attempt.can_retry:
        _report_state(deployment, attempt, payloads.TIRetryStatePayload, state="up_for_retry")
    elif result.action != "succeed":
        set_state(deployment, attempt, "failed" if result.action == "fail" else "skipped")
    elif is_loop_gate(task):
        decision = {"stop": instance.index >= dags.LOOP_ITERATIONS}
        _report_state(deployment, attempt, payloads.TISuccessStatePayload, state="success", loop_decision=decision)
    else:
        _write_output(deployment, task, UUID(attempt.id), result)
        set_state(deployment, attempt, "success")


def _report_state(deployment, attempt, payload_class, **values):
    set_state(deployment, attempt, "running")
    with open_session() as session:
        payload = payload_class(end_date=timezone.utcnow(), **values)
        ti_update_state(UUID(attempt.id), payload, session, deployment.dag_bag)


def _write_output(deployment, task, attempt_id, result):
    if task.task_type == "BranchPythonOperator" and task.downstream_task_ids:
        key, value = "skipmixin_key", {"followed": sorted(task.downstream_task_ids - result.skipped_ids)}
        targets = [(task_id, -1) for task_id in result.skipped_ids]
    elif result.skipped_ids:
        key, value, targets = "skipmixin_key", {"skipped": sorted(result.skipped_ids)}, list(result.skipped_ids)
    elif any(task.iter_mapped_dependants()):
        key, value, targets = "return_value", result.value, []
    else:
        return
    with open_session() as session:
        length = len(value) if key == "return_value" else None
        XComModel.set_for_attempt(
            task_instance_id=attempt_id, key=key, value=value, serialize=False, mapped_length=length, session=session
        )
        if targets and not task.get_needs_expansion():
            payload = payloads.TISkippedDownstreamTasksStatePayload(tasks=targets)
            ti_skip_downstream(attempt_id, payload, session, deployment.dag_bag)
