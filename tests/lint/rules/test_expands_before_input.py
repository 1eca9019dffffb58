import pytest

from policies.model.findings import Scenario
from policies.model.trigger_rules import SKIPPED
from tests.lint.rules.findings import get_fixable_finding, list_findings, list_task_ids, simulate_states
from tests.support.dag_specs import (
    EMPTY,
    MAPPED,
    define_dag,
    use_rule,
)

RULE = "expands-before-input"


EACH = {"expand": "source"}


@pytest.mark.parametrize("name", ["one_success", "one_done"])
@pytest.mark.parametrize(("edges", "source"), [("source >> each", MAPPED), ("source other >> each", {})])
def test_reports_a_rule_that_another_instance_or_task_meets(edges, source, name):
    finding = get_fixable_finding(define_dag(edges, source=source, each=EACH | use_rule(name)), RULE)
    assert finding.counterexample.states == {"source": "running", "each": "upstream_failed"}


def test_the_fix_of_a_handler_does_not_run_it_after_success():
    (finding,) = list_findings(define_dag("source load >> each", each=EACH | use_rule("one_failed")))
    assert finding.fix.startswith("Put an EmptyOperator with `one_failed` between `each` and the tasks that it watches")
    fixed = define_dag("load >> watch; watch source >> each", watch=EMPTY | use_rule("one_failed"), each=EACH)
    assert list_findings(fixed) == []
    assert simulate_states(fixed, Scenario())["each"] == SKIPPED


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("source >> each", each=EACH | use_rule("one_success")),
        define_dag("source >> a b each; a b >> each", each=EACH | use_rule("one_success")),
        define_dag("source >> each", source=MAPPED, each=EACH | use_rule("all_done")),
        define_dag("a b >> each", each=MAPPED | use_rule("one_success")),
    ],
)
def test_is_silent_when_the_input_finishes_first(spec):
    assert list_task_ids(spec, RULE) == []
