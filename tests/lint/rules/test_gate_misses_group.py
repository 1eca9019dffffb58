import pytest

from policies.config.overrides import get_scope
from policies.lint.engine import collect_findings
from policies.model.trigger_rules import SKIPPED, SUCCESS
from tests.support.dag_imports import DAG, TaskGroup, task, task_group

RULE = "gate-misses-group"


def build_step(task_id):
    return task(lambda: None, task_id=task_id)()


def list_group_findings(connect, gate_decorator=task.short_circuit):
    """Return the findings of a DAG in which `connect(gate, build_steps)` puts a gate before two chained tasks."""
    with DAG("dag") as dag:
        connect(gate_decorator(lambda: None, task_id="gate")(), lambda: build_step("first") >> build_step("last"))
    return collect_findings(dag, get_scope(dag))


@pytest.mark.parametrize("gate_decorator", [task.short_circuit, task.branch])
def test_reports_a_group_that_returns_its_last_task(gate_decorator):
    (finding,) = list_group_findings(
        lambda gate, build_steps: gate >> task_group(group_id="load")(build_steps)(), gate_decorator
    )
    assert (finding.rule, finding.task_id) == (RULE, "gate")
    assert finding.counterexample.states == {"gate": SUCCESS, "load.first": SUCCESS, "load.last": SKIPPED}


def connect_group_that_returns_nothing(gate, build_steps):
    @task_group
    def load():
        build_steps()

    gate >> load()


def connect_task_of_plain_group(gate, build_steps):
    with TaskGroup("load"):
        last = build_steps()
    gate >> last


def connect_gate_that_follows_the_first_task(gate, build_steps):
    last = task_group(group_id="load")(build_steps)()
    gate.operator.dag.get_task("load.first") >> gate >> last


@pytest.mark.parametrize(
    "connect",
    [connect_group_that_returns_nothing, connect_task_of_plain_group, connect_gate_that_follows_the_first_task],
)
def test_is_silent_on_the_fix_and_on_deliberate_dependencies(connect):
    assert list_group_findings(connect) == []
