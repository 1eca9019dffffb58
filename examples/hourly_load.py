"""The demo's Airflow DAG. `task_A` is true on even hours, and slow at 02:00."""

import time
from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import ShortCircuitOperator
from airflow.sdk import DAG

SLOW_SECONDS = 15


def is_even_hour(logical_date):
    if logical_date.hour == 2:
        time.sleep(SLOW_SECONDS)
    return logical_date.hour % 2 == 0


with DAG(
    "hourly_load",
    schedule="@hourly",
    start_date=datetime(2024, 1, 1, 2, tzinfo=UTC),
    end_date=datetime(2024, 1, 1, 4, tzinfo=UTC),
    catchup=True,
):
    task_A = ShortCircuitOperator(task_id="task_A", python_callable=is_even_hour)
    task_B = BashOperator(task_id="task_B", bash_command="echo load {{ ts }}", depends_on_past=True)
    task_C = BashOperator(task_id="task_C", bash_command="echo publish {{ ts }}")
    report = BashOperator(task_id="report", bash_command="echo report {{ ts }}", trigger_rule="none_failed")
    task_A >> task_B >> task_C >> report
