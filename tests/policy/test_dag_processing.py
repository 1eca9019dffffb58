"""What the two policies do to the DAGs that a real DagBag loads."""

import sys

import pytest

from policies.guard.installation import has_guard
from policies.model.runtime_modes import RuntimeOverrides
from policies.policy import dag_processing
from tests.support.bags import DagSerialization, load_dag_source, serialize_dag

EXAMPLE = """
with DAG("example", schedule="@hourly", start_date=START):
    gate = ShortCircuitOperator(task_id="gate", python_callable=bool)
    load = BashOperator(task_id="load", bash_command="true", depends_on_past=True, pre_execute=lambda _: None)
    mapped = BashOperator.partial(task_id="mapped", depends_on_past=True).expand(bash_command=["true"])
    BashOperator(task_id="first", bash_command="true") >> gate >> EmptyOperator(task_id="mid") >> [load, mapped]
"""

REFUSED = """
with DAG("example", schedule="@hourly", start_date=START):
    load = BashOperator.partial(task_id="load", trigger_rule="sometimes").expand(bash_command=["true"])
    EmptyOperator(task_id="start") >> load
"""


def load_example(directory, source=EXAMPLE, **options):
    bag = load_dag_source(directory, source, **options)
    assert not bag.import_errors
    return bag.dags["example"]


def find_guarded_ids(dag):
    return {task.task_id for task in dag.tasks if has_guard(task)}


def test_guards_tasks_below_gate_and_stores_dag_of_stock_airflow(tmp_path):
    dag = load_example(tmp_path)
    assert find_guarded_ids(dag) == {"mid", "load", "mapped"}
    assert serialize_dag(dag) == serialize_dag(load_example(tmp_path, plugins=()))


def test_second_installation_changes_nothing(tmp_path):
    task = load_example(tmp_path).get_task("load")
    hook = task.pre_execute
    dag_processing.process_task(task)
    assert task.pre_execute is hook


@pytest.mark.parametrize(("mode", "expected"), [("guard", {"mid", "load", "mapped"}), ("off", set())])
def test_follows_runtime_setting(tmp_path, monkeypatch, mode, expected):
    monkeypatch.setenv("AIRFLOW__SKIPGUARD__RUNTIME", mode)
    assert find_guarded_ids(load_example(tmp_path)) == expected


def test_runtime_override_is_stored_with_dag(tmp_path, monkeypatch):
    path = tmp_path / "overrides.yaml"
    path.write_text(
        "version: 1\noverrides:\n- {dag: example, runtime: guard}\n- {dag: example, task: load, runtime: off}\n"
    )
    monkeypatch.setenv("AIRFLOW__SKIPGUARD__OVERRIDES_FILE", str(path))
    dag = load_example(tmp_path)
    stored = DagSerialization.from_dict(serialize_dag(dag))
    assert RuntimeOverrides.from_default_args(stored.default_args) == ("guard", {"load": "off"})
    assert find_guarded_ids(dag) == {"mid", "mapped"}


@pytest.mark.parametrize("function_name", ["get_scope", "find_guarded_task_ids"])
def test_fault_in_policy_refuses_no_dag(tmp_path, monkeypatch, function_name):
    steps = []
    monkeypatch.setattr(dag_processing, function_name, None)
    monkeypatch.setattr(dag_processing, "report_fallback", lambda step, dag_id, error: steps.append(step))
    load_example(tmp_path)
    assert len(steps) == 1


def test_lint_that_cannot_be_imported_refuses_no_dag(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "policies.policy.import_reporting", None)
    assert find_guarded_ids(load_example(tmp_path)) == {"mid", "load", "mapped"}


def test_worker_does_not_refuse_dag(tmp_path, monkeypatch):
    assert load_dag_source(tmp_path, REFUSED).import_errors
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", "load")
    load_example(tmp_path, REFUSED)
