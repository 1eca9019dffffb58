"""The Airflow DAGs whose runs under release 0.1 are stored in `tests/fixtures/release_0_1_runs.json`."""

from tests.support.dag_imports import BranchPythonOperator, EmptyOperator, PythonSensor
from tests.support.scripted_tasks import create_gate, create_task, define_dag, is_even_hour

five_run_dag = define_dag(hours=(0, 4))


def create_load():
    return create_task("load", depends_on_past=True)


@five_run_dag
def upgraded_short_circuit():
    report = create_task("report", trigger_rule="none_failed")
    create_gate() >> EmptyOperator(task_id="extract") >> create_load() >> report


@five_run_dag
def upgraded_branch():
    branch = create_gate(
        operator=BranchPythonOperator, python_callable=lambda **context: "load" if is_even_hour(**context) else "other"
    )
    branch >> [create_load(), EmptyOperator(task_id="other")]


@five_run_dag
def upgraded_sensor():
    create_gate(operator=PythonSensor, soft_fail=True, timeout=0) >> create_load()


@define_dag(hours=(3,))
def upgraded_force():
    create_gate() >> [create_load(), create_task("report")]
