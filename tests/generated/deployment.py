"""Drive one stored DAG through Airflow's own scheduler and API code, in this process. It imports no `policies`."""

import contextlib
import json
from datetime import timedelta
from uuid import UUID

from airflow import settings
from airflow.api.common import mark_tasks
from airflow.api_fastapi.core_api.routes.public import backfills
from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.backfill import ReprocessBehavior, _create_backfill
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance, clear_task_instances_for_runs
from airflow.sdk import timezone
from airflow.serialization.serialized_objects import DagSerialization, LazyDeserializedDAG
from airflow.ti_deps.dep_context import DepContext
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunTriggeredByType, DagRunType

from tests.generated import database
from tests.generated.dags import RUN_TIMEOUT
from tests.support.dag_imports import START
from tests.support.database import BUNDLE

_TRIGGERS = {
    "scheduled": DagRunTriggeredByType.TIMETABLE,
    "manual": DagRunTriggeredByType.UI,
    "asset_triggered": DagRunTriggeredByType.ASSET,
}


@contextlib.contextmanager
def open_session(session=None):
    with session or settings.NonScopedSession() as session:
        yield session
        session.commit()


class Deployment:
    """The only DAG in the database."""

    def __init__(self, dag, connection):
        self.dag, self.connection = dag, connection
        database.delete_runs(connection)
        for table in ("serialized_dag", "dag_code", "dag_version", "dag"):
            connection.execute(f"DELETE FROM {table}")
        data = DagSerialization.to_dict(dag)
        self.serialized_json = json.dumps(data, sort_keys=True)
        self._scheduler = SchedulerJobRunner(Job(), executors=[object()])
        # A scheduler or an API server reuses one scoped session, and its `info` outlives each transaction.
        self._session = settings.NonScopedSession()
        self.dag_bag = self._scheduler.scheduler_dag_bag
        with open_session() as session:
            model = DagModel(dag_id=dag.dag_id, bundle_name=BUNDLE, fileloc=dag.fileloc, relative_fileloc="dags.py")
            model.is_paused, model.is_stale, model.max_active_runs = False, False, dag.max_active_runs
            session.add(model)
            session.flush()
            SerializedDagModel.write_dag(LazyDeserializedDAG(data=data), BUNDLE, session=session)
            session.flush()
            self.stored_dag = self.dag_bag.get_latest_version_of_dag(dag.dag_id, session=session)
        # The DAG has one version, and looking for a newer one takes a fifth of each scheduler pass.
        self.dag_bag.get_dag_for_run = lambda *args, **kwargs: self.stored_dag
        self._scheduler._verify_integrity_if_dag_changed = lambda **kwargs: True

    def read_snapshot(self):
        return database.read_snapshot(self.connection)

    def load_ti(self, attempt, session):
        ti = session.get(TaskInstance, UUID(attempt.id))
        ti.task = self.stored_dag.task_dict[ti.task_id]
        return ti

    def create_run(self, hour, run_type, has_logical_date):
        date = START + timedelta(hours=hour)
        if not has_logical_date:
            run_after = START + timedelta(hours=hour - hour % 2)  # Pairs of runs tie, and their ids decide.
        else:
            run_after = START + timedelta(days=1, hours=-hour) if run_type == "manual" else date
        with open_session() as session:
            self.stored_dag.create_dagrun(
                run_id=f"{run_type}__{hour:02}",
                logical_date=date if has_logical_date else None,
                data_interval=(date, date) if has_logical_date else None,
                run_after=run_after,
                run_type=DagRunType(run_type),
                triggered_by=_TRIGGERS[run_type],
                state=DagRunState.QUEUED,
                session=session,
            )

    def create_backfill(self, step):
        _create_backfill(
            dag_id=self.dag.dag_id,
            from_date=START + timedelta(hours=step.first_hour),
            to_date=START + timedelta(hours=step.last_hour),
            max_active_runs=step.max_active_runs,
            reverse=False,
            dag_run_conf=None,
            triggering_user_name=None,
            reprocess_behavior=ReprocessBehavior(step.reprocess_behavior),
        )

    def cancel_backfill(self, backfill):
        with open_session() as session:
            backfills.cancel_backfill(backfill.id, session)

    def set_paused(self, table, is_paused):
        self.connection.execute(f"UPDATE {table} SET is_paused = ?", (is_paused,))

    def start_queued_runs(self):
        with open_session() as session:
            self._scheduler._start_queued_dagruns(session)

    def examine_run(self, run):
        with open_session(self._session) as session:
            self._scheduler._schedule_dag_run(session.get(DagRun, run.id), session=session)

    def examine_paused_run(self, run):
        """Do for one run what `_update_dag_run_state_for_paused_dags` does."""
        with open_session() as session:
            dag_run = session.get(DagRun, run.id)
            dag_run.dag = self.stored_dag
            dag_run.update_state(execute_callbacks=False, session=session)

    def expire_run(self, run):
        with open_session() as session:
            session.get(DagRun, run.id).start_date = timezone.utcnow() - 2 * RUN_TIMEOUT

    def clear_attempts(self, attempts):
        with open_session() as session:
            clear_task_instances_for_runs([self.load_ti(attempt, session) for attempt in attempts], session=session)

    def mark_attempts(self, attempts, state):
        with open_session() as session:
            for attempt in attempts:
                self.load_ti(attempt, session).set_state(state, session=session)

    def mark_run(self, run, state):
        set_state = getattr(mark_tasks, f"set_dag_run_state_to_{state}")
        with open_session() as session:
            set_state(dag=self.stored_dag, run_id=run.run_id, commit=True, session=session)

    def read_reasons(self, attempt):
        """Return the reason of each failed dependency by its name, as Airflow's API finds them."""
        with open_session(self._session) as session:
            statuses = self.load_ti(attempt, session).get_failed_dep_statuses(DepContext(), session=session)
            return {status.dep_name: status.reason for status in statuses}

    def count_log_rows(self, event):
        return self.connection.execute("SELECT count(*) FROM log WHERE event = ?", (event,)).fetchone()[0]
