"""Airflow DAGs whose waiting runs take every `max_active_runs` slot."""

from tests.support.dag_imports import EmptyOperator
from tests.support.scripted_tasks import create_gate, create_task, define_dag


def create_load():
    return create_task("load", depends_on_past=True)


@define_dag(max_active_runs=1)
def one_slot():
    create_load()


@define_dag(hours=(2, 3), max_active_runs=1)
def one_slot_after_gate():
    create_gate(python_callable=lambda: True) >> EmptyOperator(task_id="start") >> create_load()


@define_dag(max_active_runs=1)
def one_slot_after_skipped_run():
    create_gate() >> create_load()


@define_dag(hours=(2, 3), max_active_runs=1)
def one_slot_after_other_work():
    create_task("extract") >> create_load()


@define_dag(hours=(2, 3), max_active_runs=1)
def paused_dag():
    create_load()


@define_dag(max_active_runs=2)
def two_slots():
    create_task("extract") >> create_load()


@define_dag(max_active_runs=2)
def other_task_running():
    create_task("other")
    create_load()


@define_dag(max_active_runs=3)
def free_slot():
    create_load()


# Without catchup, the scheduler creates no run in these DAGs, since their end date has passed.
@define_dag(catchup=False)
def backfill_slots():
    create_load()


@define_dag(catchup=False)
def paused_backfill():
    create_load()
