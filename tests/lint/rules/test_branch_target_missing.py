import pytest
from airflow.providers.standard.operators.branch import BaseBranchOperator

from policies.model.trigger_rules import FAILED
from tests.lint.rules.findings import get_fixable_finding, list_findings, list_task_ids
from tests.support.dag_specs import (
    IN_MAPPED_GROUP,
    UNREADABLE_BRANCH,
    compile_function,
    define_branch,
    define_dag,
)

RULE = "branch-target-missing"


def test_offers_the_nearest_downstream_task():
    finding = get_fixable_finding(define_dag("pick >> full delta", pick=define_branch("full", "detla")), RULE)
    assert finding.fix == "Return `delta` instead of `detla`."
    assert finding.counterexample.states == {"pick": FAILED}


def test_offers_the_id_with_its_group_prefix():
    spec = define_dag("load.pick >> load.full load.inner.first", **{"load.pick": define_branch("full", "inner")})
    (finding,) = list_findings(spec)
    assert finding.fix == "Return `load.full` instead of `full`; return `load.inner` instead of `inner`."


def test_lists_the_downstream_tasks_if_none_is_similar():
    (finding,) = list_findings(define_dag("pick >> a b", pick=define_branch("a", "stop", is_complete=False)))
    assert finding.fix == "Instead of `stop`, return one of `a` and `b`, or `None` to skip them all."


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("pick >> a b", pick=define_branch("a", "b", "")),
        define_dag("pick >> a b", pick=UNREADABLE_BRANCH),
        define_dag("pick >> a b", pick=define_branch("a", "group"), b=IN_MAPPED_GROUP),
    ],
)
def test_is_silent_on_ids_that_exist(spec):
    assert list_task_ids(spec, RULE) == []


class PromptBranch(BaseBranchOperator):
    """Like a provider's operator that derives its choice from what the callable returns."""

    __module__ = "airflow.providers.example"

    def __init__(self, python_callable, **options):
        super().__init__(**options)
        self.python_callable = python_callable


def test_is_silent_if_the_callable_does_not_return_the_choice():
    pick = define_branch("Which?") | {"operator": PromptBranch}
    assert list_task_ids(define_dag("pick >> a b", pick=pick), RULE) == []


@pytest.mark.parametrize(
    ("body", "task_ids"),
    [
        ("return 'publish' if IS_PRODUCTION else 'a'", []),
        ("if CONFIG['stage'] != 'production': return 'a'\n return 'publish'", []),
        ("return 'publish' if x == IS_PRODUCTION else 'a'", ["pick"]),
        ("return 'publish' if is_ready() else 'a'", ["pick"]),
        ("return 'publish' if IS_PRODUCTION else 'stop'", ["pick"]),
    ],
)
def test_is_silent_if_a_constant_may_rule_out_the_missing_id(body, task_ids):
    function = compile_function(f"def choose(x):\n {body}\n", IS_PRODUCTION=False, CONFIG={}, is_ready=bool)
    spec = define_dag("pick >> a b", pick=UNREADABLE_BRANCH | {"python_callable": function})
    assert list_task_ids(spec, RULE) == task_ids
