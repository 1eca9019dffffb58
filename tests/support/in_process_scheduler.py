"""Step Airflow's own scheduler code over one stored DAG in this process. The test plays the workers."""

from datetime import timedelta

from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance, clear_task_instances
from airflow.models.xcom import XComModel
from airflow.sdk import timezone
from airflow.serialization.serialized_objects import DagSerialization, LazyDeserializedDAG
from airflow.ti_deps.dep_context import DepContext
from airflow.utils.sqlalchemy import prohibit_commit
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import select

from tests.support.dag_imports import START


class InProcessScheduler:
    """Runs are identified by their hour after `START`."""

    def __init__(self, dag, session):
        self.session, self.dag_id, self._run_ids = session, dag.dag_id, {}
        model = DagModel(dag_id=dag.dag_id, bundle_name="dags-folder", fileloc="dag.py", relative_fileloc="dag.py")
        model.is_paused, model.is_stale, model.max_active_runs = False, False, dag.max_active_runs
        session.add(model)
        session.flush()
        SerializedDagModel.write_dag(
            LazyDeserializedDAG(data=DagSerialization.to_dict(dag)), "dags-folder", session=session
        )
        session.commit()
        self.runner = SchedulerJobRunner(Job(), executors=[object()])
        self.dag = self.runner.scheduler_dag_bag.get_latest_version_of_dag(dag.dag_id, session=session)

    def create_run(self, hour, state="running", *, has_logical_date=True, run_type="scheduled", tasks=None, **options):
        """Create a run with the task states in `tasks`."""
        date = START + timedelta(hours=hour)
        options = {"run_after": date, "triggered_by": DagRunTriggeredByType.TIMETABLE, **options}
        run = self.dag.create_dagrun(
            run_id=f"{run_type}__{hour}",
            logical_date=date if has_logical_date else None,
            data_interval=(date, date) if has_logical_date else None,
            run_type=DagRunType(run_type),
            state=DagRunState(state),
            start_date=timezone.utcnow() if state == "running" else None,
            session=self.session,
            **options,
        )
        self._run_ids[hour] = run.run_id
        self.session.commit()
        self.set_states(hour, **tasks or {})
        return run

    def run_pass(self, count=1):
        """Start the queued runs and examine the running ones, as a scheduler loop does."""
        for _ in range(count):
            self.session.expunge_all()
            with prohibit_commit(self.session) as guard:
                self.runner._start_queued_dagruns(self.session)
                guard.commit()
                for run in DagRun.get_running_dag_runs_to_examine(session=self.session, eagerly_load_dag_tags=False):
                    self.runner._schedule_dag_run(run, session=self.session)
                guard.commit()
        self.session.expunge_all()

    def get_run(self, hour):
        query = select(DagRun).where(DagRun.dag_id == self.dag_id, DagRun.run_id == self._run_ids[hour])
        return self.session.scalars(query.execution_options(populate_existing=True)).one()

    def get_tis(self, hour, task_id):
        query = select(TaskInstance).filter_by(dag_id=self.dag_id, run_id=self._run_ids[hour], task_id=task_id)
        query = query.order_by(TaskInstance.region_index).execution_options(populate_existing=True)
        return self.session.scalars(query).all()

    def get_state(self, hour, task_id):
        (ti,) = self.get_tis(hour, task_id)
        return ti.state

    def get_reasons(self, hour, task_id):
        """Return the reasons of the failed dependencies, as Airflow's API does."""
        ti = self.get_tis(hour, task_id)[0]
        ti.task = self.dag.get_task(task_id)
        return [status.reason for status in ti.get_failed_dep_statuses(dep_context=DepContext(), session=self.session)]

    def set_states(self, hour, **states):
        for task_id, state in states.items():
            for ti in self.get_tis(hour, task_id):
                ti.state = state
        self.session.commit()

    def push_xcom(self, hour, task_id, key, value, index=0):
        ti_id = self.get_tis(hour, task_id)[index].id
        XComModel.set_for_attempt(task_instance_id=ti_id, key=key, value=value, serialize=False, session=self.session)
        self.session.commit()

    def close_gate(self, hour, gate_id="gate"):
        """Store what a short-circuit's worker stores when its condition is false."""
        task_ids = sorted(self.dag.get_task(gate_id).get_flat_relative_ids(upstream=False))
        self.push_xcom(hour, gate_id, "skipmixin_key", {"skipped": task_ids})
        self.set_states(hour, **{gate_id: "success"}, **dict.fromkeys(task_ids, "skipped"))

    def clear_tasks(self, hour, *task_ids):
        clear_task_instances([ti for task_id in task_ids for ti in self.get_tis(hour, task_id)], self.session)
        self.session.commit()
