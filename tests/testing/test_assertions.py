import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, TaskGroup, task

from policies.config.settings import ConfigurationError
from policies.testing import assert_lint_passes, assert_task_states
from tests.support.dag_projects import ROOT


def build_dag(join_rule="none_failed_min_one_success"):
    with DAG("flow") as dag:
        gate = task.short_circuit(lambda: True, task_id="has_rows")()
        branch = task.branch(lambda is_full: "full" if is_full else "delta", task_id="pick")(True)
        with TaskGroup("full") as full:
            EmptyOperator(task_id="truncate") >> EmptyOperator(task_id="load")
        publish = BashOperator(task_id="publish", bash_command="true", trigger_rule=join_rule)
        gate >> branch >> [full, EmptyOperator(task_id="delta")] >> publish
    return dag


def test_lint_assertion_fails_with_the_errors_that_no_override_ignores(tmp_path, monkeypatch):
    assert_lint_passes(build_dag())
    monkeypatch.setenv("AIRFLOW__SKIPGUARD__LINT", "warn")
    with pytest.raises(AssertionError, match=r"test_assertions.py:\d+: error \[.*\] DAG `flow`, task `publish`"):
        assert_lint_passes(build_dag("all_success"))
    (tmp_path / "overrides.yaml").write_text("overrides: [{dag: flow, lint: warn}]")
    monkeypatch.setenv("AIRFLOW__SKIPGUARD__OVERRIDES_FILE", str(tmp_path / "overrides.yaml"))
    assert_lint_passes(build_dag("all_success"))
    with pytest.raises(AssertionError, match="warning"):
        assert_lint_passes(build_dag("all_success"), strict=True)


def test_lint_assertion_rejects_invalid_configuration(monkeypatch):
    monkeypatch.setenv("AIRFLOW__SKIPGUARD__OVERRIDES_FILE", "absent.yaml")
    with pytest.raises(ConfigurationError, match="absent"):
        assert_lint_passes(build_dag())


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ({"choices": {"pick": "full"}}, {"full.load": "success", "delta": "skipped", "publish": "success"}),
        ({"choices": {"pick": ["full", "delta"]}}, {"full.load": "success", "delta": "success"}),
        ({"choices": {"pick": None}}, {"publish": "skipped"}),
        ({"gates": {"has_rows": False}}, {"has_rows": "success", "pick": "skipped", "publish": "skipped"}),
        ({"choices": {"pick": "delta"}, "failures": ["delta"]}, {"delta": "failed", "publish": "upstream_failed"}),
        ({"choices": {"pick": "delta"}, "skips": "delta"}, {"publish": "skipped"}),
        ({"failures": ["pick"]}, {"delta": "upstream_failed"}),
    ],
)
def test_states_follow_the_scenario(scenario, expected):
    assert_task_states(build_dag(), expected, **scenario)
    with pytest.raises(AssertionError):
        assert_task_states(build_dag(), dict.fromkeys(expected, "running"), **scenario)


def test_a_mismatch_names_its_cause():
    with pytest.raises(AssertionError) as raised:
        assert_task_states(build_dag("all_success"), {"publish": "success"}, choices={"pick": "full"})
    assert str(raised.value) == (
        "`publish`: expected success, but it is skipped. "
        "When `pick` chooses `full.truncate`: `delta` is skipped -> `publish` is skipped."
    )


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({}, "The branch `pick` runs"),
        ({"expected": {}}, "`expected` is empty"),
        ({"expected": {"publsh": "success"}}, "Did you mean `publish`"),
        ({"choices": {"has_rows": "pick"}}, "not a branch"),
        ({"choices": {"pick": "absent"}}, "not a task or task group"),
        ({"gates": {"pick": False}}, "not a short-circuit"),
        ({"failures": ["absent"]}, "`failures` names `absent`"),
    ],
)
def test_rejects_an_invalid_scenario(arguments, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        assert_task_states(build_dag(), **{"expected": {"publish": "success"}, **arguments})


def test_the_documented_example_passes():
    source = (ROOT / "docs/pytest.md").read_text().partition("```python\n")[2].partition("```")[0]
    namespace = {}
    exec(source, namespace)
    tests = [function for name, function in namespace.items() if name.startswith("test_")]
    assert [test() for test in tests] == [None, None]
