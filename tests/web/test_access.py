"""Authentication, per-DAG permissions and cross-site protection, on a real API server."""

import pytest

from policies.web import history_routes, lint_routes, status_routes

CLEAR = {"action": "clear", "dag_id": "orders", "run_id": "run_2", "task_id": "load_orders"}
FORCE = {"action": "force", "dag_id": "orders", "run_id": "run_1", "task_id": "load_orders"}
REQUEUE = {"action": "requeue", "dag_id": "serial", "run_id": "run_4"}
ACTIONS_PATH = "/skipguard/api/v1/actions"
WAITING_TASK = {"dag_id": "orders", "run_id": "run_4", "task_id": "load_orders"}

ENDPOINTS = [
    (method, f"api/v1{route.path}")
    for module in (history_routes, lint_routes, status_routes)
    for route in module.router.routes
    for method in route.methods
]
PAGES = [("GET", path) for path in ("overview.html", "task.js", "vendor/dagre.esm.js", "docs", "openapi.json")]
DAG_PATHS = ["root-causes", "explanation", "permitted-actions", "findings", "graph"]
each_action = pytest.mark.parametrize("action", [CLEAR, FORCE, REQUEUE], ids=lambda action: action["action"])


@pytest.mark.parametrize(("method", "path"), ENDPOINTS + PAGES)
@pytest.mark.parametrize(("token", "expected_status"), [(None, 401), ("wrong", 403)])
def test_rejects_missing_or_wrong_token(server, method, path, token, expected_status):
    response = server.send_request(method, f"/skipguard/{path}", token, params=WAITING_TASK, json=CLEAR)
    assert response.status_code == expected_status


@pytest.mark.parametrize("path", [*DAG_PATHS, "status"])
def test_read_only_user_can_read(server, path):
    assert server.call_plugin("viewer", path, **WAITING_TASK).status_code == 200


@each_action
@pytest.mark.parametrize("username", ["viewer", "only_report"])
def test_action_needs_edit_permission_on_its_dag(server, username, action):
    # The query parameter names a DAG that `only_report` may edit; the body decides.
    response = server.call_plugin(username, "actions", action, dag_id="report")
    assert response.status_code == 403
    assert f"User {username!r} has no permission" in response.json()["detail"]
    assert server.get_audit_log() == []


@each_action
def test_audit_log_names_the_authenticated_user(server, action):
    assert server.call_plugin("editor", "actions", action | {"user": "viewer"}).status_code == 422
    assert server.call_plugin("editor", "actions", action).json()["done"]
    assert [owner for _, owner in server.get_audit_log()] == ["editor"]


@pytest.mark.parametrize("path", DAG_PATHS)
def test_limited_user_cannot_tell_another_dag_from_a_missing_one(server, path):
    for dag_id in ("orders", "missing"):
        assert server.call_plugin("only_report", path, **WAITING_TASK | {"dag_id": dag_id}).status_code == 403


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("root-causes", {}),
        ("root-causes", {"dag_id": "report"}),
        ("explanation", {"dag_id": "report", "run_id": "run_4", "task_id": "wait"}),
        ("findings", {}),
        ("findings", {"dag_id": "report"}),
    ],
)
def test_limited_user_sees_nothing_of_other_dags(server, path, query):
    assert "load_orders" in server.call_plugin("viewer", path, **query).text
    response = server.call_plugin("only_report", path, **query).raise_for_status()
    assert [name for name in ("load_orders", "run_2", "serial", "branching") if name in response.text] == []


def test_limited_user_sees_that_a_sensor_waits(server):
    page = server.call_plugin("only_report", "root-causes").json()
    assert [(cause["kind"], cause["instance"]["task_id"]) for cause in page["root_causes"]] == [("hidden", "wait")]
    assert page["total_count"] == 1


def test_configuration_errors_need_permission_to_read_the_configuration(server):
    server.overrides_file.write_text("version: 1\noverrides:\n  - dag: orders\n    lint: sometimes\n")
    assert "sometimes" in server.call_plugin("viewer", "status").json()["configuration_errors"][0]
    assert server.call_plugin("only_report", "status").json()["configuration_errors"] == [
        "1 problem. The details need permission to read the configuration."
    ]


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Type": ""}, 415),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
def test_cookie_authorizes_only_same_origin_post(server, headers, expected_status):
    headers = headers | {"Cookie": f"_token={server.tokens['editor']}"}
    assert server.send_request("POST", ACTIONS_PATH, headers=headers, json=CLEAR).status_code == expected_status
    assert server.get_task_state("orders", "run_2", "load_orders") == (None if expected_status == 200 else "failed")


def test_get_applies_no_action(server):
    assert server.call_plugin("editor", "actions", **CLEAR).status_code == 404
    assert server.get_audit_log() == []


def test_pages_cannot_be_framed_by_another_origin(server):
    response = server.send_request("GET", "/skipguard/task.html", server.tokens["viewer"])
    assert "frame-ancestors 'self'" in response.headers["Content-Security-Policy"]
