import pytest

from tests.lint.rules.findings import get_fixable_finding, list_findings, list_task_ids
from tests.support.dag_specs import (
    SENSOR,
    SHORT_CIRCUIT,
    UNREADABLE_BRANCH,
    define_dag,
    use_rule,
)

RULE = "always-with-parents"


def test_offers_the_rule_that_waits():
    finding = get_fixable_finding(define_dag("a b >> end >> after", end=use_rule("always")), RULE)
    assert "does not wait for `a` and `b`" in finding.message
    assert finding.fix.startswith('Set `trigger_rule="all_done"` on `end`. `end` then waits')


@pytest.mark.parametrize(
    ("gate", "change"), [(SHORT_CIRCUIT, "ignore_downstream"), (UNREADABLE_BRANCH, "EmptyOperator")]
)
def test_the_fix_keeps_a_gate_from_overriding_the_new_rule(gate, change):
    assert (
        change
        in get_fixable_finding(define_dag("g >> a end; x >> end >> after", g=gate, end=use_rule("always")), RULE).fix
    )


def test_is_silent_on_a_root():
    assert list_task_ids(define_dag("start >> a", start=use_rule("always")), RULE) == []


def test_is_silent_on_a_sensor_that_runs_beside_its_producer():
    assert list_task_ids(define_dag("a >> watch", watch=SENSOR | use_rule("always")), RULE) == []


def test_the_fix_of_a_leaf_mentions_the_hidden_failure():
    (finding,) = list_findings(define_dag("a >> end", end=use_rule("always")))
    assert "hides their failure from the run's state" in finding.fix
