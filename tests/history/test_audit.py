"""`skipguard audit`. Histories that the scheduler no longer produces are written directly, with times in minutes."""

from datetime import timedelta

import pytest
from airflow.models.backfill import Backfill
from airflow.models.log import Log
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from sqlalchemy import update

from policies.history.audit import records
from policies.model.stored_formats import format_force_note
from policies.scheduler.activation import START_EVENT
from tests.history.harness import GATED_LOAD
from tests.support.dag_imports import START, Asset

LOAD = "create_task('load', depends_on_past=True)"


def get_time(minute):
    return None if minute is None else START + timedelta(days=1, minutes=minute)


def ran(start, end=None, state="success", **xcoms):
    """Return an attempt on a worker, with `xcoms`."""
    return {
        "state": state,
        "start_date": get_time(start),
        "end_date": get_time(end),
        "hostname": "worker",
        "xcoms": xcoms,
    }


def marked(minute, state="skipped"):
    """Return an attempt whose state the scheduler or a user set."""
    return {"state": state, "start_date": get_time(minute), "end_date": get_time(minute)}


def closed(minute, *task_ids, forced=None):
    """Return a gate's attempt. With `forced`, even empty, it has a decision record."""
    record = {} if forced is None else {"skipguard_decision": {"version": 1, "skipped": task_ids, "forced": forced}}
    return ran(minute - 1, minute, skipmixin_key={"skipped": task_ids}, **record)


WAITING, OPEN, FAILED = {"state": None}, ran(0, 1), ran(2, 3, "failed")


def write_run(dag, hour, tasks, state="running", **options):
    """Add a run. Each value of `tasks` is an attempt, a list of attempts, or a tuple of either by index."""
    dag.create_run(hour, state, **options)
    write_attempts(dag, hour, tasks)


def write_attempts(dag, hour, tasks):
    session = dag.session
    for task_id, value in tasks.items():
        for ti, attempts in zip(
            dag.get_tis(hour, task_id), value if isinstance(value, tuple) else [value], strict=True
        ):
            for index, attempt in enumerate(attempts if isinstance(attempts, list) else [attempts]):
                if index:
                    archived_id, ti = ti.id, ti.prepare_db_for_next_try(session)
                    cleared_at = attempt.get("start_date") or get_time(999)
                    session.execute(
                        update(TaskInstance.__table__).filter_by(id=archived_id).values(updated_at=cleared_at)
                    )
                defaults = {"try_number": ti.try_number or int("hostname" in attempt), "hostname": None}
                for name, each in {"start_date": None, "end_date": None, **defaults, **attempt}.items():
                    setattr(ti, name, each)
                for key, each in attempt.get("xcoms", {}).items():
                    XComModel.set_for_attempt(
                        task_instance_id=ti.id, key=key, value=each, serialize=False, session=session
                    )
                session.commit()


def list_findings(site, status, options=""):
    findings = site.get_json(f"audit {options}", status)["findings"]
    return [(each["kind"], each["run_id"], each["map_index"], each["try_number"]) for each in findings]


def write_three_runs(site, first, second=None, third=None):
    is_mapped = isinstance(first, tuple)
    dag = site.add_dag(LOAD.replace("create_task", "create_mapped_task") if is_mapped else LOAD)
    write_run(dag, 2, {"load": first})
    write_run(dag, 3, {"load": (marked(10),) * 2 if is_mapped else second or marked(10)})
    write_run(dag, 4, {"load": (ran(20, 21), WAITING) if is_mapped else third or ran(20, 21)})


@pytest.mark.parametrize(
    ("first", "second", "earlier_state"),
    [
        (FAILED, None, "failed"),
        (FAILED, marked(10, "removed"), "failed"),
        (marked(3, "upstream_failed"), None, "upstream_failed"),
        (WAITING, None, "unfinished"),
        (ran(2, 30), None, "unfinished"),
        (ran(30, 31), None, "unfinished"),
        ([FAILED, ran(30, 31)], None, "failed"),
        ([ran(2, 3), ran(15, 31)], None, "unfinished"),
        ((ran(1, 2), FAILED), None, "failed"),
    ],
)
def test_finds_overtaking(site, first, second, earlier_state):
    write_three_runs(site, first, second)
    [finding] = site.get_json("audit", 1)["findings"]
    actual = [finding[name] for name in ("kind", "run_id", "earlier_run_id", "earlier_state")]
    assert actual == ["out-of-order", "scheduled__4", "scheduled__2", earlier_state]


