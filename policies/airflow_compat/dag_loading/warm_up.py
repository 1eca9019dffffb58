"""Fill, before a fork, the caches that Airflow would fill again in the process of each DAG file."""

import contextlib
from datetime import UTC, datetime

from airflow.configuration import conf
from airflow.sdk import DAG, chain
from airflow.sdk.observability import stats  # noqa: F401  (A parse with a finding increments a counter.)
from airflow.serialization.decoders import decode_timetable
from airflow.serialization.serialized_objects import DagSerialization

#: Python rewrites a function's bytecode during its first calls, and in a fork each write copies a memory page.
REPETITION_COUNT = 10


def is_pre_import_enabled() -> bool:
    """Return whether the site lets the DAG processor import providers, and so its XCom backend, before it forks."""
    return conf.getboolean("dag_processor", "parsing_pre_import_modules")


def warm_up_caches() -> None:
    """Build, serialize and discard a small DAG. That loads the DAG schema, cron's locale data and common operators."""
    with contextlib.suppress(Exception):  # A site's own code may reject this DAG, and no parse depends on it.
        for _ in range(REPETITION_COUNT):
            dag = _build_sample_dag()
            dag.validate()  # type: ignore[no-untyped-call]
            dag.check_cycle()
            decode_timetable(DagSerialization.to_dict(dag)["dag"]["timetable"])


def _build_sample_dag() -> DAG:
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator

    with DAG("preload", schedule="30 1 * 1 1", start_date=datetime(2000, 1, 1, tzinfo=UTC), auto_register=False) as dag:
        chain(
            ShortCircuitOperator(task_id="gate", python_callable=_do_nothing),
            BranchPythonOperator(task_id="branch", python_callable=_do_nothing),
            [
                PythonOperator(task_id="left", python_callable=_do_nothing),
                BashOperator(task_id="right", bash_command=""),
            ],
            EmptyOperator(task_id="join", trigger_rule="none_failed"),
        )
    return dag


def _do_nothing() -> None:
    pass
