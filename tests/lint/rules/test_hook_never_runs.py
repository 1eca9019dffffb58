import pytest

from policies.config.overrides import get_scope
from policies.lint.engine import collect_findings
from tests.lint.rules.findings import list_findings, list_task_ids
from tests.support.dag_imports import DAG, Asset, EmptyOperator
from tests.support.dag_specs import (
    EMPTY,
    define_dag,
)

RULE = "hook-never-runs"


class Working(EmptyOperator):
    def execute(self, context):
        print(context)


class Labelled(EmptyOperator):
    def execute(self, context):
        """Do nothing."""


@pytest.mark.parametrize("hook", ["pre_execute", "post_execute"])
def test_reports_a_hook_on_an_empty_operator_only(hook):
    (finding,) = list_findings(define_dag("a >> b", a=EMPTY | {hook: print}, b={hook: print}))
    assert (finding.rule, finding.task_id) == (RULE, "a")
    assert f"never calls its `{hook}`" in finding.message


def test_reports_a_mapped_task_and_a_subclass_with_code():
    with DAG("dag") as dag:
        EmptyOperator.partial(task_id="mapped", pre_execute=print).expand(params=[{}])
        Working(task_id="working")
        Labelled(task_id="labelled")
    assert [(each.rule, each.task_id) for each in collect_findings(dag, get_scope(dag))] == [
        (RULE, "mapped"),
        (RULE, "working"),
    ]


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("a", a=EMPTY | {"pre_execute": print, "on_execute_callback": print}),
        define_dag("a", a=EMPTY | {"pre_execute": print, "outlets": [Asset("orders")]}),
        define_dag("a", {"default_args": {"pre_execute": print}}, a=EMPTY),
    ],
)
def test_is_silent_when_a_worker_runs_the_hook_or_it_is_a_default(spec):
    assert list_task_ids(spec, RULE) == []
