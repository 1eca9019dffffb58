import pytest

from policies.config.overrides import get_scope
from policies.lint.engine import collect_findings
from policies.model.trigger_rules import SUCCESS
from tests.lint.rules.findings import get_fixable_finding, list_findings, list_task_ids
from tests.support.bags import load_dag_source
from tests.support.dag_specs import (
    EMPTY,
    TEARDOWN,
    define_branch,
    define_dag,
    use_rule,
)

RULE = "failure-hidden"


ALL_DONE = use_rule("all_done")


def raise_if_failed():
    raise RuntimeError


@pytest.mark.parametrize(
    ("spec", "fix"),
    [
        (define_dag("a >> b >> end", end=ALL_DONE), "Call `.as_teardown()` on `end`."),
        (define_dag("a >> b >> end", b=EMPTY, end=ALL_DONE), "Call `.as_teardown()` on `end`."),
        (
            define_dag("pick >> a b >> end", pick=define_branch("a", "b"), end=EMPTY | ALL_DONE),
            'Set `trigger_rule="none_failed"` on `end`.',
        ),
        (
            define_dag("a >> end >> x >> y", end=ALL_DONE, x=EMPTY, y=EMPTY),
            "Add an EmptyOperator as a new leaf after `a`.",
        ),
        (
            define_dag("a >> end alert", end=ALL_DONE, alert=use_rule("one_failed")),
            "Add an EmptyOperator as a new leaf after `a`.",
        ),
    ],
)
def test_reports_an_all_done_leaf_with_the_smallest_fix(spec, fix):
    finding = get_fixable_finding(spec, RULE)
    assert finding.fix.startswith(fix)
    assert finding.counterexample.states["end"] == SUCCESS
    assert finding.counterexample.scenario.failing_ids <= {"a", "b"}


def test_mentions_the_failure_callback():
    (finding,) = list_findings(define_dag("a >> end", {"on_failure_callback": print}, end=ALL_DONE))
    assert "`on_failure_callback` is not called" in finding.message


@pytest.mark.parametrize("name", ["all_done", "one_failed", "one_success", "one_done", "none_skipped"])
def test_reports_other_rules_and_inner_tasks_only_if_enabled(name, configure_overrides):
    spec = define_dag("start >> a b >> end >> after", end=use_rule(name))
    assert list_task_ids(spec, RULE) == []
    configure_overrides("rules: {failure-hidden: warning}")
    assert "When `a` fails: `end` succeeds. The run succeeds." in get_fixable_finding(spec, RULE).message


def test_is_silent_on_a_leaf_that_raises():
    assert list_task_ids(define_dag("a >> end", end=ALL_DONE | {"python_callable": raise_if_failed}), RULE) == []


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("a b >> end", end=use_rule("none_failed")),
        define_dag("a >> end report", end=ALL_DONE),
        define_dag("a >> end", a=EMPTY, end=ALL_DONE),
        define_dag("a >> end", end=use_rule("one_success")),
        define_dag("a >> end", end=TEARDOWN),
        define_dag("a >> down >> end", down=TEARDOWN, end=ALL_DONE),
        define_dag("a >> b >> end; a >> end; b >> report", end=use_rule("one_success")),
    ],
)
def test_is_silent_when_the_failure_reaches_a_leaf(spec, configure_overrides):
    configure_overrides("rules: {failure-hidden: warning}")
    assert list_task_ids(spec, RULE) == []


@pytest.mark.parametrize(
    ("body", "expected_ids"),
    [("BashOperator(task_id='a', bash_command='true')", [{"each.a"}]), ("EmptyOperator(task_id='a')", [])],
)
def test_names_the_work_in_a_loop_and_not_its_gate(tmp_path, body, expected_ids):
    source = f"""
        with DAG("dag"):
            @task_group
            def each():
                {body}
            each.loop(max_iterations=2) >> BashOperator(task_id="end", bash_command="true", trigger_rule="all_done")
    """
    dag = load_dag_source(tmp_path, source, plugins=()).dags["dag"]
    findings = collect_findings(dag, get_scope(dag))
    assert [finding.counterexample.scenario.failing_ids for finding in findings] == expected_ids
    assert all("keeps a failure of `each.a` from" in finding.message for finding in findings)
