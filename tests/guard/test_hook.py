import copy
import sys

import cloudpickle
import pytest
from airflow.sdk import SkipMixin

import policies
from policies.guard.installation import has_guard
from tests.scheduler.dags import create_dag, create_gate, create_task
from tests.support.dag_imports import BaseOperator, BranchPythonOperator, PythonOperator, task_group

events = []


class RecordingOperator(BaseOperator):
    template_fields = ("value",)

    def __init__(self, value="", **options):
        super().__init__(**options)
        self.value = value

    def pre_execute(self, context):
        events.append(f"method:{self.value}")

    def execute(self, context):
        events.append("execute")

    def resume(self, context):
        events.append("resume")


class PlainGate(BaseOperator, SkipMixin):
    pass


def record_argument(context):
    events.append("argument")


@pytest.fixture(autouse=True)
def clear_events():
    events.clear()


def build_dag(value="{{ 1 + 1 }}", *, is_mapped=False, gate_factory=create_gate):
    options = {"task_id": "load", "pre_execute": record_argument, "retries": 1}
    with create_dag() as dag:
        load = (
            RecordingOperator.partial(**options).expand(value=[value])
            if is_mapped
            else RecordingOperator(value=value, **options)
        )
        gate_factory(task_id="gate") >> create_task("mid") >> load
    return dag


@pytest.mark.parametrize("map_index", [-1, 0])
def test_open_gate_costs_one_request_and_runs_author_hooks(run_task, supervisor, map_index):
    assert run_task(build_dag(is_mapped=map_index == 0), "load", map_index) == "success"
    assert events == ["argument", "method:2", "execute"]
    assert supervisor.xcom_requests == [("gate", "skipmixin_key")]


@pytest.mark.parametrize("map_index", [-1, 0])
@pytest.mark.parametrize("gate_factory", [create_gate, PlainGate])
def test_skips_before_templates_and_author_hooks(run_task, supervisor, map_index, gate_factory):
    supervisor.set_decision("gate", "mid", "load")
    dag = build_dag("{{ missing.value }}", is_mapped=map_index == 0, gate_factory=gate_factory)
    assert run_task(dag, "load", map_index) == "skipped"
    assert events == []


def test_pre_execute_guards_when_airflow_does_not_prepare_through_hook(run_task, supervisor, monkeypatch):
    supervisor.set_decision("gate", "load")
    dag = build_dag()
    policies.task_policy(dag.get_task("load"))
    prepared = dag.get_task("load").prepare_for_execution()
    monkeypatch.setitem(vars(dag.get_task("load")), "prepare_for_execution", lambda: prepared)
    monkeypatch.setattr(policies, "task_policy", lambda task: None)
    assert run_task(dag, "load") == "skipped"
    assert "execute" not in events


def test_calls_hook_that_another_policy_set(run_task):
    dag = build_dag()
    dag.get_task("load").pre_execute = lambda context: events.append("other policy")
    assert run_task(dag, "load") == "success"
    assert events == ["argument", "other policy", "execute"]


@pytest.mark.parametrize(
    "xcoms",
    [
        {("gate", "skipmixin_key", -1): ConnectionError("no API server")},
        {("gate", "skipmixin_key", -1): {"skipped": []}, ("gate", "skipguard_decision", -1): {"version": 2}},
    ],
)
def test_unreadable_decision_makes_task_retry(run_task, supervisor, xcoms):
    supervisor.xcoms = xcoms
    assert run_task(build_dag(), "load") == "up_for_retry"
    assert events == []


@pytest.mark.parametrize(("forced", "expected"), [({}, "skipped"), ({"load": "note"}, "success")])
def test_reads_decision_record(run_task, supervisor, forced, expected):
    supervisor.set_decision("gate", "mid")
    supervisor.xcoms["gate", "skipguard_decision", -1] = {"version": 1, "skipped": ["mid", "load"], "forced": forced}
    assert run_task(build_dag(), "load") == expected


def test_reads_decision_record_of_branch(run_task, supervisor):
    with create_dag() as dag:
        BranchPythonOperator(task_id="pick", python_callable=str) >> RecordingOperator(
            task_id="load", depends_on_past=True
        )
    supervisor.xcoms["pick", "skipmixin_key", -1] = {"followed": ["load"]}
    supervisor.xcoms["pick", "skipguard_decision", -1] = {"version": 1, "skipped": ["load"], "forced": {}}
    assert run_task(dag, "load") == "skipped"


@pytest.mark.parametrize(("last_skipped_ids", "expected"), [([], "success"), (["load"], "skipped")])
def test_task_outside_loop_reads_every_iteration(run_task, supervisor, last_skipped_ids, expected):
    @task_group
    def body():
        create_gate() >> create_task("mid")

    with create_dag() as dag:
        body.loop(max_iterations=2) >> RecordingOperator(task_id="load")
    supervisor.iteration_xcoms = {
        "skipmixin_key": [{"skipped": []}, {"skipped": last_skipped_ids}],
        "skipguard_decision": [{"version": 1, "skipped": ["load"], "forced": {"load": "note"}}],
    }
    assert run_task(dag, "load") == expected


def test_does_nothing_on_resuming(run_task, supervisor):
    supervisor.set_decision("gate", "load")
    assert run_task(build_dag(), "load", next_method="resume") == "success"
    assert events[-1] == "resume"


def test_does_nothing_under_tasks_test(run_task, supervisor, monkeypatch):
    supervisor.set_decision("gate", "load")
    monkeypatch.setattr(sys, "argv", ["airflow", "tasks", "test"])
    assert run_task(build_dag(), "load") == "success"


def test_moved_internal_runs_task_as_on_stock(run_task, supervisor, monkeypatch):
    supervisor.set_decision("gate", "load")
    monkeypatch.setitem(sys.modules, "policies.guard.decision_check", None)
    assert run_task(build_dag(), "load") == "success"


@pytest.mark.parametrize(("map_index", "expected"), [(0, "success"), (1, "skipped")])
def test_decision_applies_to_its_own_map_index(run_task, supervisor, map_index, expected):
    @task_group
    def group(value):
        create_gate() >> create_task("mid") >> PythonOperator(task_id="load", python_callable=lambda: None)

    with create_dag() as dag:
        group.expand(value=[0, 1]) >> PythonOperator(task_id="summary", python_callable=lambda: None)
    supervisor.set_decision("group.gate", "group.mid", "group.load", "summary", map_index=1)
    assert run_task(dag, "group.load", map_index) == expected
    assert run_task(dag, "summary") == "success"


@pytest.mark.parametrize("is_mapped", [False, True])
def test_pickles_without_this_package(is_mapped):
    dag = build_dag("value", is_mapped=is_mapped)
    dag.get_task("mid").pre_execute = record_argument
    for task in dag.tasks:
        policies.task_policy(task)
    data = cloudpickle.dumps(dag)
    assert b"policies" not in data
    restored = cloudpickle.loads(data)
    assert restored.get_task("mid").pre_execute is record_argument
    assert restored.get_task("load").prepare_for_execution().task_id == "load"


def test_deep_copy_keeps_guard_bound_to_copy():
    dag = build_dag()
    policies.task_policy(dag.get_task("load"))
    task = copy.deepcopy(dag).get_task("load")
    task.value = "copy"
    assert has_guard(task)
    assert task.prepare_for_execution().value == "copy"
