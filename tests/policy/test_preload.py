import json

import pytest

from policies.airflow_compat.dag_loading.warm_up import REPETITION_COUNT
from policies.config.overrides import file as file_module
from policies.config.settings import ENVIRONMENT_VARIABLES
from policies.policy.preload import prepare_for_fork
from tests.support.dag_projects import run_module, write_files


@pytest.mark.parametrize(("command", "parses_baseline"), [("dag-processor", True), ("scheduler", False)])
def test_parent_process_parses_each_revision_once(tmp_path, monkeypatch, command, parses_baseline):
    path = tmp_path / "overrides.yaml"
    monkeypatch.setenv(ENVIRONMENT_VARIABLES["overrides_file"], str(path))
    monkeypatch.setattr("sys.argv", ["airflow", command])
    parsed_texts = []
    parse = file_module.parse_document
    monkeypatch.setattr(file_module, "parse_document", lambda *args: parsed_texts.append(args[1]) or parse(*args))
    for reason in ("first", "second"):
        path.write_text(f"version: 1\nbaseline:\n- {{ignore: never-runs, reason: {reason}}}")
        parsed_texts.clear()
        prepare_for_fork()
        prepare_for_fork()
        assert [reason in text for text in parsed_texts] == ([False, True] if parses_baseline else [False])


FORKING_SERVICE = """\
import json, os, sys

import airflow.cli.cli_parser
from airflow.sdk.definitions._internal.contextmanager import DagContext
from airflow.serialization.serialized_objects import DagSerialization

import policies.cluster_policy

serialized_ids = []
to_dict = DagSerialization.to_dict

def record_dag(dag):
    serialized_ids.append(dag.dag_id)
    return 1 / 0 if "failing" in sys.argv else to_dict(dag)

DagSerialization.to_dict = record_dag
for _ in range(2):
    if os.fork() == 0:
        os._exit(0)
assert not DagContext.autoregistered_dags and DagContext.get_current() is None
print(json.dumps([serialized_ids, "policies.lint.rules.never_runs" in sys.modules]))
"""


@pytest.mark.parametrize(
    ("arguments", "pre_imports", "expected_ids", "loads_rules"),
    [
        (["dag-processor"], True, ["preload"] * REPETITION_COUNT, True),
        (["dag-processor", "failing"], True, ["preload"], True),
        (["dag-processor"], False, [], True),
        (["scheduler"], True, [], False),
    ],
)
def test_only_dag_processor_warms_up_and_only_once(tmp_path, arguments, pre_imports, expected_ids, loads_rules):
    write_files(project := tmp_path / "project", {"service.py": FORKING_SERVICE}, header="")

    process = run_module(project, "service", *arguments, AIRFLOW__DAG_PROCESSOR__PARSING_PRE_IMPORT_MODULES=pre_imports)

    assert (process.returncode, process.stderr) == (0, "")
    assert json.loads(process.stdout.splitlines()[-1]) == [expected_ids, loads_rules]


LINTING_SERVICE = """\
import os, sys

import airflow.cli.cli_parser
import airflow.exceptions
from airflow.providers.standard.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
from airflow.sdk import DAG

from policies import cluster_policy

def choose(params):
    return "left" if params else "right"

with DAG("flow") as dag:
    paths = [PythonOperator(task_id=name, python_callable=choose) for name in ("left", "right")]
    ShortCircuitOperator(task_id="gate", python_callable=choose) >> paths
    BranchPythonOperator(task_id="branch", python_callable=choose) >> paths
    paths >> PythonOperator(task_id="clean_up", python_callable=choose, trigger_rule="all_done")

if os.fork() == 0:
    os._exit(0)
modules = set(sys.modules)
for task in dag.tasks:
    cluster_policy.task_policy(task)
print(sorted(dag.tags), sorted(set(sys.modules) - modules))
"""


def test_policies_import_nothing_in_a_parse(tmp_path):
    write_files(project := tmp_path / "project", {"service.py": LINTING_SERVICE}, header="")

    process = run_module(project, "service", "dag-processor")

    assert process.stdout.splitlines()[-1] == "['skipguard:warning'] []", process.stderr
