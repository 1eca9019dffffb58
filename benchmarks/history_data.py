"""Generate a PostgreSQL metadata database with a long history, for the benchmarks of the commands and the endpoints.

Every DAG is hourly: a gate above a binary tree of 19 tasks, and the gate closes in every odd run. Every DAG has a
running run. Of each 20 DAGs:

- 10 have `depends_on_past` on every task below the gate, and a failure in their first run that was overtaken;
- 1 of those also has a failure behind its last skip, 2 runs that wait for it, and 1 queued run;
- 2 of the other 10 have a task that ran against the gate in their previous run, and failed;
- 1 has a deferred sensor that waits for the blocked DAG.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import uuid
from datetime import timedelta

from tests.support.installation import get_base_environment
from tests.support.servers import run_postgresql

TASK_COUNT = 20
#: The number of DAGs among which each kind above occurs once.
GROUP_SIZE = 20

_RUNS = """
    insert into dag_run (dag_id, run_id, logical_date, run_after, queued_at, start_date, created_at, updated_at, state,
                         run_type, triggered_by, log_template_id, clear_number, created_dag_version_id)
    select dag_id, 'scheduled__' || n, date, date, date, date, date, date,
           case when n < :last then 'success' when n < :last + 2 then 'running' else 'queued' end,
           'scheduled', 'TIMETABLE', 1, 0, dag_version.id
    from generate_series(0, :last + 2) n, dag_version, lateral (select :start + n * interval '1 hour' as date) d
    where n <= :last or substr(dag_id, 5)::int % 20 = 0
    order by n
"""
_TASK_INSTANCES = """
    insert into task_instance (id, dag_id, run_id, task_id, state, try_number, hostname, start_date, end_date,
                               updated_at, pool, pool_slots, dag_version_id, operator)
    select lpad(to_hex(dag_run.id * 20 + t), 32, '0')::uuid, dag_id, run_id, 't' || t, s.state, has_run::int,
           case when has_run then 'worker' end, case when s.state is not null then time end,
           case when s.state not in ('running', 'deferred') then time + interval '30 seconds' end, time,
           'default_pool', 1, created_dag_version_id,
           case when t = 1 and kind = 19 then 'ExternalTaskSensor' else 'PythonOperator' end
    from dag_run, generate_series(0, 19) t,
         lateral (select substr(run_id, 12)::int n, substr(dag_id, 5)::int % 20 kind,
                         logical_date + t * interval '1 minute' as time) p,
         lateral (select case
             when n = :last + 2 then null
             when t = 0 then 'success'
             when n >= :last and (t > 1 or kind = 0) then null
             when n = :last then case when kind = 19 then 'deferred' else 'running' end
             when n = :last - 1 and kind in (10, 11) and t = 19 then 'failed'
             when n % 2 = 1 then 'skipped'
             when n = :last - 2 and kind = 0 then case when t = 1 then 'failed' else 'upstream_failed' end
             when n = 0 and kind < 10 and t = 19 then 'failed'
             else 'success' end as state) s,
         lateral (select coalesce(s.state not in ('skipped', 'upstream_failed'), false) as has_run) h
    order by dag_run.id
"""
_DECISIONS = """
    insert into xcom_v2 (id, task_instance_id, key, value, timestamp)
    select id, id, 'skipmixin_key', cast(:decision as jsonb), end_date
    from task_instance where task_id = 't0' and substr(run_id, 12)::int % 2 = 1 and substr(run_id, 12)::int < :last
