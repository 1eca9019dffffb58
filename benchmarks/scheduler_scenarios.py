"""The databases that `benchmarks.scheduler` measures. Each scenario is one DAG, named after it."""

import functools
import time

from airflow import settings
from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.dagbundle import DagBundleModel
from airflow.models.dagrun import DagRun
from sqlalchemy import event, select, text

from tests.support.dag_imports import DAG, START, BashOperator, ShortCircuitOperator
from tests.support.in_process_scheduler import InProcessScheduler

SKIPPED_RUN_COUNT = 100_000

_INSERT_SKIPPED_RUNS = """
    insert into dag_run (dag_id, run_id, run_type, state, logical_date, run_after, log_template_id)
    select dag_id, 'skipped_' || n, run_type, 'success', logical_date + n * interval '1 second', run_after,
        log_template_id
    from dag_run, generate_series(1, :count) n where dag_id = 'skipped' and state = 'failed'
"""
_COPIED_COLUMNS = """
    dag_id, task_id, pool, pool_slots, try_number, max_tries, region_id, region_index, hostname, unixname, queue,
    priority_weight, executor_config, custom_operator_name
"""
_INSERT_SKIPPED_INSTANCES = f"""
    insert into task_instance (id, run_id, state, {_COPIED_COLUMNS})
    select gen_random_uuid(), 'skipped_' || n, 'skipped', {_COPIED_COLUMNS}
    from task_instance, generate_series(1, :count) n where dag_id = 'skipped' and state = 'failed'
"""


def create_scenario(name):
    session = settings.Session()
    session.merge(DagBundleModel(name="dags-folder"))
    session.commit()
    match name:
        case "catchup":
            create_waiting_runs(session, name, task_count=100, hours=range(1, 17))
        case "catchup_small":
            create_waiting_runs(session, name, task_count=7, hours=range(1, 5))
        case "plain":
            create_running_runs(session, name, task_count=100, gate_count=0, run_count=16)
        case "gates":
            create_running_runs(session, name, task_count=100, gate_count=5, run_count=16)
        case "gates_small":
            create_running_runs(session, name, task_count=5, gate_count=1, run_count=16)
        case "large":
            create_running_runs(session, name, task_count=5000, gate_count=5, run_count=1)
        case "skipped":
            create_waiting_runs(session, name, task_count=1, hours=[100])
            for statement in (_INSERT_SKIPPED_RUNS, _INSERT_SKIPPED_INSTANCES):
                session.execute(text(statement), {"count": SKIPPED_RUN_COUNT})
    session.execute(text("analyze"))
    session.commit()


def create_waiting_runs(session, dag_id, task_count, hours):
    """Create a run whose independent `depends_on_past` tasks have failed, and running runs behind it."""
    with DAG(dag_id, schedule="@hourly", start_date=START, catchup=True) as dag:
        for index in range(task_count):
            BashOperator(task_id=f"load_{index}", bash_command="true", depends_on_past=True)
    scheduler = InProcessScheduler(dag, session)
    scheduler.create_run(0, "failed", tasks=dict.fromkeys(dag.task_ids, "failed"))
    for hour in hours:
        scheduler.create_run(hour)


def create_running_runs(session, dag_id, task_count, gate_count, run_count):
    """Create runs in which the gates have succeeded, one task below them is running, and the others wait for it."""
    with DAG(dag_id, schedule="@hourly", start_date=START, catchup=True) as dag:
        gates = [ShortCircuitOperator(task_id=f"gate_{index}", python_callable=bool) for index in range(gate_count)]
        first, *others = (BashOperator(task_id=f"task_{index}", bash_command="true") for index in range(task_count))
        gates >> first >> others
    scheduler = InProcessScheduler(dag, session)
    for hour in range(run_count):
        scheduler.create_run(hour, tasks={"task_0": "running"} | {gate.task_id: "success" for gate in gates})


@functools.cache
def get_runner():
    return SchedulerJobRunner(Job(), executors=[object()])


def time_pass(dag_id):
    """Return the seconds and the SQL statements, SAVEPOINTs included, of one pass over the running runs."""
    runner, session, statements = get_runner(), settings.Session(), []

    def record_statement(connection, cursor, statement, *_):
        statements.append(statement)

    event.listen(settings.engine, "before_cursor_execute", record_statement)
    start = time.perf_counter()
    for run in session.scalars(select(DagRun).where(DagRun.dag_id == dag_id, DagRun.state == "running")).all():
        runner._schedule_dag_run(run, session=session)
    session.flush()
    duration = time.perf_counter() - start
    event.remove(settings.engine, "before_cursor_execute", record_statement)
    session.close()
    return duration, len(statements)
