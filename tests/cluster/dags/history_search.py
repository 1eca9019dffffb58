"""Airflow DAGs with a `depends_on_past` task `load`, whose history the tests arrange."""

from airflow.sdk import CronPartitionTimetable

from tests.support.dag_imports import START, Asset, task_group, timedelta
from tests.support.scripted_tasks import create_gate, create_task, define_dag, is_new_version


def create_load(**options):
    return create_task("load", depends_on_past=True, **options)


@define_dag()
def marked_skipped():
    create_load()


@define_dag(hours=(2, 22), max_active_runs=32)
def many_skipped_runs():
    create_load()


@define_dag(dagrun_timeout=timedelta(days=1))
def timed_out_run():
    create_load()


@define_dag()
def run_marked_failed():
    create_load()


@define_dag()
def task_start_date():
    create_load(start_date=START + timedelta(hours=3 if is_new_version("task_start_date") else 2))


@define_dag()
def removed_instance():
    create_load()


# Without catchup, the scheduler creates no run in these DAGs, since their end date has passed.
@define_dag(catchup=False)
def cancelled_backfill():
    create_load()


@define_dag(catchup=False)
def manual_runs():
    create_load()


@define_dag(catchup=False)
def backfill_runs():
    create_load()


@define_dag(catchup=False)
def failure_before_backfill():
    create_gate() >> create_load()


@define_dag(hours=(2, 5), catchup=False)
def command_line():
    create_load()


@define_dag(hours=(2, 6), schedule="0 */2 * * *")
def manual_run_under_catchup():
    create_load()


@define_dag(schedule=[Asset("history_search")], end_date=None, catchup=False)
def asset_schedule():
    create_load()


@define_dag(schedule=None, end_date=None, catchup=False)
def no_schedule():
    create_load()


@define_dag(schedule=CronPartitionTimetable("0 * * * *", timezone="UTC"))
def partitioned_schedule():
    create_load()


def create_gated_loop():
    @task_group(prefix_group_id=False)
    def body():
        create_load()

    create_gate() >> body.loop(max_iterations=2)


@define_dag()
def loop_before_skipped_run():
    create_gated_loop()


@define_dag(hours=(2, 4), schedule="0 */2 * * *")
def loop_in_previous_run():
    create_gated_loop()
