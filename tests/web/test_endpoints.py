"""The REST endpoints and the commands' `--api-url`, on a real API server."""

import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from uuid import UUID

import pytest
from sqlalchemy import NullPool, create_engine
from sqlalchemy.orm import Session

from policies.scheduler.activation import START_EVENT
from policies.web import finding_index
from tests.support.installation import install_package


def list_findings(server, **query):
    findings = server.call_plugin("viewer", "findings", **query).raise_for_status().json()["findings"]
    return [(finding["dag_id"], finding["rule"], finding["level"]) for finding in findings]


@pytest.fixture
def run_command(server, tmp_path):
    """Return a function that runs the installed command with no Airflow configuration."""

    def run(*arguments, token=server.tokens["editor"], api_url=server.url):
        environment = {"HOME": str(tmp_path), "PYTHONPATH": str(install_package()), "AIRFLOW_CLI_TOKEN": token}
        command = [sys.executable, "-m", "policies", *arguments, "--api-url", api_url]
        result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert os.listdir(tmp_path) == [], "importing Airflow creates ~/airflow"
        return result

    return run


def test_why_over_rest(run_command):
    result = run_command("why", "orders", "<img src=x> a+b&c", "load_orders", "--format", "json")
    assert (result.returncode, json.loads(result.stdout)["blocker"]["run_id"]) == (0, "run_2")


@pytest.mark.parametrize(("age", "expected_status"), [("1h", 1), ("2d", 0)])
def test_alert_over_rest(run_command, age, expected_status):
    assert run_command("why", "--older-than", age).returncode == expected_status


def test_actions_over_rest(server, run_command):
    assert run_command("force", "orders", "run_1", "load_orders", "--dry-run").returncode == 0
    assert server.get_task_state("orders", "run_1", "load_orders") == "skipped"
    assert run_command("force", "orders", "run_1", "load_orders").returncode == 0
    assert run_command("clear", "orders", "run_2", "load_orders").returncode == 0
    assert run_command("requeue", "serial", "run_4").returncode == 0
    assert [server.get_task_state("orders", run_id, "load_orders") for run_id in ("run_1", "run_2")] == [None, None]
    assert server.execute_sql("select distinct state from dag_run where dag_id = 'serial'") == [("queued",)]


@pytest.mark.parametrize("output_format", ["text", "json"])
@pytest.mark.parametrize("command", ["why serial", "why orders run_4 load_orders", "force orders run_3 publish"])
def test_remedies_over_rest_keep_the_api_url(server, run_command, command, output_format):
    output = run_command(*command.split(), "--format", output_format).stdout
    remedies = re.findall(r'skipguard (?:clear|force|requeue) [^"\n]*', output)
    assert {remedy.partition(" --api-url ")[2] for remedy in remedies} == {server.url}


@pytest.mark.parametrize(
    "command", ["clear orders run_2 load_orders", "force orders run_1 load_orders", "clear looping run_0 batch.fetch"]
)
def test_airflow_lists_an_action_once_on_the_page_of_its_task_instance(server, run_command, command):
    action, dag_id, run_id, task_id = command.split()
    assert run_command(action, dag_id, run_id, task_id).returncode == 0
    query = {"dag_id": dag_id, "run_id": run_id, "task_id": task_id}
    if dag_id == "looping":
        sql = "select distinct region_id from task_instance where task_id = ? and region_index = 2"
        [(region_id,)] = server.execute_sql(sql, task_id)
        query |= {"region_id": str(UUID(region_id)), "region_index": 2}
    rows = server.send_request("GET", "/api/v2/eventLogs", server.tokens["admin"], params=query).json()
    assert [(row["event"], row["owner_display_name"]) for row in rows["event_logs"]] == [
        (f"skipguard_{action}", "editor")
    ]


def test_rejects_a_lone_surrogate(server):
    body = json.dumps({"action": "requeue", "dag_id": "orders", "run_id": "\udcff"})
    headers = {"Content-Type": "application/json"}
    response = server.send_request("POST", "/skipguard/api/v1/actions", server.tokens["editor"], headers, content=body)
    assert (response.status_code, "invalid UTF-8" in response.text) == (400, True)


def test_command_exits_2_with_the_cause(server, run_command):
    results = {
        "rejected AIRFLOW_CLI_TOKEN (HTTP 403): Invalid JWT token": run_command("why", token="wrong"),
        "'viewer' has no permission to edit": run_command("requeue", "serial", "run_4", token=server.tokens["viewer"]),
        "Check that --api-url is Airflow's base URL": run_command("why", api_url=f"{server.url}/dags"),
        "run_99": run_command("why", "orders", "run_99", "load_orders"),
    }
    for expected, result in results.items():
        assert result.returncode == 2
        assert expected in result.stderr


