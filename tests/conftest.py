import os
import tempfile
from pathlib import Path

import pytest

# Airflow reads these when it is first imported, and must not touch the developer's own installation.
_HOME = tempfile.TemporaryDirectory(prefix="skipguard-tests-")
for _name in [name for name in os.environ if name.startswith("AIRFLOW")]:
    del os.environ[_name]
os.environ.update(AIRFLOW_HOME=_HOME.name, AIRFLOW__CORE__LOAD_EXAMPLES="False")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give the cluster tests, which share their clusters and often wait, one process, and all other tests another."""
    cluster_directory = Path(__file__).with_name("cluster")
    for item in items:
        item.add_marker(pytest.mark.xdist_group("cluster" if item.path.is_relative_to(cluster_directory) else "other"))