@pytest.mark.parametrize(
    "runs",
    [
        pytest.param([ran(2, 3)], id="in order"),
        pytest.param([ran(2, 15)], id="finished after the skip but before the start"),
        pytest.param([[FAILED, ran(4, 5)]], id="retried in time"),
        pytest.param([[ran(2, 3), ran(30, 31, "failed")]], id="cleared later"),
        pytest.param([[ran(2, 3), WAITING]], id="cleared and not started"),
        pytest.param(
            [[ran(2, 3), ran(15, 31)], None, ran(20, 21) | {"scheduled_dttm": get_time(12)}], id="cleared while queued"
        ),
        pytest.param([[marked(3), ran(30, 31)]], id="forced later"),
        pytest.param([([marked(3), ran(30, 31)], ran(30, 31))], id="expanded later"),
        pytest.param([ran(30, 31) | {"try_number": 2}], id="earlier attempts were deleted"),
        pytest.param([FAILED, ran(10, 11)], id="a success between"),
        pytest.param([FAILED, None, ran(20, 21, "skipped")], id="skipped on a worker"),
        pytest.param([FAILED, None, marked(20, "success")], id="marked by a user"),
    ],
)
def test_reports_no_false_overtaking(site, runs):
    write_three_runs(site, *runs)
    assert list_findings(site, 0) == []


def test_reports_an_earlier_attempt_and_only_reads(site):
    write_three_runs(site, [FAILED, ran(30, 31)], third=[ran(20, 21), ran(40, 41)])
    before = site.dump_database()
    assert list_findings(site, 1) == [("out-of-order", "scheduled__4", -1, 1)]
    assert "1 out of order, 0 against a gate" in site.get_text("audit", 1)
    assert site.dump_database() == before


def test_a_run_that_was_created_later_was_not_overtaken(site):
    dag = site.add_dag(LOAD)
    for hour, load in ((3, marked(10)), (4, ran(20, 21)), (2, ran(30, 31))):
        write_run(dag, hour, {"load": load})
    assert list_findings(site, 0) == []


@pytest.mark.parametrize(("catchup", "count"), [(True, 0), (False, 1)])
def test_catchup_ignores_manual_runs(site, catchup, count):
    dag = site.add_dag(LOAD, catchup=catchup)
    write_run(dag, 2, {"load": FAILED}, run_type="manual")
    write_run(dag, 3, {"load": marked(10)})
    write_run(dag, 4, {"load": ran(20, 21)})
    assert len(list_findings(site, count)) == count


def test_a_backfill_ignores_runs_before_its_start(site):
    dag = site.add_dag(LOAD)
    site.session.add(
        Backfill(id=1, dag_id="d", from_date=START + timedelta(hours=3), to_date=START + timedelta(hours=4))
    )
    write_run(dag, 2, {"load": FAILED})
    for hour, load in ((3, marked(10)), (4, ran(20, 21))):
        write_run(dag, hour, {"load": load}, run_type="backfill", backfill_id=1)
    assert list_findings(site, 0) == []


def test_finds_overtaking_across_batches(site, monkeypatch):
    monkeypatch.setattr(records, "_BATCH_ATTEMPTS", 3)
    monkeypatch.setattr("policies.history.audit.order._MAX_EARLIER_RUNS", 3)
    dag = site.add_dag(LOAD)
    for hour, load in enumerate([FAILED, *[marked(10)] * 10, ran(20, 21), ran(22, 23)]):
        write_run(dag, hour, {"load": load})
    assert list_findings(site, 1) == [("out-of-order", "scheduled__11", -1, 1)]
    assert site.get_json("audit", 1)["totals"]["task_instances"] == 13
    assert site.get_json("audit --since 2024-01-01t10:00z")["totals"]["runs"] == 3


def close_and_force(minute):
    return closed(5, "end", forced={"end": format_force_note("ops", get_time(minute), "late\x1b[2J")})