@pytest.mark.parametrize(
    ("path", "query", "expected_status", "expected_text"),
    [
        ("graph", {"dag_id": "missing"}, 404, "missing"),
        ("findings", {"dag_id": "missing"}, 404, "missing"),
        ("explanation", {"dag_id": "orders", "run_id": "run_4", "task_id": "missing"}, 404, "missing"),
        ("graph", {"dag_id": "a\0"}, 400, "'dag_id' contains a null character"),
        ("actions", {"body": {"action": "requeue", "dag_id": "a", "run_id": "\0"}}, 400, "'run_id' contains a null"),
        (
            "actions",
            {"body": {"action": "requeue", "dag_id": "a", "run_id": "b", "dryrun": True}},
            422,
            "dryrun: Extra",
        ),
        ("actions", {"body": ["requeue"]}, 422, "body: Input should be"),
        ("explanation", {"dag_id": "orders"}, 422, "run_id: Field required"),
        ("root-causes", {"limit": 0}, 422, "limit: Input should be greater than or equal to 1"),
        ("findings", {"level": "fatal"}, 422, "level: Input should be 'error' or 'warning'"),
    ],
)
def test_invalid_request_names_the_cause(server, path, query, expected_status, expected_text):
    response = server.call_plugin("viewer", path, **query)
    assert response.status_code == expected_status
    assert expected_text in response.json()["detail"]


def test_lists_stored_and_cross_dag_findings(server):
    findings = list_findings(server)
    assert findings[0] == ("report", "sensor-target-missing", "error")
    assert ("serial", "past-can-stall", "warning") in findings


@pytest.mark.parametrize(
    "query", [{"dag_id": "report"}, {"dag_id_pattern": " REP"}, {"rule": "sensor-target-missing"}, {"level": "error"}]
)
def test_filters_findings(server, query):
    assert list_findings(server, **query) == [("report", "sensor-target-missing", "error")]


def test_pages_findings(server):
    assert list_findings(server, limit=1, offset=1) == list_findings(server)[1:2]


def test_overrides_apply_to_cross_dag_findings(server):
    entry = {"dag": "report", "ignore": "sensor-target-missing", "reason": "The task is added next week."}
    server.overrides_file.write_text(json.dumps({"version": 1, "overrides": [entry]}))
    assert list_findings(server, dag_id="report") == []


def test_findings_follow_the_stored_dags(server):
    assert list_findings(server, dag_id="report") != []
    update = "update serialized_dag set dag_hash = 'new', data = replace(data, ?, ?) where dag_id = 'report'"
    server.execute_sql(update, '"load_order"', '"load_orders"')
    assert list_findings(server, dag_id="report") == []
    server.execute_sql("update dag set is_stale = true where dag_id = 'serial'")
    assert list_findings(server, dag_id_pattern="serial") == []


def test_index_loads_dags_over_several_requests(server, monkeypatch):
    monkeypatch.setattr(finding_index, "LOAD_SECONDS", -1)
    monkeypatch.setattr(finding_index, "_BATCH_SIZE", 1)
    index, dag_ids = finding_index.FindingIndex(), {"orders", "report", "serial"}
    with Session(create_engine(f"sqlite:///{server.home}/airflow.db", poolclass=NullPool)) as session:
        reports = [index.build_report(session, dag_ids, dag_id) for dag_id in ("serial", None, None)]
    assert [(report.pending_dag_count, {finding.dag_id for finding in report.findings}) for report in reports] == [
        (2, {"serial"}),
        (1, {"serial"}),
        (0, {"serial", "report"}),
    ]


def test_unreadable_dag_hides_no_other_finding(server):
    server.execute_sql("update serialized_dag set dag_hash = 'new', data = '{}' where dag_id = 'wide'")
    assert list_findings(server, level="error") == [("report", "sensor-target-missing", "error")]
    assert "DAG `wide` cannot be read" in server.call_plugin("viewer", "findings").json()["errors"][0]


@pytest.mark.parametrize(
    ("runtimes", "expected_active", "expected_text"),
    [
        ([], False, "No scheduler is running."),
        (["on"], True, "all checks active"),
        (["guard"], True, "only the skip check"),
        (["off"], False, "turned off"),
        (["on", None], False, "job 2 runs without the checks"),
    ],
)
def test_reports_scheduler_checks(server, runtimes, expected_active, expected_text):
    now = f"{datetime.now(UTC):%F %T.%f}"
    for job_id, runtime in enumerate(runtimes, 1):
        columns = "id, job_type, state, start_date, latest_heartbeat"
        server.execute_sql(f"insert into job ({columns}) values (?, 'SchedulerJob', 'running', ?, ?)", job_id, now, now)
        if runtime:
            extra = json.dumps({"job_id": job_id, "runtime": runtime, "inactive_reason": None})
            server.execute_sql("insert into log (event, dttm, extra) values (?, ?, ?)", START_EVENT, now, extra)
    status = server.call_plugin("viewer", "status").json()
    assert status["scheduler_checks_active"] == expected_active
    assert expected_text in status["scheduler_message"]
