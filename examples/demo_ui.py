"""`make demo-ui`: run a local Airflow with a blocked task and some lint findings, until interrupted."""

import contextlib
import signal
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.dag_driver import DagDriver


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM stops the cluster too.
    print("Starting Airflow. This takes about a minute.", flush=True)
    with contextlib.suppress(KeyboardInterrupt), Cluster(SKIPGUARD__LINT="warn") as cluster:
        cluster.start_component("triggerer")
        cluster.deploy_dag_file(Path(__file__).with_name("ui_dags.py"))
        orders, report = DagDriver(cluster, "orders"), DagDriver(cluster, "revenue_report")
        orders.unpause()
        report.unpause()
        orders.wait_for_state("load", 2, "failed")
        orders.wait_for_state("has_new_orders", 6)
        report.wait_for_state("wait_for_orders", 4, "deferred")
        print(f"Open {cluster.url}/plugin/skipguard (no login). Press Ctrl-C to stop Airflow.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
