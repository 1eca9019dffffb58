"""`skipguard why` without a task: what is blocked, grouped by root cause."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from airflow import settings
from airflow.models.backfill import Backfill
from airflow.models.renderedtifields import RenderedTaskInstanceFields
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskreschedule import TaskReschedule
from airflow.models.trigger import Trigger
from airflow.providers.standard.triggers.external_task import WorkflowTrigger
from sqlalchemy import event, select

from policies.airflow_compat.metadata.task_logs import get_local_log_path
from policies.history import service
from policies.history.results import NotFoundError, RootCauseQuery, Selector
from policies.history.waits import sensor_targets
from policies.scheduler.database import fetch_rows
from tests.history.harness import GATED_LOAD
from tests.support.dag_imports import START, Asset

LOAD = "create_task('load', depends_on_past=True)"
SENSOR = "ExternalTaskSensor(task_id='wait', external_dag_id='source', external_task_id='load') >> create_task('use')"


def list_causes(site, arguments="", status=0):
    return [
        (each["kind"], *(each["instance"][name] for name in ("dag_id", "run_id", "task_id")), each["blocked_count"])
        for each in site.get_json(f"why {arguments}", status)["root_causes"]
    ]


def test_alerts_on_runs_behind_a_failure_with_no_gate(site):
    assert site.get_text("why --older-than 0s") == "Nothing has been blocked for that long.\n"
    dag = site.add_dag(f"create_task('extract') >> {LOAD} >> create_task('publish')")
    dag.play_run(2, failing=["extract"])
    dag.play_run(3)
    dag.play_run(4)
    before = site.dump_database()
    assert list_causes(site, "--older-than 0s", 1) == [("failed", "d", "scheduled__2", "extract", 4)]
    assert list_causes(site, "d scheduled__4") == [("failed", "d", "scheduled__2", "extract", 2)]
    text = site.get_text("why")
    assert "It blocks 4 task instances in 2 runs" in text
    assert "  skipguard clear d scheduled__2 extract\n" in text
    assert site.dump_database() == before
    site.apply_remedy(site.get_json("why")["root_causes"][0])
    for hour in (2, 3, 4):
        dag.run_until_idle(hour)
    assert site.get_text("why") == "Nothing is blocked.\n"
    assert dag.get_run(4).state == "success"


def test_sorts_filters_and_pages_by_age(site):
    for dag_id, hours in (("recent", 1), ("old", 3)):
        dag = site.add_dag(LOAD, dag_id)
        dag.create_run(2, "failed", tasks={"load": "failed"})
        dag.create_run(3).start_date = datetime.now(UTC) - timedelta(hours=hours)
    assert [round(each["age_seconds"] / 3600) for each in site.get_json("why")["root_causes"]] == [3, 1]
    assert [each[1] for each in list_causes(site, "--older-than 2H", 1)] == ["old"]
    assert list_causes(site, "--older-than '1d 1h'") == []
    page = service.list_root_causes(site.session, RootCauseQuery(limit=1, offset=1))
    assert ([each.instance.dag_id for each in page.root_causes], page.total_count) == (["recent"], 2)


def test_groups_the_failed_indexes_of_a_task(site):
    dag = site.add_dag("create_mapped_task('load', depends_on_past=True)")
    dag.play_run(2, failing=["load[0]", "load[1]"])
    dag.play_run(3)
    [cause] = site.get_json("why")["root_causes"]
    site.apply_remedy(cause)
    assert [len(dag.run_until_idle(hour)) for hour in (2, 3)] == [2, 2]


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("case", ["skip", "wait_for_downstream", "manual run", "asset", "mapped", "default_args"])
def test_candidate_query_misses_no_blocked_run(site, monkeypatch, case, is_compressed):
    monkeypatch.setattr("airflow.models.serialized_dag._COMPRESS_SERIALIZED_DAGS", is_compressed)
    body, options, run_options = LOAD, {}, {}
    failure, between = {"load": "failed"}, {"tasks": {"load": "skipped"}}
    match case:
        case "wait_for_downstream":
            body = "create_task('load', wait_for_downstream=True) >> create_task('publish')"
            failure, between = (
                {"load": "success", "publish": "failed"},
                {"tasks": {"load": "skipped", "publish": "success"}},
            )
        case "manual run":
            between = {"tasks": {"load": "success"}, "run_type": "manual"}
        case "asset":
            options, run_options = (
                {"schedule": [Asset("a")]},
                {"has_logical_date": False, "run_type": "asset_triggered"},
            )
        case "mapped":
            body = "create_mapped_task('load', depends_on_past=True)"
        case "default_args":
            body, options = "create_task('load')", {"default_args": {"depends_on_past": True}}
    dag = site.add_dag(body, **options)
    first = dag.create_run(2, "failed", tasks=failure, **run_options).run_id
    dag.create_run(3, "success", **between | run_options)
    dag.create_run(4, **run_options)
    assert dag.run_until_idle(4) == []
    assert [each[:3] for each in list_causes(site)] == [("failed", "d", first)]


def test_candidate_query_finds_a_task_that_the_previous_run_lacks(site):
    dag = site.add_dag("create_task('extract'); " + LOAD.replace(")", ", ignore_first_depends_on_past=False)"))
    dag.play_run(2)
    site.execute_sql("delete from task_instance where task_id = 'load'")
    assert dag.play_run(3) == ["extract"]
    assert list_causes(site) == [("missing-instance", "d", "scheduled__2", "load", 1)]


def test_deserializes_only_the_dags_that_can_be_blocked(site, monkeypatch):
    histories = {
        "healthy": (LOAD, ["failed", "success"]),
        "skipping": (LOAD, ["success", "skipped"]),
        "overtaken": (LOAD, ["failed", "success", "skipped"]),
        "unordered": ("create_task('load')", ["success", "failed"]),
        "blocked": (LOAD, ["failed", "skipped"]),
    }
    for dag_id, (body, states) in histories.items():
        dag = site.add_dag(body, dag_id, default_args={"depends_on_past": False}, max_active_runs=1)
        for hour, state in enumerate(states):
            dag.create_run(hour, "success", tasks={"load": state})
        dag.create_run(5)
        dag.create_run(6, "queued")
    loaded_ids, load_dag = [], SerializedDagModel.dag.fget
    monkeypatch.setattr(SerializedDagModel, "dag", property(lambda row: loaded_ids.append(row.dag_id) or load_dag(row)))
    assert {each[1]: each[0] for each in list_causes(site)} == dict.fromkeys(histories, "in-progress") | {
        "blocked": "failed"
    }
    assert loaded_ids == ["blocked"]


def test_counts_queued_runs_behind_a_blocked_run_and_resolves_the_stall(site):
    dag = site.add_dag(f"create_task('extract') >> {LOAD}", max_active_runs=1)
    dag.play_run(2, failing=["load"])
    dag.play_run(3)
    dag.play_run(4)
    [cause] = site.get_json("why")["root_causes"]
    assert (cause["blocked_count"], cause["blocked_run_count"]) == (3, 2)
    commands = ["skipguard clear d scheduled__2 load", "skipguard requeue d scheduled__3"]
    assert cause["remedies"][0]["commands"] == commands
    assert "interleave" in cause["remedies"][0]["purpose"]
    assert site.get_json("why d scheduled__4 extract")["cause"] == "waiting-for-slot"

    assert site.get_json(commands[0])["remedies"][0]["commands"] == commands[1:]
    assert dag.run_until_idle(2) == []
    assert [each[:4] for each in list_causes(site)] == [("deadlock", "d", "scheduled__2", None)]
    site.apply_remedy(site.get_json("why")["root_causes"][0])
    assert [dag.run_until_idle(hour) for hour in (2, 3, 4)] == [["load"], ["load"], ["extract", "load"]]


def test_leaves_the_requeue_to_the_scheduler_where_it_is_automatic(site):
    dag = site.add_dag(GATED_LOAD, max_active_runs=1)
    dag.play_run(2, failing=["load"])
    dag.play_run(3)
    [cause] = site.get_json("why")["root_causes"]
    assert cause["remedies"][0]["commands"] == ["skipguard clear d scheduled__2 load"]
    site.apply_remedy(cause)
    assert site.get_json("why")["root_causes"][0]["remedies"][0]["commands"] == []
    assert [dag.run_until_idle(hour) for hour in (2, 3)] == [["load"], ["load"]]


def test_one_command_clears_all_failed_map_indexes(site):
    dag = site.add_dag("create_task('load', wait_for_downstream=True) >> create_mapped_task('publish')")
    dag.play_run(2, failing=["publish[0]", "publish[1]"])
    dag.play_run(3)
    [cause] = site.get_json("why")["root_causes"]
    assert cause["remedies"][0]["commands"] == ["skipguard clear d scheduled__2 publish"]
    site.apply_remedy(cause)
    assert sorted(dag.run_until_idle(2)) == ["publish[0]", "publish[1]"]


def test_a_backfill_has_its_own_slots(site):
    dag = site.add_dag("create_task('load')", max_active_runs=1)
    site.session.add(Backfill(id=1, dag_id="d", from_date=START, to_date=START, max_active_runs=1))
    dag.create_run(9, tasks={"load": "running"})
    dag.create_run(2, "queued", run_type="backfill", backfill_id=1)
    assert list_causes(site) == []
    dag.create_run(1, run_type="backfill", backfill_id=1, tasks={"load": "running"})
    assert list_causes(site) == [("in-progress", "d", "backfill__1", None, 1)]


def test_a_run_that_is_not_yet_due_waits_for_no_slot(site):
    dag = site.add_dag("create_task('load')", max_active_runs=1)
    dag.create_run(1, tasks={"load": "running"})
    dag.create_run(2, "queued", run_after=datetime.now(UTC) + timedelta(days=1))
    assert list_causes(site) == []


def test_an_unreadable_dag_does_not_hide_the_others(site):
    for dag_id in ("broken", "d"):
        dag = site.add_dag(LOAD, dag_id)
        dag.create_run(2, "failed", tasks={"load": "failed"})
        dag.create_run(3)
    site.execute_sql(
        "update serialized_dag set data = json_set(data, '$.dag.timetable.__type', 'no.Class') where dag_id = 'broken'"
    )
    assert [each[1] for each in list_causes(site, "--older-than 0s", 1)] == ["d"]
    assert "Cannot load the stored DAG 'broken'" in site.get_text("why", 2)


def test_an_error_in_airflows_dependency_code_is_reported_for_its_instance(site, monkeypatch):
    def raise_error(*_):
        raise ValueError("ambiguous")

    dag = site.add_dag(LOAD)
    dag.create_run(2, "failed", tasks={"load": "failed"})
    dag.create_run(3)
    monkeypatch.setattr("policies.history.waits.dependencies.evaluate_upstream", raise_error)
    assert "Cannot examine <TaskInstance: d.load scheduled__3" in site.get_text("why", 2)


@pytest.fixture
def start_sensor(site, tmp_path, monkeypatch):
    """Return a function that makes the task `wait` wait for logical dates, as each mode of the sensor records it."""
    monkeypatch.setenv("AIRFLOW__LOGGING__BASE_LOG_FOLDER", str(tmp_path))

    def start(dag, hour, target_hours, mode="poke", dag_id="source", task_ids=("load",), group_id=None):
        dates = [START + timedelta(hours=each) for each in target_hours]
        fields = {"external_dag_id": dag_id, "external_task_ids": list(task_ids), "external_task_group_id": group_id}
        dag.create_run(hour)
        state = {"deferred": "deferred", "reschedule": "up_for_reschedule"}.get(mode, "running")
        dag.update_instances(hour, "wait", state=state, start_date=datetime.now(UTC), try_number=1)
        [ti] = dag.get_tis(hour, "wait")
        RenderedTaskInstanceFields.set_for_attempt(task_instance_id=ti.id, rendered_fields=fields, session=site.session)
        if mode == "deferred":
            ti.trigger = Trigger.from_object(WorkflowTrigger(**fields, logical_dates=dates, allowed_states=["success"]))
        elif mode != "no log":
            path = get_local_log_path(ti, site.session)
            path.parent.mkdir(parents=True, exist_ok=True)
            event = (
                f"Poking for tasks {task_ids} in dag {dag_id} on {','.join(each.isoformat() for each in dates)} ... "
            )
            path.write_text(json.dumps({"event": event}) + "\n")
        site.session.commit()
        return ti

    return start


@pytest.mark.parametrize("mode", ["poke", "reschedule", "deferred"])
def test_follows_a_sensor_into_the_other_dag(site, start_sensor, mode):
    source = site.add_dag(GATED_LOAD, "source")
    source.play_run(1, failing=["load"])
    source.play_run(2)
    start_sensor(site.add_dag(SENSOR), 3, [2], mode)
    assert list_causes(site) == [("failed", "source", "scheduled__1", "load", 3)]
    assert list_causes(site, "d") == [("failed", "source", "scheduled__1", "load", 2)]
    assert site.get_json("why d scheduled__3 wait")["cause"] == "waiting-for-external"
    chain = site.get_json("why d scheduled__3 use")["chain"]
    assert [(each["dag_id"], each["run_id"]) for each in chain] == [
        ("d", "scheduled__3"),
        ("source", "scheduled__2"),
        ("source", "scheduled__1"),
    ]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ({"task_ids": []}, ("failed", "source", "scheduled__2", "g.load")),
        ({"task_ids": [], "group_id": "g"}, ("failed", "source", "scheduled__2", "g.load")),
        ({"task_ids": ["typo"]}, ("missing-instance", "source", "scheduled__2", "typo")),
        ({"task_ids": ["other"]}, ("in-progress", "d", "scheduled__2", "wait")),
        ({"dag_id": "typo"}, ("run-never-created", "typo", None, None)),
    ],
)
def test_resolves_each_kind_of_sensor_target(site, start_sensor, target, expected):
    source = site.add_dag("create_task('other'); create_task('load', task_group=TaskGroup('g'))", "source")
    source.play_run(2, failing=["g.load"])
    start_sensor(site.add_dag(SENSOR), 2, [2], **target)
    assert list_causes(site) == [(*expected, 2)]


@pytest.mark.parametrize(("target_hours", "kind"), [([3], "run-not-created"), ([3, 3.5], "run-never-created")])
def test_tells_whether_a_missing_run_will_exist(site, start_sensor, target_hours, kind):
    site.add_dag(LOAD, "source").play_run(2)
    start_sensor(site.add_dag(SENSOR), 3, target_hours)
    [cause] = site.get_json("why")["root_causes"]
    assert (cause["kind"], "that run will never exist" in cause["message"]) == (kind, kind == "run-never-created")


def test_finds_a_sensor_subclass_and_ages_it_from_its_first_poke(site, start_sensor):
    site.add_dag(LOAD, "source")
    dag = site.add_dag(SENSOR.replace("ExternalTaskSensor", "type('Wait', (ExternalTaskSensor,), {})"))
    ti = start_sensor(dag, 3, [3], "reschedule")
    first_poke = datetime.now(UTC) - timedelta(hours=3)
    site.session.add(TaskReschedule(ti.id, first_poke, first_poke, first_poke))
    assert list_causes(site, "--older-than 2h", 1) == [("run-not-created", "source", None, None, 2)]


def test_only_an_explanation_fetches_a_remote_sensor_log(site, start_sensor, monkeypatch):
    site.add_dag(LOAD, "source").play_run(2, failing=["load"])
    start_sensor(site.add_dag(SENSOR), 2, [2], "no log")
    event = "Poking for tasks ['load'] in dag source on 2024-01-01T02:00:00+00:00 ... "
    monkeypatch.setattr(sensor_targets, "read_log_events", lambda ti: [event])
    [cause] = site.get_json("why --older-than 0s", 1)["root_causes"]
    assert (cause["kind"], "'scheduled__2' is failed" in cause["message"]) == ("unknown-target", True)
    assert cause["remedies"][0]["purpose"].endswith("skipguard why d scheduled__2 wait")
    assert site.get_json("why d scheduled__2 wait")["blocker"]["dag_id"] == "source"


def test_loads_rows_in_batches_and_without_savepoints(site, start_sensor):
    for index in range(3):
        source = site.add_dag(LOAD, f"source_{index}")
        source.play_run(1, failing=["load"])
        source.play_run(2)
        start_sensor(site.add_dag(SENSOR, f"d_{index}"), 2, [2], "deferred", f"source_{index}")
    statements = []

    def record_statement(connection, cursor, statement, *_):
        statements.append(" ".join(statement.split()))

    event.listen(settings.engine, "before_cursor_execute", record_statement)
    try:
        with settings.NonScopedSession() as session:
            page = service.list_root_causes(session, RootCauseQuery())
            fetch_rows(session, select(1))
    finally:
        event.remove(settings.engine, "before_cursor_execute", record_statement)
    assert [each.blocked_count for each in page.root_causes] == [3, 3, 3]
    # One statement loads the waiting runs, and one the runs of the root causes.
    assert sum("FROM task_instance JOIN dag_run" in each and "dag_run.id IN" in each for each in statements) == 2
    assert sum('FROM "trigger"' in each for each in statements) == 1
    # Only the statement after the request has a savepoint.
    assert [index - len(statements) for index, each in enumerate(statements) if "SAVEPOINT" in each] == [-3, -1]


def test_finds_a_cycle_of_sensors(site, start_sensor):
    for dag_id, other_id in (("a", "b"), ("b", "a")):
        start_sensor(site.add_dag(SENSOR, dag_id), 2, [2], dag_id=other_id, task_ids=["use"])
    assert [(each[0], each[-1]) for each in list_causes(site)] == [("deadlock", 4)]


def test_discloses_nothing_about_an_unreadable_dag(site, start_sensor):
    source = site.add_dag(LOAD, "source")
    source.play_run(1, failing=["load"])
    source.play_run(2)
    start_sensor(site.add_dag(SENSOR), 3, [2])
    page = service.list_root_causes(site.session, RootCauseQuery(), readable_dag_ids={"d"})
    selector = Selector(dag_id="d", run_id="scheduled__3", task_id="use")
    explanation = service.explain_task_instance(site.session, selector, readable_dag_ids={"d"})
    assert [each.kind for each in page.root_causes] == ["hidden"]
    assert page.root_causes[0].remedies[0].purpose == "Ask a user who may read that DAG"
    assert "may not read" in explanation.notes[0]
    with pytest.raises(NotFoundError) as error:
        service.list_root_causes(site.session, RootCauseQuery(dag_id="sourc"), readable_dag_ids={"d"})
    assert "source" not in page.model_dump_json() + explanation.model_dump_json() + str(error.value)
