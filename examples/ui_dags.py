"""The DAGs of `make demo-ui`. `load` fails on its first try at 02:00, which blocks later runs and another DAG."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import BranchPythonOperator, ShortCircuitOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, task


def build_hourly_options(first_hour, last_hour):
    start_date, end_date = (datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (first_hour, last_hour))
    return {"schedule": "@hourly", "catchup": True, "start_date": start_date, "end_date": end_date}


def create_task(task_id, **options):
    return BashOperator(task_id=task_id, bash_command=f"echo {task_id}", **options)


def has_new_orders(logical_date):
    return logical_date.hour % 2 == 0


def choose_refresh(logical_date):
    return "full_refresh" if logical_date.hour == 0 else "incremental_refresh"


@task(depends_on_past=True)
def load(logical_date, ti):
    if logical_date.hour == 2 and ti.try_number == 1:
        raise ConnectionError("The warehouse is unavailable. Clear this task instance, and it succeeds.")


with DAG("orders", **build_hourly_options(0, 6)):
    ShortCircuitOperator(task_id="has_new_orders", python_callable=has_new_orders) >> load() >> create_task("publish")

with DAG("revenue_report", **build_hourly_options(4, 4)):
    wait_for_orders = ExternalTaskSensor(
        task_id="wait_for_orders",
        external_dag_id="orders",
        external_task_id="publish",
        deferrable=True,
        poke_interval=5,
    )
    wait_for_orders >> create_task("render")

# The remaining DAGs stay paused, and have lint findings.
with DAG("customers", max_active_runs=1, **build_hourly_options(0, 1)):
    branch = BranchPythonOperator(task_id="choose_refresh", python_callable=choose_refresh)
    refreshes = [create_task("full_refresh"), create_task("incremental_refresh")]
    create_task("extract") >> branch >> refreshes >> create_task("export", depends_on_past=True)

with DAG("invoices", **build_hourly_options(0, 1)):
    ExternalTaskSensor(task_id="wait_for_orders", external_dag_id="orders", external_task_id="published")
