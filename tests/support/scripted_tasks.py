"""Tasks for cluster tests. They record events in a file, and block or fail on flags that a `DagDriver` sets."""

import os
import time
from pathlib import Path

from airflow.sdk import get_parsing_context

from tests.support.dag_imports import DAG, START, PythonOperator, ShortCircuitOperator, timedelta


def define_dag(hours=(2, 3, 4), **options):
    """Return a decorator that replaces a function by a DAG of the same name, with the tasks that it creates.

    By default the DAG is hourly, and catches up from the first to the last of `hours`.
    """

    def build_dag(create_tasks):
        dag_id = create_tasks.__name__
        if get_parsing_context().dag_id not in (None, dag_id):
            return None  # A worker needs only its own DAG.
        _pause_worker_if_flag_set(dag_id)
        start_date, end_date = (START + timedelta(hours=hour) for hour in (hours[0], hours[-1]))
        defaults = {"schedule": "@hourly", "catchup": True, "start_date": start_date, "end_date": end_date}
        with DAG(dag_id, **defaults | options) as dag:
            create_tasks()
        return dag

    return build_dag


def _pause_worker_if_flag_set(dag_id):
    """Wait while the flag `pause:<task id>` is set. The task instance is then running, and no hook has been called."""
    task_id = get_parsing_context().task_id
    flag_path = get_control_path(dag_id, f"pause:{task_id}")
    if flag_path.exists():
        append_event(dag_id, f"paused:{task_id}")
    while flag_path.exists():
        time.sleep(0.25)


def append_event(dag_id, event):
    with get_control_path(dag_id, "events").open("a") as events:
        events.write(f"{event}\n")


def get_control_path(dag_id, name):
    return Path(os.environ["AIRFLOW_HOME"], "control", f"{dag_id}.{name}")


def is_new_version(dag_id):
    """Return whether the test has called `DagDriver.deploy_new_version`."""
    return get_control_path(dag_id, "new_version").exists()


def get_run_key(context):
    logical_date = context.get("logical_date")
    return logical_date.hour if logical_date else context["run_id"]


def get_label(context):
    ti = context["ti"]
    index = context["loop"].index if context.get("loop") else ti.map_index
    return ti.task_id if index in (None, -1) else f"{ti.task_id}[{index}]"


def is_flag_set(context, name):
    """Return whether a flag `<name>:<task id or label>@<run key or *>` is set for this task instance."""
    return any(
        get_control_path(context["dag"].dag_id, f"{name}:{label}@{run}").exists()
        for label in (context["ti"].task_id, get_label(context))
        for run in (get_run_key(context), "*")
    )


def record_event(context, name):
    append_event(context["dag"].dag_id, f"{name}:{get_label(context)}@{get_run_key(context)}")


def wait_while_flag_set(context, name="block"):
    while is_flag_set(context, name):
        time.sleep(0.25)


def run_scripted_task(*_, **context):
    """Record "start", wait while the flag `block` is set, fail if `fail` is set, and record "done"."""
    record_event(context, "start")
    wait_while_flag_set(context)
    if is_flag_set(context, "fail"):
        raise RuntimeError("the flag 'fail' is set")
    record_event(context, "done")


def is_even_hour(**context):
    """Run as a scripted task, and return whether the hour is even. The flag `invert` negates the result."""
    run_scripted_task(**context)
    return (context["logical_date"].hour % 2 == 0) != is_flag_set(context, "invert")


def create_task(task_id, **options):
    return PythonOperator(task_id=task_id, python_callable=run_scripted_task, **options)


def create_mapped_task(task_id, **options):
    partial = PythonOperator.partial(task_id=task_id, python_callable=run_scripted_task, **options)
    return partial.expand(op_args=[[0], [1]])


def create_gate(task_id="gate", operator=ShortCircuitOperator, **options):
    return operator(task_id=task_id, **{"python_callable": is_even_hour} | options)
