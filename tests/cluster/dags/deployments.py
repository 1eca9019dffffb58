"""Airflow DAGs that run while the components of a cluster differ, fail or are killed."""

from tests.support.dag_imports import EmptyOperator
from tests.support.scripted_tasks import create_gate, create_task, define_dag


def define_pipeline(dag_id, load_queue="default", **options):
    def create_tasks():
        load = create_task("load", depends_on_past=True, queue=load_queue)
        report = create_task("report", trigger_rule="none_failed", queue=load_queue)
        create_gate() >> EmptyOperator(task_id="extract") >> load >> report

    create_tasks.__name__ = dag_id
    define_dag(**options)(create_tasks)


for dag_id in (
    "killed_schedulers",
    "scheduler_without_package",
    "moved_internals",
    "runtime_guard",
    "runtime_off",
    "dag_override",
    "task_override",
    "no_override",
    "sql_error",
    "sql_timeout",
):
    define_pipeline(dag_id)
define_pipeline("two_schedulers", hours=(2, 12), max_active_runs=3)
define_pipeline("load_on_stock_worker", load_queue="stock")
define_pipeline("gate_on_stock_worker", default_args={"queue": "stock"})
