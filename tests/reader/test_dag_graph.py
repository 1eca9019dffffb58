"""Read real operators."""

import pytest

from policies.model.graph import GateKind
from policies.reader.dag_graph import read_graph
from tests.support.bags import load_dag_source

SOURCE = """
import functools

from airflow.sdk.bases.skipmixin import SkipMixin

Skip = AirflowSkipException

def raise_skip(*_): raise AirflowSkipException
def raise_alias(*_): raise Skip

class Subclass(ShortCircuitOperator): pass

class SkipsAll(BaseOperator, SkipMixin):
    def execute(self, context): self.skip(tasks=self.get_flat_relatives())

class Chooses(BaseOperator, SkipMixin):
    def execute(self, context): self.skip_all_except(context["ti"], None)

class SkipsItself(BaseOperator):
    def execute(self, context): raise AirflowSkipException

class SoftOnly(PythonSensor):
    def poke(self, context):
        if self.soft_fail: raise AirflowSkipException

with DAG("kinds", schedule="@daily", start_date=START):
    ShortCircuitOperator(task_id="short_circuit", python_callable=bool)
    ShortCircuitOperator(task_id="direct", python_callable=bool, ignore_downstream_trigger_rules=False)
    Subclass(task_id="subclass", python_callable=bool)
    task.short_circuit(task_id="decorated")(lambda: 1)()
    task.short_circuit(task_id="decorated_mapped")(lambda x: 1).expand(x=[1])
    ShortCircuitOperator.partial(task_id="mapped", python_callable=bool).expand(op_args=[[1]])
    SkipsAll(task_id="custom_short_circuit")
    BranchPythonOperator(task_id="branch", python_callable=str)
    task.branch(task_id="decorated_branch")(lambda: None)()
    LatestOnlyOperator(task_id="latest_only")
    BranchDayOfWeekOperator(task_id="weekday", follow_task_ids_if_true="a", follow_task_ids_if_false="b",
                            week_day="Monday")
    Chooses(task_id="custom_branch")

    PythonSensor(task_id="sensor", python_callable=bool)
    SoftOnly(task_id="soft_only", python_callable=bool)
    BashOperator(task_id="bash", bash_command="true")
    PythonSensor(task_id="soft_fail", python_callable=bool, soft_fail=True)
    ExternalTaskSensor(task_id="states", external_dag_id="a", external_task_id="b", skipped_states=["skipped"])
    BashOperator(task_id="exit_code", bash_command="true", skip_on_exit_code=99)
    PythonOperator(task_id="callable", python_callable=raise_skip)
    PythonOperator(task_id="alias", python_callable=functools.partial(raise_alias, 1))
    BashOperator(task_id="hook", bash_command="true", pre_execute=raise_skip)
    task.skip_if(bool)(task(task_id="skip_if")(lambda: 1))()
    task.run_if(bool)(task(task_id="run_if")(lambda x: 1)).expand(x=[1])
    SkipsItself(task_id="custom_class")
    with TaskGroup("late", prefix_group_id=False, default_args={"soft_fail": True}):
        PythonSensor.partial(task_id="default_soft_fail", python_callable=bool).expand(op_args=[[1]])

    EmptyOperator(task_id="empty")
    EmptyOperator(task_id="empty_with_callback", on_success_callback=bool)
    ExternalTaskMarker(task_id="marker", external_dag_id="a", external_task_id="b")

    numbers = task(task_id="numbers")(lambda: [1])()
    task(task_id="each")(lambda x: x).expand(x=numbers)

    @task_group
    def group(x):
        EmptyOperator(task_id="member")

    group.expand(x=numbers)
    BashOperator.partial(task_id="waits", wait_for_downstream=True, trigger_rule="all_done").expand(bash_command=[":"])
"""


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    bag = load_dag_source(tmp_path_factory.mktemp("kinds"), SOURCE, plugins=())
    assert not bag.import_errors
    return read_graph(bag.dags["kinds"]).tasks


def test_gates(tasks):
    assert {task.id: task.gate_kind for task in tasks.values() if task.gate_kind} == {
        **dict.fromkeys(
            ("short_circuit", "subclass", "decorated", "decorated_mapped", "mapped", "custom_short_circuit"),
            GateKind.ALL_DOWNSTREAM,
        ),
        "direct": GateKind.DIRECT_DOWNSTREAM,
        **dict.fromkeys(("branch", "decorated_branch", "latest_only", "weekday", "custom_branch"), GateKind.BRANCH),
    }


def test_tasks_that_skip_themselves(tasks):
    assert {task.id: task.self_skip_cause for task in tasks.values() if task.self_skip_cause} == {
        **dict.fromkeys(("soft_fail", "default_soft_fail"), "soft_fail"),
        "states": "skipped_states",
        "exit_code": "skip_on_exit_code",
        **dict.fromkeys(("callable", "alias", "hook", "skip_if", "run_if", "custom_class"), "AirflowSkipException"),
    }


def test_tasks_that_bypass_workers(tasks):
    assert [tasks[task_id].is_empty for task_id in ("empty", "empty_with_callback", "bash")] == [True, False, False]


def test_expansion(tasks):
    assert (tasks["each"].is_mapped, tasks["each"].expansion_source_ids) == (True, ("numbers",))
    assert (tasks["group.member"].mapped_group_ids, tasks["group.member"].expansion_source_ids) == (
        ("group",),
        ("numbers",),
    )


def test_a_mapped_task_is_read_as_the_scheduler_reads_it(tasks):
    assert tasks["waits"].trigger_rule == "all_done"
    assert not tasks["waits"].depends_on_past
