"""`make demo`: run `hourly_load.py` on stock Airflow, then on an Airflow with skipguard, and compare the results."""

import signal
import sys
import time
from pathlib import Path

from tabulate import tabulate

from tests.support.cluster import Cluster
from tests.support.dag_driver import DagDriver

DAG_FILE = Path(__file__).with_name("hourly_load.py")
HOURS = (2, 3, 4)
TASK_IDS = ("task_A", "task_B", "task_C", "report")
START_TIME = time.monotonic()


def print_progress(message):
    print(f"[{time.monotonic() - START_TIME:3.0f} s] {message}", file=sys.stderr, flush=True)


def run_scenario(title, *, package):
    """Run the DAG on a new cluster, and clear 03:00. Return the result's lines and any wait reason."""
    print_progress(f"{title}: starting a cluster")
    with Cluster(package=package, database="sqlite") as cluster:
        cluster.deploy_dag_file(DAG_FILE)
        dag = DagDriver(cluster, "hourly_load")
        print_progress(f"{title}: running 02:00 to 04:00; task_A is slow at 02:00 and false at 03:00")
        dag.unpause()
        dag.wait_for_runs(3)
        dag.wait_for_state("task_A", 4)
        dag.wait_for_scheduler_loops()
        wait_reason = dag.get_wait_reasons("task_B", 4) if dag.get_states("task_B", 4) == {None} else ""
        grid = dag.wait_for_runs(*HOURS)
        instances = dag.call_api("GET", "/dagRuns/~/taskInstances?task_id=task_B&state=success&order_by=start_date")
        load_times = [instance["logical_date"][11:16] for instance in instances["task_instances"]]

        print_progress(f"{title}: clearing the tasks below task_A at 03:00")
        dag.clear_tasks(*TASK_IDS[1:], run=3)
        cleared_states = dag.wait_for_runs(3)[3]

    rows = [[f"{hour:02}:00", *(grid[hour][task_id] for task_id in TASK_IDS)] for hour in HOURS]
    rows.append(["cleared", *(cleared_states[task_id] for task_id in TASK_IDS)])
    executed_ids = [task_id for task_id in TASK_IDS[1:] if cleared_states[task_id] != "skipped"]
    order = "in order" if load_times == sorted(load_times) else "OUT OF ORDER"
    lines = [
        title,
        *tabulate(rows, ["", *TASK_IDS], "plain").splitlines(),
        "",
        f"task_B ran: {', then '.join(load_times)} ({order})",
        f"clearing 03:00: {'SKIPPED WORK RAN: ' + ', '.join(executed_ids) if executed_ids else 'all stayed skipped'}",
    ]
    return lines, wait_reason


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # Unwind, so that the cluster stops too.
    stock_lines, _ = run_scenario("STOCK AIRFLOW", package=False)
    guarded_lines, wait_reason = run_scenario("WITH SKIPGUARD", package=True)
    width = max(map(len, stock_lines))
    print()
    for left, right in zip(stock_lines, guarded_lines, strict=True):
        print(f"{left:{width}}  |  {right}".rstrip())
    if wait_reason:
        print(f"\nWhile task_B waited at 04:00, Airflow's UI gave this reason:\n{wait_reason}")


if __name__ == "__main__":
    main()
