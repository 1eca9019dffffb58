import pytest
from airflow.providers.common.sql.operators.sql import BranchSQLOperator
from airflow.sdk import SkipMixin

from policies.guard.installation import find_guarded_task_ids
from tests.scheduler.dags import create_dag, create_gate, create_task
from tests.support.dag_imports import BaseOperator, BranchPythonOperator, ShortCircuitOperator, task, task_group


class PlainGate(BaseOperator, SkipMixin):
    pass


class SkippingBranch(BranchPythonOperator):
    def __init__(self, **options):
        super().__init__(**options)
        self.ignore_downstream_trigger_rules = True


@pytest.mark.parametrize(
    ("create_upstream", "expected"),
    [
        (lambda: create_task("plain"), set()),
        (create_gate, {"child", "grandchild"}),
        (lambda: create_gate(ignore_downstream_trigger_rules=False), {"child"}),
        (lambda: task.short_circuit(lambda: True, task_id="gate")(), {"child", "grandchild"}),
        (
            lambda: ShortCircuitOperator.partial(task_id="gate", python_callable=bool).expand(op_args=[[1]]),
            {"child", "grandchild"},
        ),
        (lambda: PlainGate(task_id="gate"), {"child", "grandchild"}),
        (lambda: BranchPythonOperator(task_id="gate", python_callable=str), set()),
        (lambda: SkippingBranch(task_id="gate", python_callable=str), {"child", "grandchild"}),
        (
            lambda: BranchSQLOperator(task_id="gate", sql="", follow_task_ids_if_true=[], follow_task_ids_if_false=[]),
            {"child"},
        ),
    ],
)
def test_finds_tasks_that_decision_can_name(create_upstream, expected):
    with create_dag() as dag:
        create_upstream() >> create_task("child") >> create_task("grandchild") >> create_task("end").as_teardown()
        create_task("unrelated")
    assert find_guarded_task_ids(dag) == expected


def test_guards_downstream_task_of_branch_in_loop():
    @task_group
    def body():
        BranchPythonOperator(task_id="pick", python_callable=str) >> create_task("child") >> create_task("grandchild")

    with create_dag() as dag:
        body.loop(max_iterations=2)
    assert find_guarded_task_ids(dag) == {"body.child"}
