import pytest

from tests.scheduler.dags import build_gate_dag, create_dag, create_gate, create_task
from tests.support.dag_imports import BashOperator, task_group

RELAXED_DOC = "Loads.\n\nskipguard applies the author's trigger rule, `all_success`, so that skips wait for the past."


@pytest.fixture
def scheduler(create_scheduler):
    """A run of `gate >> mid >> report` whose gate has closed."""
    scheduler = create_scheduler(build_gate_dag())
    scheduler.create_run(0)
    scheduler.close_gate(0)
    return scheduler


def test_cleared_task_is_skipped_again(scheduler):
    scheduler.clear_tasks(0, "report")
    (reason,) = scheduler.get_reasons(0, "report")
    assert "The gate `gate` skipped this task" in reason
    assert "skipguard force example scheduled__0 report" in reason
    assert scheduler.get_state(0, "report") is None
    scheduler.run_pass()
    assert scheduler.get_state(0, "report") == "skipped"


def test_running_task_is_not_skipped(scheduler):
    scheduler.set_states(0, report="running")
    scheduler.run_pass(2)
    assert (scheduler.get_state(0, "report"), scheduler.get_run(0).state) == ("running", "running")


@pytest.mark.parametrize(("is_open", "expected"), [(True, "scheduled"), (False, "skipped")])
def test_task_waits_for_new_decision_of_cleared_gate(scheduler, session, is_open, expected):
    scheduler.clear_tasks(0, "gate", "report")
    scheduler.run_pass()
    (gate_ti,) = scheduler.get_tis(0, "gate")
    gate_ti.state = "failed"
    gate_ti.prepare_db_for_next_try(session).state = "running"
    session.commit()
    scheduler.run_pass(2)
    assert (scheduler.get_state(0, "report"), scheduler.get_run(0).state) == (None, "running")
    assert "waits for its new decision" in scheduler.get_reasons(0, "report")[0]
    if not is_open:
        scheduler.push_xcom(0, "gate", "skipmixin_key", {"skipped": ["mid", "report"]})
    scheduler.set_states(0, gate="success")
    scheduler.run_pass()
    assert scheduler.get_state(0, "report") == expected


def test_task_does_not_wait_for_gate_whose_last_decision_was_open(scheduler):
    scheduler.clear_tasks(0, "gate")
    scheduler.set_states(0, gate="success")
    scheduler.clear_tasks(0, "gate", "report")
    scheduler.run_pass()
    assert scheduler.get_state(0, "report") == "scheduled"


@pytest.mark.parametrize("value", ["text", {"skipped": "report"}, {"skipped": ["mid"]}, {"followed": ["other"]}])
def test_ignores_value_that_does_not_name_task(scheduler, value):
    scheduler.push_xcom(0, "gate", "skipmixin_key", value)
    scheduler.clear_tasks(0, "report")
    scheduler.run_pass()
    assert scheduler.get_state(0, "report") == "scheduled"


def test_reads_all_decisions_in_one_query(create_scheduler, statements):
    with create_dag() as dag:
        for index in range(3):
            (
                create_gate(f"gate{index}")
                >> create_task(f"mid{index}")
                >> create_task(f"report{index}", trigger_rule="all_done")
            )
    scheduler = create_scheduler(dag)
    scheduler.create_run(0)
    for index in range(3):
        scheduler.close_gate(0, f"gate{index}")
        scheduler.clear_tasks(0, f"report{index}")
    statements.clear()
    scheduler.run_pass()
    assert sum("xcom" in statement for statement in statements) == 1
    assert {scheduler.get_state(0, f"report{index}") for index in range(3)} == {"skipped"}


@pytest.mark.parametrize(
    ("forced", "expected"),
    [
        ({}, ["skipped", "skipped"]),
        ({"report[1]": "note"}, ["skipped", "scheduled"]),
        ({"report": "note"}, ["scheduled"] * 2),
    ],
)
def test_decision_record_supersedes_skipmixin_key(create_scheduler, forced, expected):
    with create_dag() as dag:
        report = BashOperator.partial(task_id="report", trigger_rule="none_failed").expand(bash_command=["a", "b"])
        create_gate() >> create_task("mid") >> report
    scheduler = create_scheduler(dag)
    scheduler.create_run(0, tasks={"gate": "success", "mid": "skipped"})
    scheduler.push_xcom(0, "gate", "skipmixin_key", {"skipped": ["mid"]})
    scheduler.push_xcom(0, "gate", "skipguard_decision", {"version": 1, "skipped": ["mid", "report"], "forced": forced})
    scheduler.run_pass()
    assert [ti.state for ti in scheduler.get_tis(0, "report")] == expected


def test_finished_gate_is_read_once_while_it_names_no_waiting_task(create_scheduler, statements):
    scheduler = create_scheduler(build_gate_dag())
    scheduler.create_run(0, tasks={"gate": "success", "mid": "running"})
    statements.clear()
    scheduler.run_pass(3)
    assert sum("SAVEPOINT" in statement for statement in statements) == 2  # One is created and released.
    scheduler.clear_tasks(0, "gate")
    scheduler.close_gate(0)
    scheduler.clear_tasks(0, "report")
    scheduler.run_pass()
    assert scheduler.get_state(0, "report") == "skipped"


def test_decision_applies_to_its_own_map_index(create_scheduler):
    @task_group
    def group(value):
        create_gate() >> create_task("mid") >> create_task("report", trigger_rule="none_failed")

    with create_dag() as dag:
        group.expand(value=[0, 1]) >> create_task("summary", trigger_rule="none_failed")
    scheduler = create_scheduler(dag)
    scheduler.create_run(0, tasks={"group.gate": "success", "group.mid": "skipped"})
    scheduler.push_xcom(
        0, "group.gate", "skipmixin_key", {"skipped": ["group.mid", "group.report", "summary"]}, index=1
    )
    scheduler.run_pass()
    assert [ti.state for ti in scheduler.get_tis(0, "group.report")] == ["scheduled", "skipped"]
    assert scheduler.get_state(0, "summary") is None


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("mode", ["on", "off"])
def test_restores_trigger_rule_that_was_relaxed(create_scheduler, is_mapped, mode):
    options = {"task_id": "load", "depends_on_past": True, "trigger_rule": "none_failed", "doc_md": RELAXED_DOC}
    with create_dag(default_args={"skipguard_runtime": {"dag": mode, "tasks": {}}}) as dag:
        load = BashOperator.partial(**options).expand(bash_command=["a"]) if is_mapped else create_task(**options)
        create_task("sensor") >> load
    scheduler = create_scheduler(dag)
    scheduler.create_run(0, tasks={"sensor": "skipped"})
    scheduler.run_pass()
    assert scheduler.get_state(0, "load") == "skipped"


@pytest.mark.parametrize(("mode", "expected"), [("guard", "skipped"), ("off", "scheduled")])
def test_follows_runtime_setting(create_scheduler, monkeypatch, mode, expected):
    monkeypatch.setenv("AIRFLOW__SKIPGUARD__RUNTIME", mode)
    scheduler = create_scheduler(build_gate_dag())
    scheduler.create_run(0)
    scheduler.close_gate(0)
    scheduler.clear_tasks(0, "report")
    scheduler.run_pass()
    assert scheduler.get_state(0, "report") == expected
