import pytest

from policies.model.trigger_rules import SKIPPED, SUCCESS
from tests.lint.rules.findings import apply_fix, get_fixable_finding, list_task_ids, simulate_states
from tests.support.dag_specs import (
    MAPPED,
    SENSOR,
    SKIPPING,
    UNREADABLE_BRANCH,
    define_branch,
    define_dag,
    use_rule,
)

RULE = "ineffective-trigger-rule"


MIN_ONE = use_rule("none_failed_min_one_success")
ALL_DONE_MIN_ONE = use_rule("all_done_min_one_success")
NESTED = "top >> join pick; pick >> a reject; a >> join"
TOP = define_branch("join", "pick")


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("a >> join", a=SKIPPING, join=MIN_ONE),
        define_dag("a >> join", a=SENSOR | {"soft_fail": True}, join=use_rule("one_success")),
        define_dag("a b >> join", a=SKIPPING, join=ALL_DONE_MIN_ONE),
        define_dag("x >> a; a b >> join", x=SKIPPING, join=ALL_DONE_MIN_ONE),
        define_dag("pick >> a c; a b >> join", pick=define_branch("a", "c"), join=ALL_DONE_MIN_ONE),
    ],
)
def test_the_fix_runs_a_task_that_its_rule_skips(spec):
    finding = get_fixable_finding(spec, RULE)
    assert finding.counterexample.states["join"] == SKIPPED
    assert simulate_states(apply_fix(spec, finding.fix), finding.counterexample.scenario)["join"] == SUCCESS


def test_reports_a_mapped_upstream_task_of_which_one_instance_can_skip():
    assert get_fixable_finding(define_dag("a >> join", a=MAPPED | SKIPPING, join=ALL_DONE_MIN_ONE), RULE)


def test_reports_a_join_that_runs_after_a_nested_branch_chose_another_path():
    spec = define_dag(NESTED, top=TOP, pick=define_branch("a", "reject"), join=MIN_ONE)
    finding = get_fixable_finding(spec, RULE)
    assert finding.message.endswith("When `pick` chooses `reject`: `join` runs without `a`.")
    assert simulate_states(apply_fix(spec, finding.fix), finding.counterexample.scenario)["join"] == SKIPPED


def test_reports_one_success_that_does_not_wait_for_the_chosen_path():
    spec = define_dag("top >> join pick; pick >> join", top=TOP, join=use_rule("one_success"))
    assert get_fixable_finding(spec, RULE).message.endswith("without waiting for `pick`.")


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("a >> join", join=MIN_ONE),
        define_dag("a >> join", {"default_args": MIN_ONE}, a=SKIPPING),
        define_dag("a >> join", a=MAPPED | SKIPPING, join=MIN_ONE),
        define_dag("a b >> join", a=SKIPPING, join=MIN_ONE),
        define_dag("pick >> a b; a >> join", pick=UNREADABLE_BRANCH, join=MIN_ONE),
        define_dag("a b >> join", join=ALL_DONE_MIN_ONE),
        define_dag("x >> a b >> join", x=SKIPPING, join=ALL_DONE_MIN_ONE),
        define_dag("pick >> a b >> join", pick=UNREADABLE_BRANCH, join=ALL_DONE_MIN_ONE),
        define_dag("top >> join pick; pick >> join", top=TOP, join=MIN_ONE),
        define_dag(f"{NESTED}; reject >> join", top=TOP, pick=UNREADABLE_BRANCH, join=MIN_ONE),
    ],
)
def test_is_silent_when_the_rule_works_or_is_a_default(spec):
    assert list_task_ids(spec, RULE) == []