@pytest.mark.parametrize(
    ("gate", "end", "expected"),
    [
        (closed(5, "end"), [marked(5), ran(10, 11)], ["ran-against-gate"]),
        (ran(4, 5, skipmixin_key={"followed": []}), ran(10, 11), ["ran-against-gate"]),
        (closed(5, "end"), [ran(10, 11, "failed"), ran(12, 13, "skipped")], ["ran-against-gate"]),
        (closed(5, "end", forced={}), [ran(10, 11), ran(12, 13, "skipped")], ["ran-against-gate"]),
        (closed(5, "end", forced={}), [ran(10, 11, "failed"), ran(12, 13, "skipped")], []),
        (closed(5, "end"), [ran(110, 111, "failed"), ran(112, 113, "skipped")], []),
        (closed(5, "end"), ran(110, None, "running"), []),
        (closed(5, "end"), marked(10, "success"), []),
        ([OPEN, closed(15, "end")], [ran(10, 11), marked(15)], []),
        ([closed(5, "end"), ran(8, 9)], [marked(5), ran(10, 11)], []),
        ([closed(5, "end"), ran(20, 21)], ran(10, 11), ["ran-against-gate"]),
        (closed(5, "end") | {"state": "failed"}, ran(10, 11), []),
        (close_and_force(8), [marked(5), ran(10, 11)], ["forced"]),
        (close_and_force(12), [ran(10, 11), ran(14, 15)], ["ran-against-gate", "forced"]),
    ],
)
def test_checks_attempts_against_decisions(site, gate, end, expected):
    scheduler_start = Log(START_EVENT)
    scheduler_start.dttm = get_time(100)
    site.session.add(scheduler_start)
    write_run(site.add_dag("create_gate() >> create_task('end')"), 3, {"gate": gate, "end": end})
    status = int("ran-against-gate" in expected)
    assert [kind for kind, *_ in list_findings(site, status)] == expected
    assert "\x1b" not in site.get_text("audit", status)


@pytest.mark.parametrize(
    ("expansion", "position"), [("expand(x=[0, 1])", (1, None)), ("loop(max_iterations=2)", (-1, 2))]
)
def test_a_decision_applies_to_its_own_map_index_or_iteration(site, expansion, position):
    dag = site.add_dag(f"""
        @task_group
        def g(x=None):
            create_gate() >> create_task('load')
        g.{expansion}
    """)
    dag.play_run(3)
    write_attempts(dag, 3, {"g.gate": (OPEN, closed(5, "g.load")), "g.load": (ran(10, 11), ran(10, 11))})
    assert [(each["map_index"], each["iteration"]) for each in site.get_json("audit", 1)["findings"]] == [position]


def test_reports_what_it_could_not_check(site):
    dag = site.add_dag("create_gate() >> create_task('end')")
    write_run(dag, 2, {"gate": ran(0, 1, skipguard_decision="junk")})
    assert "Cannot read the decision of gate 'gate' in run 'scheduled__2'" in site.get_text("audit", 2)
    write_run(dag, 3, {"gate": closed(5, "end"), "end": ran(10, 11)})
    site.execute_sql("delete from serialized_dag")
    result = site.get_json("audit", 1)
    assert (len(result["findings"]), result["totals"]["unreadable"]) == (1, 1)
    assert "no stored version of DAG 'd'" in result["notes"][0]


@pytest.mark.parametrize(
    ("states", "options", "expected"),
    [
        (["failed", "skipped", "skipped"], {}, [(None, "scheduled__0", "failed")]),
        (["failed", "skipped", None], {}, [("scheduled__2", "scheduled__0", "failed")]),
        (["failed", "success", "skipped"], {}, []),
        (["success", "failed"], {}, []),
        (["failed", "skipped"], {"default_args": {"skipguard_runtime": {"dag": "guard", "tasks": {}}}}, []),
        (["failed"], {"schedule": [Asset("a")]}, [(None, "scheduled__0", "failed")]),
    ],
)
def test_lists_the_tasks_that_would_begin_to_wait(site, monkeypatch, states, options, expected):
    monkeypatch.setenv("AIRFLOW__SKIPGUARD__RUNTIME", "off")
    dag = site.add_dag(GATED_LOAD, **options)
    for hour, state in enumerate(states):
        run_state = "running" if state is None else "success"
        write_run(dag, hour, {"load": marked(hour, state)}, run_state, has_logical_date="schedule" not in options)
    before = site.dump_database()
    waits = site.get_json("audit --since 1d")["would_wait"]
    assert [(each["run_id"], each["blocker"]["run_id"], each["blocker"]["state"]) for each in waits] == expected
    assert [each["since"] for each in waits] == ["2024-01-02T00:00:00Z"] * len(expected)
    assert ("scheduled__0  load           failed" in site.get_text("audit")) == bool(expected)
    assert site.dump_database() == before
