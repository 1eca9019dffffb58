import pytest

from policies.model.trigger_rules import SKIPPED, SUCCESS
from tests.lint.rules.findings import apply_fix, get_fixable_finding, list_findings, list_task_ids, simulate_states
from tests.support.dag_specs import (
    UNREADABLE_BRANCH,
    define_branch,
    define_dag,
    use_rule,
)

RULE = "chosen-task-skipped"


PICK = define_branch("create", "fill")
OPTIONAL_STEP = "pick >> create fill; create >> fill"


@pytest.mark.parametrize(
    "spec",
    [
        define_dag(OPTIONAL_STEP, pick=PICK),
        define_dag("pick >> create fill; create >> index >> fill", pick=PICK),
        define_dag(OPTIONAL_STEP, pick=define_branch("fill", is_complete=False)),
        define_dag(OPTIONAL_STEP, pick=PICK, fill=use_rule("none_skipped")),
    ],
)
def test_the_fix_runs_the_chosen_task(spec):
    finding = get_fixable_finding(spec, RULE)
    assert finding.counterexample.states["fill"] == SKIPPED
    assert simulate_states(apply_fix(spec, finding.fix), finding.counterexample.scenario)["fill"] == SUCCESS


def test_reports_a_chosen_task_that_is_not_directly_downstream():
    (finding,) = list_findings(define_dag("pick >> create >> fill", pick=PICK), RULE)
    assert finding.fix.startswith("Return `create` from `pick` too")


@pytest.mark.parametrize(
    "spec",
    [
        define_dag(OPTIONAL_STEP, pick=PICK, fill=use_rule("none_failed")),
        define_dag(OPTIONAL_STEP, pick=UNREADABLE_BRANCH),
        define_dag(OPTIONAL_STEP, pick=define_branch("create fill", "")),
        define_dag("pick >> create fill", pick=PICK),
    ],
)
def test_is_silent_when_the_chosen_task_runs_or_is_not_seen_to_be_chosen(spec):
    assert list_task_ids(spec, RULE) == []
