"""Airflow DAGs on which `why`, `clear`, `requeue`, `force` and `audit` are run."""

from tests.support.dag_imports import ExternalTaskSensor, PythonOperator, timedelta
from tests.support.scripted_tasks import create_gate, create_task, define_dag, run_scripted_task


@define_dag(max_active_runs=1)
def orders():
    create_gate() >> create_task("extract") >> create_task("load", depends_on_past=True)


@define_dag(hours=(5,))
def order_report():
    options = {"external_dag_id": "orders", "external_task_id": "load", "execution_delta": timedelta(hours=1)}
    ExternalTaskSensor(task_id="wait", poke_interval=1, **options)


@define_dag(hours=(3,))
def forced_backend():
    source = PythonOperator(task_id="source", python_callable=lambda: [[0], [1], [2]])
    late = PythonOperator.partial(task_id="late", python_callable=run_scripted_task).expand(op_args=source.output)
    source >> create_gate() >> late
