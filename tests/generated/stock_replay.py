"""Run DAG files on an unpatched Airflow with a simulated clock: `python -m tests.generated.stock_replay FILE...`.

Airflow's scheduler creates the runs from the timetables, and its task runner executes each task in a greenlet. A
`time.sleep` in a sensor or a TriggerDagRunOperator suspends that greenlet until the simulated clock has advanced.
"""

import sys

if __name__ == "__main__":
    sys.modules.update(policies=None, airflow_local_settings=None)

import json
import os
import time
from collections import defaultdict
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import greenlet
from airflow.dag_processing.dagbag import DagBag
from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance
from airflow.sdk.api.datamodels import _generated as payloads
from airflow.sdk.bases import sensor
from airflow.sdk.execution_time import task_runner
from airflow.serialization.definitions.dag import SerializedDAG
from airflow.serialization.serialized_objects import LazyDeserializedDAG
from airflow.utils.state import State
from sqlalchemy import select

from tests.generated import execution_api
from tests.generated.database import delete_runs
from tests.generated.deployment import open_session
from tests.generated.environment import open_airflow
from tests.generated.workers import _Supervisor
from tests.support.dag_imports import START
from tests.support.database import BUNDLE

#: No run is created and no task is resumed after this simulated time.
END_TIME = START + timedelta(days=4)
_WORKLOAD_FIELDS = ("id", "task_id", "dag_id", "run_id", "try_number", "dag_version_id", "region_id", "region_index")


class Replay:
    def __init__(self, dags, connection):
        self._dags, self._connection, self._now = dags, connection, START
        self._scheduler = SchedulerJobRunner(Job(), executors=[object()])
        # Each DAG has one version, so the search for a newer one only costs time.
        self._scheduler._verify_integrity_if_dag_changed = lambda **kwargs: True
        #: The time at which each suspended task resumes, by greenlet.
        self._resume_times = {}
        self._error_names = {}
        delete_runs(connection)
        connection.execute("UPDATE dag SET is_stale = 1")
        stored_dags = [LazyDeserializedDAG.from_dag(dag) for dag in dags.values()]
        with open_session() as session:
            SerializedDAG.bulk_write_to_db(BUNDLE, None, stored_dags, session=session)
            for dag in stored_dags:
                SerializedDagModel.write_dag(dag, BUNDLE, session=session)
        connection.execute("UPDATE dag SET is_paused = is_stale")

    def run(self):
        """Return the outcomes of each `dag_id.task_id` in its first run: a state, or the name of an exception."""
        clock = SimpleNamespace(**vars(time) | {"monotonic": lambda: self._now.timestamp(), "sleep": self._sleep})
        with mock.patch.object(sensor, "time", clock), mock.patch.object(task_runner, "time", clock):
            while self._now <= END_TIME:
                self._create_runs()
                for worker in [each for each, due in self._resume_times.items() if due <= self._now]:
                    del self._resume_times[worker]
                    worker.switch()
                self._drain_runs()
                if self._is_finished():
                    break
                due_times = [model.next_dagrun_create_after for model in self._list_scheduled_dags()]
                self._now = min([*due_times, *self._resume_times.values()], default=END_TIME + timedelta.resolution)
            outcomes = defaultdict(set)
            for ti in self._list_reported_instances():
                outcomes[f"{ti.dag_id}.{ti.task_id}"].add(self._error_names.get(ti.id) or ti.state or "pending")
            for worker in self._resume_times:
                worker.throw()
        return {label: sorted(values) for label, values in outcomes.items()}

    def _list_scheduled_dags(self):
        with open_session() as session:
            query = select(DagModel).where(~DagModel.is_stale, DagModel.next_dagrun_create_after.is_not(None))
            return session.scalars(query).all()

    def _create_runs(self):
        with open_session() as session:
            query = select(DagModel).where(~DagModel.is_stale, DagModel.next_dagrun_create_after <= self._now)
            self._scheduler._create_dag_runs(session.scalars(query).all(), session)

    def _drain_runs(self):
        """Schedule and execute until every unfinished task instance waits."""
        previous_states = None
        while previous_states != (previous_states := self._read_states()):
            with open_session() as session:
                if self._connection.execute("SELECT 1 FROM asset_dag_run_queue").fetchone():
                    query, triggered_dates = DagModel.dags_needing_dagruns(session)
                    models = [model for model in query.all() if model.dag_id in triggered_dates]
                    self._scheduler._create_dag_runs_asset_triggered(dag_models=models, session=session)
                    session.flush()
                self._scheduler._start_queued_dagruns(session)
                session.flush()
                for run in session.scalars(select(DagRun).filter_by(state="running")).all():
                    self._scheduler._schedule_dag_run(run, session=session)
            with open_session() as session:
                scheduled = session.scalars(select(TaskInstance).filter_by(state="scheduled")).all()
                for ti in scheduled:
                    ti.state = "queued"
            for ti in scheduled:
                greenlet.greenlet(self._run_task).switch(ti)

    def _read_states(self):
        query = "SELECT id, state FROM dag_run UNION SELECT id, state FROM task_instance"
        return self._connection.execute(query).fetchall()

    def _run_task(self, ti):
        task = self._dags[ti.dag_id].task_dict[ti.task_id]
        map_index = ti.region_index if task.get_needs_expansion() else -1
        workload = payloads.TaskInstance(map_index=map_index, **{name: getattr(ti, name) for name in _WORKLOAD_FIELDS})
        client = execution_api.get_client(self._scheduler.scheduler_dag_bag, ti.id)
        if error := _Supervisor.start(what=workload, task=task, client=client).error:
            self._error_names[ti.id] = type(error).__name__

    def _sleep(self, seconds):
        worker, comms = greenlet.getcurrent(), task_runner.SUPERVISOR_COMMS
        self._resume_times[worker] = self._now + timedelta(seconds=seconds)
        try:
            worker.parent.switch()
        finally:
            # The other tasks have replaced the runner's channel and the client's identity.
            task_runner.SUPERVISOR_COMMS = comms
            execution_api.get_client(self._scheduler.scheduler_dag_bag, comms.supervisor.id)

    def _read_first_run_ids(self):
        return dict(self._connection.execute("SELECT dag_id, run_id FROM dag_run ORDER BY id DESC"))

    def _list_reported_instances(self):
        run_ids = self._read_first_run_ids()
        with open_session() as session:
            return [ti for ti in session.scalars(select(TaskInstance)) if ti.run_id == run_ids[ti.dag_id]]

    def _is_finished(self):
        scheduled_ids = {model.dag_id for model in self._list_scheduled_dags()}
        return scheduled_ids <= self._read_first_run_ids().keys() and all(
            ti.state in State.finished for ti in self._list_reported_instances()
        )


def replay_file(path, connection):
    bag = DagBag(path, bundle_path=Path(path).parent, bundle_name=BUNDLE, safe_mode=False)
    return {"file": ["import error"]} if bag.import_errors else Replay(bag.dags, connection).run()


def main():
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(2, 1)
        with open_airflow() as connection, mock.patch("signal.signal"):
            # SQLite's clock has whole seconds, which would delay a run that is due at the real time.
            connection.create_function("current_timestamp", 0, lambda: "9999-01-01 00:00:00")
            json.dump({Path(path).stem: replay_file(path, connection) for path in sys.argv[1:]}, output)
    os._exit(0)  # Finalizing Airflow's modules takes seconds.


if __name__ == "__main__":
    main()
