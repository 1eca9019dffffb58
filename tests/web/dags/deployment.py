"""The DAGs of the web tests. `seed_database.py` creates their runs."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import BranchPythonOperator, ShortCircuitOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, task_group

HOURLY = {"schedule": "@hourly", "start_date": datetime(2024, 1, 1, tzinfo=UTC), "catchup": True}


def create_task(task_id, **options):
    return BashOperator(task_id=task_id, bash_command="true", **options)


def choose_arm(logical_date):
    return "left" if logical_date.hour % 2 else "right"


with DAG("orders", **HOURLY):
    gate = ShortCircuitOperator(task_id="gate", python_callable=bool)
    gate >> create_task("load_orders", depends_on_past=True) >> create_task("publish")

with DAG("report", **HOURLY):
    ExternalTaskSensor(task_id="wait", external_dag_id="orders", external_task_id="publish") >> create_task("render")
    ExternalTaskSensor(task_id="wait_for_typo", external_dag_id="orders", external_task_id="load_order")

with DAG("serial", max_active_runs=1, **HOURLY):
    create_task("extract") >> create_task("load", depends_on_past=True)

with DAG("branching", **HOURLY):
    branch = BranchPythonOperator(task_id="branch", python_callable=choose_arm)
    # `constructor` is also a property of every JavaScript object.
    branch >> [create_task("left"), create_task("right")] >> create_task("constructor")

with DAG("looping", **HOURLY):

    @task_group
    def batch():
        create_task("fetch")

    batch.loop(max_iterations=2)

with DAG("wide", **HOURLY):
    for index in range(301):
        EmptyOperator(task_id=f"task_{index}")

# More root causes than one page shows.
with DAG("many", **HOURLY):
    for index in range(12):
        create_task(f"task_{index}", depends_on_past=True)