"""


@contextlib.contextmanager
def create_history_database(dag_count, run_count):
    """Start and fill a server, and yield the environment variables for it. `run_count` must be even and above 4.

    The DAGs are `dag_0` and so on. `dag_0` is blocked: its task `t1` waits in run `scheduled__<run_count + 1>`.
    """
    with run_postgresql() as url, tempfile.TemporaryDirectory() as home:
        variables = {
            "AIRFLOW_HOME": home,
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": url,
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__FERNET_KEY": "",
            "AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR",
        }
        environment = get_base_environment() | variables
        for arguments in (["airflow", "db", "migrate"], ["benchmarks.history_data", str(dag_count), str(run_count)]):
            subprocess.run([sys.executable, "-m", *arguments], env=environment, check=True, stdout=subprocess.DEVNULL)
        yield variables


def _serialize_dag(*, has_past=False, has_sensor=False):
    from airflow.serialization.serialized_objects import DagSerialization

    from tests.support.dag_imports import DAG, START, ExternalTaskSensor
    from tests.support.scripted_tasks import create_gate, create_task

    with DAG("template_id", schedule="@hourly", start_date=START, catchup=True, max_active_runs=2) as dag:
        tasks = [create_gate("t0")]
        for index in range(1, TASK_COUNT):
            if has_sensor and index == 1:
                tasks.append(ExternalTaskSensor(task_id="t1", external_dag_id="dag_0", external_task_id="t19"))
            else:
                tasks.append(create_task(f"t{index}", depends_on_past=has_past))
            tasks[index // 2] >> tasks[index]
    return json.dumps(DagSerialization.to_dict(dag))


def _fill_database(dag_count, run_count):
    from airflow import settings
    from airflow.models.dag import DagModel
    from airflow.models.dag_version import DagVersion
    from airflow.models.dagbundle import DagBundleModel
    from airflow.models.serialized_dag import SerializedDagModel
    from airflow.models.trigger import Trigger
    from airflow.providers.standard.triggers.external_task import WorkflowTrigger
    from sqlalchemy import insert, text

    from tests.support.dag_imports import START

    ordered, plain, sensing = _serialize_dag(has_past=True), _serialize_dag(), _serialize_dag(has_sensor=True)
    with settings.Session() as session:
        session.merge(DagBundleModel(name="dags-folder"))
        session.flush()
        versions, stored_dags = [], []
        for index in range(dag_count):
            dag_id, kind, version_id = f"dag_{index}", index % GROUP_SIZE, uuid.uuid4()
            dag_model = DagModel(dag_id=dag_id, bundle_name="dags-folder", fileloc="dag.py", max_active_runs=2)
            dag_model.is_paused = dag_model.is_stale = False
            session.add(dag_model)
            data = json.loads(
                (ordered if kind < 10 else sensing if kind == 19 else plain).replace("template_id", dag_id)
            )
            versions.append({"id": version_id, "dag_id": dag_id, "version_number": 1, "bundle_name": "dags-folder"})
            stored_dags.append({"dag_id": dag_id, "dag_version_id": version_id, "data": data, "dag_hash": dag_id})
        session.flush()
        session.execute(insert(DagVersion.__table__), versions)
        session.execute(insert(SerializedDagModel.__table__), stored_dags)
        decision = json.dumps({"skipped": [f"t{index}" for index in range(1, TASK_COUNT)]})
        # Indexes and foreign keys make the load several times slower.
        session.execute(text("set local session_replication_role = replica"))
        is_secondary = "tablename = 'task_instance' and indexdef not like '%UNIQUE%'"
        indexes = session.execute(text(f"select indexname, indexdef from pg_indexes where {is_secondary}")).all()
        drops, creations = [f"drop index {name}" for name, _ in indexes], [definition for _, definition in indexes]
        for statement in (*drops, _RUNS, _TASK_INSTANCES, _DECISIONS, *creations):
            session.execute(text(statement), {"last": run_count, "start": START, "decision": decision})
        logical_dates = [START + timedelta(hours=run_count)]
        for index in range(GROUP_SIZE - 1, dag_count, GROUP_SIZE):
            options = {"external_task_ids": ["t19"], "logical_dates": logical_dates, "allowed_states": ["success"]}
            trigger = Trigger.from_object(WorkflowTrigger(f"dag_{index - GROUP_SIZE + 1}", **options))
            session.add(trigger)
            session.flush()
            statement = text("update task_instance set trigger_id = :id where dag_id = :dag_id and state = 'deferred'")
            session.execute(statement, {"id": trigger.id, "dag_id": f"dag_{index}"})
        session.commit()
    # Otherwise autovacuum processes the new rows during the measurement.
    with settings.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(text("vacuum analyze"))


if __name__ == "__main__":
    _fill_database(*map(int, sys.argv[1:]))
