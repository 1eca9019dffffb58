"""Import in a test cluster's scheduler, before it forks its workers, what each worker or task would import again."""

# ruff: noqa: F401
import sys

if "scheduler" in sys.argv:
    import airflow.providers.common.sql.operators.sql
    import airflow.sdk.execution_time.coordinator
    import airflow.sdk.execution_time.supervisor
    import airflow.sdk.execution_time.task_runner
    import jinja2.ext

    import tests.support.scripted_operators
