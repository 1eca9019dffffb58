import json
from typing import NamedTuple

import pytest
from airflow.sdk._shared.secrets_masker import _secrets_masker

from policies.cli import main
from tests.support.dag_projects import write_files


class CheckResult(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def findings(self):
        return json.loads(self.stdout)["findings"]

    @property
    def summary(self):
        return json.loads(self.stdout)["summary"]

    def select_fields(self, *names):
        return [tuple(finding[name] for name in names) for finding in self.findings]


@pytest.fixture
def run_check(tmp_path, monkeypatch, capfd):
    """Return a function that writes `files` and runs the command in this process, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_secrets_masker(), "patterns", set())
    monkeypatch.setattr(_secrets_masker(), "replacer", None)
    for name in (
        "SKIPGUARD__OVERRIDES_FILE",
        "CORE__DAGBAG_IMPORT_TIMEOUT",
        "DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT",
    ):
        # The command sets these. This makes `monkeypatch` remove them after the test.
        monkeypatch.setenv(f"AIRFLOW__{name}", "")
        monkeypatch.delenv(f"AIRFLOW__{name}")

    def run_command(*arguments, files=None, command="check"):
        write_files(tmp_path, files or {})
        capfd.readouterr()
        status = main([command, "--format", "json", *arguments])
        return CheckResult(status, *capfd.readouterr())

    return run_command
