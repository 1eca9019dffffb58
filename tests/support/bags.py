"""Load DAG source through a real DagBag in this process, with or without the policy."""

import contextlib
import textwrap

from airflow import settings
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization

from policies import cluster_policy

HEADER = "from tests.support.dag_imports import *  # An Airflow DAG file.\n"


@contextlib.contextmanager
def use_policies(*plugins):
    """Make `plugins` the only cluster policies. With the checkout on the path, Airflow finds the drop-in itself."""
    manager = settings.get_policy_plugin_manager()
    found = [plugin for name, plugin in manager.list_name_plugin() if name != "DefaultPolicy"]
    with contextlib.ExitStack() as restore:
        for plugin in found:
            restore.callback(manager.register, plugin)
            manager.unregister(plugin)
        for plugin in plugins:
            manager.register(plugin)
            restore.callback(manager.unregister, plugin)
        yield


def load_dag_bag(path, *, plugins=(cluster_policy,)):
    with use_policies(*plugins):
        return DagBag(dag_folder=str(path), safe_mode=False)


def load_dag_source(directory, source, *, plugins=(cluster_policy,)):
    """Return a DagBag of `source`, which can use every name of `dag_imports`. `plugins=()` is stock Airflow."""
    path = directory / "dag_file.py"
    path.write_text(HEADER + textwrap.dedent(source))
    return load_dag_bag(path, plugins=plugins)


def serialize_dag(dag):
    return DagSerialization.to_dict(dag)
