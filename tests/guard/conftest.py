"""Run a task through Airflow's own task runner, with a stub in place of the supervisor process."""

import os
import uuid

import pytest
import structlog
from airflow.sdk.api.datamodels._generated import DagRun, TIRunContext
from airflow.sdk.exceptions import ErrorType
from airflow.sdk.execution_time import comms, task_runner

import policies
from tests.support.dag_imports import START


class SupervisorStub:
    def __init__(self):
        #: By task id, key and map index. An exception is raised in place of a value.
        self.xcoms = {}
        #: By key: the values of a looped gate's iterations.
        self.iteration_xcoms = {}
        self.xcom_requests = []

    def send(self, msg):
        if isinstance(msg, comms.GetXComSequenceSlice):
            return comms.XComSequenceSliceResult(root=self.iteration_xcoms.get(msg.key, []))
        if isinstance(msg, comms.GetXComSequenceItem):
            values = self.iteration_xcoms.get(msg.key, [])
            if msg.offset < len(values):
                return comms.XComSequenceIndexResult(root=values[msg.offset])
            return comms.ErrorResponse(error=ErrorType.XCOM_NOT_FOUND)
        if not isinstance(msg, comms.GetXCom):
            return None
        self.xcom_requests.append((msg.task_id, msg.key))
        value = self.xcoms.get((msg.task_id, msg.key, msg.map_index))
        if isinstance(value, Exception):
            raise value
        return comms.XComResult(key=msg.key, value=value)

    def set_decision(self, gate_id, *skipped_ids, map_index=-1):
        self.xcoms[gate_id, "skipmixin_key", map_index] = {"skipped": list(skipped_ids)}


@pytest.fixture
def supervisor(monkeypatch):
    monkeypatch.setattr(task_runner, "SUPERVISOR_COMMS", SupervisorStub(), raising=False)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("os.environ", dict(os.environ))  # The runner exports the context.
    return task_runner.SUPERVISOR_COMMS


@pytest.fixture
def run_task(supervisor):
    def run(dag, task_id, map_index=-1, **server_context):
        """Apply `task_policy`, run one task instance, and return its state."""
        for task in dag.tasks:
            policies.task_policy(task)
        dag_run = DagRun.model_construct(
            **dict.fromkeys(DagRun.model_fields)
            | {"dag_id": dag.dag_id, "run_id": "run", "run_type": "manual", "logical_date": START, "run_after": START}
            | {"consumed_asset_events": []}
        )
        ti = task_runner.RuntimeTaskInstance.model_construct(
            id=uuid.uuid7(),
            dag_id=dag.dag_id,
            run_id="run",
            task_id=task_id,
            map_index=map_index,
            try_number=1,
            start_date=START,
            task=dag.get_task(task_id),
            _ti_context_from_server=TIRunContext(dag_run=dag_run, max_tries=1, should_retry=True, **server_context),
        )
        state, *_ = task_runner.run(ti, ti.get_template_context(), structlog.get_logger())
        return state

    return run
