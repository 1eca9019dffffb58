"""What `doctor` inspects: Airflow's version, its registered cluster policies, and its database connection."""

import os
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import airflow
from airflow import settings

if TYPE_CHECKING:
    from airflow.sdk import DAG
    from pluggy import HookImpl
    from sqlalchemy.orm import Session


def get_airflow_version() -> str:
    return airflow.__version__


def get_dags_directory() -> str:
    return settings.DAGS_FOLDER


def list_hook_implementations(hook_name: str) -> list[HookImpl]:
    """Return the implementations of a cluster policy, in the order in which Airflow calls them."""
    return list(reversed(getattr(settings.get_policy_plugin_manager().hook, hook_name).get_hookimpls()))


def is_local_settings(implementation: HookImpl) -> bool:
    return type(implementation.plugin).__name__ == "AirflowLocalSettingsPolicy"


def get_site_function(function: object) -> object:
    """Return the site's own function, which Airflow wraps if its parameter has another name than the hook's."""
    return getattr(function, "__globals__", {}).get("__target", function)


def build_sample_dag() -> DAG:
    """Build `gate >> load`, which is never stored and never runs."""
    from airflow.providers.standard.operators.python import PythonOperator, ShortCircuitOperator
    from airflow.sdk import DAG

    dag = DAG("skipguard_sample", schedule="@daily", start_date=datetime(2024, 1, 1, tzinfo=UTC))
    gate = ShortCircuitOperator(task_id="gate", python_callable=bool, dag=dag)
    gate >> PythonOperator(task_id="load", python_callable=bool, dag=dag)
    return dag


def create_session() -> Session:
    """Return a new session. Raise ConnectionError if there is no database, rather than let SQLite create one."""
    if settings.engine is None or settings.NonScopedSession is None:
        raise ConnectionError("this process has no database access")
    url = settings.engine.url
    if url.get_backend_name() == "sqlite" and not os.path.exists(url.database or ""):
        raise ConnectionError(f"{url.database} does not exist")
    session: Session = settings.NonScopedSession()
    return session
