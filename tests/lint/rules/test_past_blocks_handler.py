import pytest

from policies.model.trigger_rules import FAILED
from tests.lint.rules.findings import get_fixable_finding, list_task_ids
from tests.support.dag_specs import (
    EMPTY,
    PAST,
    define_dag,
    use_rule,
)

RULE = "past-blocks-handler"


@pytest.mark.parametrize("name", ["one_failed", "all_failed"])
@pytest.mark.parametrize("default_args", [PAST, {"wait_for_downstream": True}])
def test_reports_a_handler_that_inherits_the_option(name, default_args):
    finding = get_fixable_finding(
        define_dag("load >> alert", {"default_args": default_args}, alert=use_rule(name)), RULE
    )
    assert finding.counterexample.states == {"load": FAILED, "alert": FAILED}


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("load >> alert", load=PAST, alert=use_rule("one_failed")),
        define_dag("load >> end", end=PAST | use_rule("none_failed")),
        define_dag("load >> alert", alert=EMPTY | PAST | use_rule("one_failed")),
    ],
)
def test_is_silent_on_other_tasks(spec):
    assert list_task_ids(spec, RULE) == []
