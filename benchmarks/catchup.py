"""A catch-up, another DAG meanwhile, and a guarded task's start, on a real cluster without and then with skipguard."""

import statistics
import time

from tabulate import tabulate

from tests.support.cluster import Cluster
from tests.support.dag_driver import DagDriver
from tests.support.servers import wait_until

RUN_COUNT = 16

# EmptyOperators need no worker, so the catch-up and the other DAG measure scheduling alone. `first` is in a pool with
# no slot, which blocks the runs until all of them exist.
CATCHUP_DAGS = f"""
from airflow.sdk import chain
from tests.support.dag_imports import *

end_date = START + timedelta(hours={RUN_COUNT - 1})
with DAG("catchup", schedule="@hourly", start_date=START, end_date=end_date, catchup=True):
    first = BashOperator(task_id="first", bash_command="true", pool="closed")
    first >> [EmptyOperator(task_id=f"load_{{index}}", depends_on_past=True) for index in range(100)]

with DAG("other", schedule="@continuous", start_date=START, max_active_runs=1):
    chain(*(EmptyOperator(task_id=f"step_{{index}}") for index in range(3)))
"""

GUARDED_DAGS = """
from airflow.sdk import chain
from tests.support.dag_imports import *

for gate_count in (1, 50):
    with DAG(f"gates_{gate_count}", schedule="@once", start_date=START, max_active_tasks=2):
        gates = [ShortCircuitOperator(task_id=f"gate_{i}", python_callable=lambda: True) for i in range(gate_count)]
        chain(gates, *(PythonOperator(task_id=f"load_{i}", python_callable=lambda: None) for i in range(15)))
"""


def measure_catchup(cluster):
    """Return the seconds from releasing the runs to their end, and the other DAG's median run duration meanwhile."""
    cluster.call_api("POST", "pools", {"name": "closed", "slots": 0})
    cluster.deploy_dag_file("catchup.py", CATCHUP_DAGS)

    def count_runs(state):
        query = "select count(*) from dag_run where dag_id = 'catchup' and state = :state"
        return cluster.execute_sql(query, state=state)[0][0]

    DagDriver(cluster, "catchup").unpause()
    wait_until(lambda: count_runs("running") == RUN_COUNT, "all runs to start")
    DagDriver(cluster, "other").unpause()
    start = time.monotonic()
    cluster.execute_sql("update task_instance set state = 'success' where task_id = 'first'")
    wait_until(lambda: count_runs("success") == RUN_COUNT, "the catch-up to end")
    duration = time.monotonic() - start
    cluster.execute_sql("update dag set is_paused = true")
    runs = cluster.execute_sql("select queued_at, end_date from dag_run where dag_id = 'other' and state = 'success'")
    return duration, statistics.median((run.end_date - run.queued_at).total_seconds() for run in runs)


def measure_task_duration(cluster, dag_id):
    """Return the median seconds that a task which does nothing takes on its worker."""
    driver = DagDriver(cluster, dag_id)
    driver.unpause()
    driver.wait_for_runs(0)
    query = "select duration from task_instance where dag_id = :dag_id and task_id like 'load%'"
    return statistics.median(row.duration for row in cluster.execute_sql(query, dag_id=dag_id))


def measure_cluster(has_package):
    with Cluster(package=has_package, database="postgresql", CORE__PARALLELISM=4) as cluster:
        results = measure_catchup(cluster)
        dag_ids = sorted(cluster.deploy_dag_file("guarded.py", GUARDED_DAGS))
        return [*results, *(measure_task_duration(cluster, dag_id) for dag_id in dag_ids)]


def main():
    labels = [
        f"Catch-up of {RUN_COUNT} runs of 100 `depends_on_past` tasks",
        "A run of another DAG meanwhile",
        "A task below 1 gate",
        "A task below 50 gates",
    ]
    rows = zip(labels, measure_cluster(False), measure_cluster(True), strict=True)
    print(tabulate(rows, ["Seconds", "Stock", "skipguard"], "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
