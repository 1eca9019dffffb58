import pytest

from policies.model.trigger_rules import SKIPPED
from tests.lint.rules.findings import get_fixable_finding, list_task_ids
from tests.support.dag_specs import (
    UNREADABLE_BRANCH,
    define_branch,
    define_dag,
    use_rule,
)

RULE = "branch-overrides-rule"
TOLERANT = use_rule("none_failed")
AFTER_ONE_PATH = "pick >> a b end; a >> end"
AFTER_EVERY_PATH = "pick >> a b >> end; pick >> end"


@pytest.mark.parametrize("pick", [UNREADABLE_BRANCH, define_branch("a", "b"), define_branch("a", "b", "end")])
def test_shows_the_choice_that_skips_the_downstream_task(pick):
    finding = get_fixable_finding(define_dag(AFTER_ONE_PATH, pick=pick, end=TOLERANT), RULE)
    assert finding.message.endswith("When `pick` chooses `b`: `end` is skipped.")
    assert finding.fix == (
        "Put an EmptyOperator between `pick` and `end` (where `pick` chose `end`, choose the new task). "
        "`end` can then run when `pick` does not choose it."
    )
    assert finding.counterexample.states["end"] == SKIPPED


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("pick >> a end", pick=define_branch("a"), end=use_rule("all_done")),
        define_dag("pick >> a end; x >> end", pick=UNREADABLE_BRANCH, end=use_rule("none_failed_min_one_success")),
        define_dag("pick x >> end", pick=define_branch("", "end"), end=TOLERANT),
        define_dag("pick x >> end", pick=UNREADABLE_BRANCH, end=TOLERANT),
    ],
)
def test_reports_a_downstream_task_whose_rule_asks_for_more(spec):
    assert get_fixable_finding(spec, RULE).task_id == "end"


@pytest.mark.parametrize(
    "spec",
    [
        define_dag(AFTER_ONE_PATH, pick=UNREADABLE_BRANCH),
        define_dag(AFTER_ONE_PATH, pick=define_branch("a", "b end"), end=TOLERANT),
        define_dag(AFTER_EVERY_PATH, pick=UNREADABLE_BRANCH, end=TOLERANT),
        define_dag(AFTER_EVERY_PATH, pick=define_branch("a", "b", ""), end=TOLERANT),
        define_dag(
            f"{AFTER_EVERY_PATH}; pick a b >> alert", pick=UNREADABLE_BRANCH, end=TOLERANT, alert=use_rule("one_failed")
        ),
        define_dag("pick >> a end", pick=UNREADABLE_BRANCH, end=use_rule("none_failed_min_one_success")),
        define_dag("pick >> a end", pick=UNREADABLE_BRANCH, a=TOLERANT, end=TOLERANT),
        define_dag("top >> pick end; pick >> a end", top=UNREADABLE_BRANCH, pick=UNREADABLE_BRANCH, end=TOLERANT),
        define_dag(
            "top >> pick x; pick >> a end; x >> end", top=UNREADABLE_BRANCH, pick=UNREADABLE_BRANCH, end=TOLERANT
        ),
        define_dag("pick x >> end", pick=define_branch("end"), end=TOLERANT),
    ],
)
def test_is_silent_on_joins_shared_exits_and_default_args(spec):
    assert list_task_ids(spec, RULE) == []
