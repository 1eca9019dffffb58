"""The Airflow plugin of a test cluster. Its listener records events for DAG ids that end in `_listener`."""

import sys

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin

import tests.support.worker_preload  # noqa: F401
from tests.support.scripted_tasks import append_event


def _record_event(name, task_instance):
    if task_instance.dag_id.endswith("_listener"):
        append_event(task_instance.dag_id, f"listener_{name}:{task_instance.task_id}")


@hookimpl
def on_task_instance_running(task_instance):
    _record_event("running", task_instance)


@hookimpl
def on_task_instance_skipped(task_instance):
    _record_event("skipped", task_instance)


class SitePlugin(AirflowPlugin):
    name = "site"
    listeners = (sys.modules[__name__],)
