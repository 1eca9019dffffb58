"""Time the plugin's endpoints on a real API server and PostgreSQL, beside the nearest endpoint of Airflow's own.

`python -m benchmarks.history` runs this on its databases, because filling one takes most of the time.
"""

import statistics
import tempfile
from pathlib import Path

from tests.support.api_server import ApiServer

HEADERS = ("Endpoint", "First request", "Median", "Slowest", "Airflow's median")
REPETITIONS = 7
PLUGIN = "/skipguard/api/v1"


def list_cases(run_count):
    """Return each case's name, our request and Airflow's. A request is a path, and a body if it is a POST."""
    waiting_run, failed_run = f"scheduled__{run_count + 1}", f"scheduled__{run_count - 2}"
    unfinished = "/api/v2/dags/~/dagRuns/~/taskInstances?state=none&limit=10"
    clear = {"action": "clear", "dag_id": "dag_0", "run_id": failed_run, "task_id": "t1", "dry_run": True}
    stock_clear = {"dag_run_id": failed_run, "task_ids": ["t1"], "include_downstream": True, "dry_run": True}
    return [
        ("root causes, first page", [f"{PLUGIN}/root-causes?limit=10"], [unfinished]),
        ("root causes, fifth page", [f"{PLUGIN}/root-causes?limit=10&offset=40"], [f"{unfinished}&offset=40"]),
        ("findings", [f"{PLUGIN}/findings?limit=10"], ["/api/v2/dags?limit=10"]),
        ("status", [f"{PLUGIN}/status"], ["/api/v2/jobs?job_type=SchedulerJob"]),
        (
            "explanation",
            [f"{PLUGIN}/explanation?dag_id=dag_0&run_id={waiting_run}&task_id=t1"],
            [f"/api/v2/dags/dag_0/dagRuns/{waiting_run}/taskInstances/t1/dependencies"],
        ),
        ("graph", [f"{PLUGIN}/graph?dag_id=dag_0"], ["/ui/structure/structure_data?dag_id=dag_0"]),
        ("clear, dry run", [f"{PLUGIN}/actions", clear], ["/api/v2/dags/dag_0/clearTaskInstances", stock_clear]),
    ]


def time_request(server, token, path, body=None):
    """Return the seconds until the result is complete, and the number of requests that this takes."""
    durations = []
    while True:
        response = server.send_request("POST" if body else "GET", path, token, json=body).raise_for_status()
        durations.append(response.elapsed.total_seconds())
        result = response.json()
        if not (isinstance(result, dict) and result.get("pending_dag_count")):
            return sum(durations), len(durations)


def measure_endpoints(database_url, run_count):
    """Yield a row under `HEADERS` for each case. The first row has the first request after the server's start."""
    with (
        tempfile.TemporaryDirectory() as home,
        ApiServer(Path(home), database_url, {"editor": "user"}, CORE__FERNET_KEY="").serve() as server,
    ):
        token = server.create_token("editor")
        for name, request, stock_request in list_cases(run_count):
            first_seconds, request_count = time_request(server, token, *request)
            time_request(server, token, *stock_request)
            ours, stock = (
                [time_request(server, token, *each)[0] for _ in range(REPETITIONS)] for each in (request, stock_request)
            )
            first = f"{first_seconds:.2f} s" + (f" in {request_count} requests" if request_count > 1 else "")
            durations = (statistics.median(ours), max(ours), statistics.median(stock))
            yield name, first, *(f"{duration:.2f} s" for duration in durations)
