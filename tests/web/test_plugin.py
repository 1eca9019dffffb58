"""The plugin's entry module, which every Airflow process imports."""

import json
import logging
import os
import subprocess
import sys

from policies.web import app
from policies.web.plugin import SkipguardPlugin
from tests.support.installation import install_package

LOAD_PLUGINS = """
import json, sys
from airflow.sdk import plugins_manager
before = set(sys.modules)
plugins, errors = plugins_manager._get_plugins()
print(json.dumps([[plugin.name for plugin in plugins], errors, sorted(set(sys.modules) - before)]))
"""


def test_worker_loads_plugin_without_the_application(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(install_package())}
    output = subprocess.check_output([sys.executable, "-c", LOAD_PLUGINS], env=environment, cwd=tmp_path, text=True)
    names, errors, modules = json.loads(output.splitlines()[-1])
    assert ("skipguard" in names, errors) == (True, {})
    heavy = ("fastapi", "sqlalchemy", "airflow.models", "airflow.api_fastapi", "policies.history.results")
    assert [module for module in modules if module.startswith(heavy)] == []


def test_failure_to_create_the_application_only_removes_the_pages(monkeypatch, caplog):
    def raise_error():
        raise ImportError("moved")

    assert len(SkipguardPlugin().external_views) == 3
    monkeypatch.setattr(app, "create_app", raise_error)
    plugin = SkipguardPlugin()
    assert (plugin.fastapi_apps, plugin.external_views) == ([], [])
    assert [record.levelno for record in caplog.records if "failed to load" in record.getMessage()] == [logging.ERROR]
