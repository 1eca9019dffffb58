"""The client's errors, against a stub server. test_endpoints.py runs it against Airflow's API server."""

import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from policies.history.results import ActionRequest, HistoryError, RootCauseQuery
from policies.web.client import ApiClient


class StubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        status, headers, body = self.server.response
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        """Close the connection without a response."""


@pytest.fixture(autouse=True)
def set_token(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CLI_TOKEN", " secret\r\n")


@pytest.fixture
def stub():
    with HTTPServer(("127.0.0.1", 0), StubHandler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("path", ["/airflow", "/airflow/", "/airflow/api/v2/ "])
def test_accepts_url_and_token_as_typed(stub, path):
    stub.response = 200, {}, '{"root_causes": [], "total_count": 7}'
    assert ApiClient(stub.url + path).list_root_causes(RootCauseQuery(dag_id="a")).total_count == 7
    assert stub.requests == [("/airflow/skipguard/api/v1/root-causes?dag_id=a&offset=0", "Bearer secret")]


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ((401, {}, '{"detail": "Token Expired"}'), r"rejected AIRFLOW_CLI_TOKEN \(HTTP 401\): Token Expired"),
        ((200, {}, "<!doctype html>"), "has loaded the same version of the skipguard plugin"),
        ((404, {}, '{"detail": "Not Found"}'), "Check that --api-url is Airflow's base URL"),
        ((405, {}, '{"detail": "Method Not Allowed"}'), "Check that --api-url is Airflow's base URL"),
        ((302, {"Location": "/login"}, ""), "a redirect to /login"),
        ((502, {}, "<html>"), "HTTP 502 Bad Gateway"),
    ],
)
def test_error_names_the_cause(stub, response, expected):
    stub.response = response
    with pytest.raises(HistoryError, match=expected):
        ApiClient(stub.url).list_root_causes(RootCauseQuery())
    assert len(stub.requests) == 1


def test_unreachable_server_is_an_error():
    with socket.socket() as unconnected:
        unconnected.bind(("127.0.0.1", 0))
        client = ApiClient(f"http://127.0.0.1:{unconnected.getsockname()[1]}")
        with pytest.raises(HistoryError, match=r"Cannot connect to http://127.0.0.1:\d+: .*refused"):
            client.list_root_causes(RootCauseQuery())


def test_missing_certificate_file_is_an_error(monkeypatch, stub, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(HistoryError, match="Check SSL_CERT_FILE"):
        ApiClient(stub.url).list_root_causes(RootCauseQuery())


def test_lost_response_warns_that_the_action_may_have_been_applied(stub):
    with pytest.raises(HistoryError, match="may have been applied"):
        ApiClient(stub.url).apply_action(ActionRequest(action="requeue", dag_id="a", run_id="b"))


@pytest.mark.parametrize("url", ["", "localhost:8080", "ftp://a", "http://", "http://a:b", "http://me:secret@a"])
def test_rejects_invalid_url(url):
    with pytest.raises(HistoryError, match="--api-url") as raised:
        ApiClient(url)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("token", ["", "Bearer secret", "secret\nsecret", "secreté"])
def test_rejects_invalid_token_without_printing_it(monkeypatch, stub, token):
    monkeypatch.setenv("AIRFLOW_CLI_TOKEN", token)
    with pytest.raises(HistoryError, match="AIRFLOW_CLI_TOKEN") as raised:
        ApiClient(stub.url)
    assert "secret" not in str(raised.value)


def test_imports_no_airflow():
    code = "import sys, policies.web.client; print('airflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
