import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import BranchPythonOperator, ShortCircuitOperator
from airflow.sdk import DAG, CronPartitionTimetable, TaskGroup
from rich.console import Console

from policies.config.settings import ENVIRONMENT_VARIABLES
from policies.plan import PlanError, text
from policies.plan.changes import plan_dag
from policies.plan.scenarios import parse_scenario, simulate_scenario


def add_task(task_id, **options):
    return BashOperator(task_id=task_id, bash_command="true", **options)


def add_short_circuit(task_id):
    return ShortCircuitOperator(task_id=task_id, python_callable=bool)


@pytest.fixture
def branching_plan():
    with DAG("dag") as dag:
        branch = BranchPythonOperator(task_id="pick", python_callable=lambda: "x")
        with TaskGroup("group") as group:
            add_task("y")
        add_short_circuit("gate") >> branch >> [add_task("x"), add_task("z")]
        branch >> group
    return plan_dag(dag, "dag")


def simulate_options(plan, *options):
    return simulate_scenario(plan.graph, parse_scenario(plan.graph, plan.root_ids_by_group, options))


@pytest.mark.parametrize(
    ("schedule", "expected"), [("@daily", {"load": None}), (CronPartitionTimetable("0 0 * * *", timezone="UTC"), {})]
)
def test_depends_on_past_is_ordered_without_a_gate_unless_partitioned(schedule, expected):
    with DAG("dag", schedule=schedule) as dag:
        add_task("extract") >> add_task("load", depends_on_past=True)
    changes = plan_dag(dag).changes
    assert (changes.ordered, changes.guarded, changes.is_empty) == (expected, [], not expected)


@pytest.mark.parametrize(
    ("entry", "guarded", "ordered"),
    [
        ("{runtime: on}", ["mid", "load"], {"load": "gate"}),
        ("{runtime: guard}", ["mid", "load"], {}),
        ("{runtime: off}", [], {}),
        ("{task: load, runtime: off}", ["mid"], {}),
    ],
)
def test_runtime_overrides_apply(monkeypatch, tmp_path, entry, guarded, ordered):
    (path := tmp_path / "overrides.yaml").write_text(f"overrides: [{entry}]")
    monkeypatch.setenv(ENVIRONMENT_VARIABLES["overrides_file"], str(path))
    with DAG("dag", schedule="@daily") as dag:
        add_short_circuit("gate") >> add_task("mid") >> add_task("load", depends_on_past=True)
    changes = plan_dag(dag).changes
    assert (changes.guarded, changes.ordered) == (guarded, ordered)


@pytest.mark.parametrize(("limit", "expected"), [(text.DEFAULT_ID_LIMIT, "and 8 more"), (None, "t19")])
def test_long_lists_are_truncated_to_the_limit(limit, expected):
    with DAG("dag") as dag:
        add_short_circuit("gate") >> [add_task(f"t{index}") for index in range(20)]
    console = Console(width=200, record=True)
    text.print_changes(console, plan_dag(dag).changes, limit=limit)
    assert expected in console.export_text()


@pytest.mark.parametrize(
    ("options", "expected"),
    [([" pick = x, group "], {"z"}), (["pick=x", "pick=group"], {"z"}), (["pick"], {"x", "z", "group.y"})],
)
def test_branch_chooses_tasks_groups_or_nothing(branching_plan, options, expected):
    outcomes = simulate_options(branching_plan, *options).outcomes
    assert {task_id for task_id, outcome in outcomes.items() if outcome == "skipped"} == expected


def test_skipped_gate_is_described_as_not_running(branching_plan):
    assert simulate_options(branching_plan, "pick=x", "gate").description == "`gate` is false; `pick` does not run"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("gaet", "Did you mean `gate`"),
        ("gate=x", "chooses no task"),
        ("pick=gate", "not downstream"),
        ("x", "Its gates"),
    ],
)
def test_rejects_invalid_close_option(branching_plan, option, message):
    with pytest.raises(PlanError, match=message):
        simulate_options(branching_plan, option)
