import pytest

from tests.lint.rules.findings import get_fixable_finding, list_task_ids
from tests.support.dag_specs import (
    IN_MAPPED_GROUP,
    MAPPED,
    UNREADABLE_BRANCH,
    define_branch,
    define_dag,
    use_rule,
)

RULE = "join-after-branch"
JOIN = "pick >> a b >> join"


def test_shows_each_path_chosen_alone():
    assert get_fixable_finding(define_dag(JOIN, pick=UNREADABLE_BRANCH), RULE).message == (
        "`join` has `all_success`, and needs several paths from `pick`. The code of `pick` does not show that it "
        "chooses them together. When `pick` chooses `a`: `b` is skipped -> `join` is skipped. "
        "When `pick` chooses `b`: `a` is skipped -> `join` is skipped."
    )


@pytest.mark.parametrize(
    "spec",
    [
        define_dag(JOIN, pick=define_branch("a", is_complete=False)),
        define_dag("pick >> a b c; a b >> join", pick=define_branch("a c", is_complete=False)),
        define_dag(f"{JOIN} >> after", pick=UNREADABLE_BRANCH),
        define_dag(JOIN, pick=define_branch("a", "b"), a=MAPPED),
        define_dag(
            JOIN,
            pick=define_branch("a", "b") | IN_MAPPED_GROUP,
            a=IN_MAPPED_GROUP,
            b=IN_MAPPED_GROUP,
            join=IN_MAPPED_GROUP,
        ),
        define_dag(JOIN, pick=define_branch("a", "b") | IN_MAPPED_GROUP, a=IN_MAPPED_GROUP, b=IN_MAPPED_GROUP),
        define_dag(JOIN, pick=define_branch("a", "b"), join=use_rule("none_skipped")),
        define_dag(JOIN, pick=UNREADABLE_BRANCH, join=use_rule("all_done_min_one_success")),
        define_dag(f"{JOIN}; x >> a b", pick=define_branch("a", "b"), join=use_rule("all_done_min_one_success")),
    ],
)
def test_reports_a_join_that_is_unreachable_without_proof(spec):
    assert get_fixable_finding(spec, RULE).task_id == "join"


def test_reports_each_root_of_a_chained_group():
    assert list_task_ids(define_dag("pick >> a b >> x y >> end", pick=UNREADABLE_BRANCH), RULE) == ["x", "y"]


@pytest.mark.parametrize(
    "spec",
    [
        define_dag(JOIN, pick=define_branch("a", "b")),  # That is `never-runs`.
        define_dag(JOIN, pick=define_branch("a b", is_complete=False)),
        define_dag(JOIN, pick=define_branch("", "a b")),  # LatestOnlyOperator.
        define_dag(JOIN, pick=UNREADABLE_BRANCH, join=use_rule("none_failed_min_one_success")),
        define_dag("pick >> a >> join; pick >> join", pick=UNREADABLE_BRANCH),
        define_dag("pick >> a b; a x >> join", pick=UNREADABLE_BRANCH),
        define_dag(JOIN, pick=UNREADABLE_BRANCH | MAPPED),
        define_dag(
            "pick >> a b; a >> any_a >> join; b >> any_b >> join",
            pick=UNREADABLE_BRANCH | IN_MAPPED_GROUP,
            a=IN_MAPPED_GROUP,
            b=IN_MAPPED_GROUP,
            any_a=use_rule("one_success"),
            any_b=use_rule("one_success"),
        ),
    ],
)
def test_is_silent_when_the_join_can_run_or_is_proven_unreachable(spec):
    assert list_task_ids(spec, RULE) == []
