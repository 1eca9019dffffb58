"""Measure the CPU time of the cross-DAG rules beside that of building the same DAGs, at two sizes."""

import time
from datetime import UTC, datetime, timedelta

import tests.conftest  # noqa: F401  (It gives Airflow a temporary home.)

# isort: split
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import BranchPythonOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable
from rich.console import Console
from rich.table import Table

from policies import runs_covering
from policies.lint.engine import run_collection_rules
from policies.lint.registry import RULE_CRASH
from policies.model.findings import Level
from policies.reader.dag_graph import read_graph
from policies.sensors.dag_collection import DagCollection
from policies.sensors.dag_summary import summarize_dag
from policies.sensors.matching import find_unchecked_sensors

SIZES = (100, 1000)
START = datetime(2025, 1, 1, tzinfo=UTC)


def build_dag(dag_id, schedule="@daily", start_date=START, **sensor_options):
    with DAG(dag_id, schedule=schedule, start_date=start_date) as dag:
        publish = EmptyOperator(task_id="publish")
        if sensor_options:
            ExternalTaskSensor(task_id="wait", external_task_id="publish", **sensor_options) >> publish
    return dag


def build_consumers(count, target_schedule, get_schedule, get_options):
    """Yield one producer, and `count` consumers with different start dates."""
    yield build_dag("producer", target_schedule)
    for index in range(count):
        start_date = START + timedelta(days=index % 700)
        yield build_dag(
            f"consumer_{index}", get_schedule(index), start_date, external_dag_id="producer", **get_options(index)
        )


def build_missing_dags(count):
    for index in range(count):
        yield build_dag(
            f"sales_region_{index % 23}_job_{index}", external_dag_id=f"stock_region_{index % 23}_job_{index}"
        )


def build_missing_tasks(count):
    with DAG("producer", schedule="@daily", start_date=START) as producer:
        for index in range(count):
            EmptyOperator(task_id=f"load_table_{index}")
    with DAG("consumer", schedule="@daily", start_date=START) as consumer:
        for index in range(count):
            ExternalTaskSensor(
                task_id=f"wait_{index}", external_dag_id="producer", external_task_id=f"copy_table_{index}"
            )
    return producer, consumer


def build_branch_chain(count):
    with DAG("producer", schedule="@daily", start_date=START) as producer:
        previous = EmptyOperator(task_id="start")
        for index in range(count):
            branch = BranchPythonOperator(task_id=f"branch_{index}", python_callable=min)
            arms = [EmptyOperator(task_id=f"arm_{index}_{arm}") for arm in range(3)]
            previous = previous >> branch >> arms >> EmptyOperator(task_id=f"join_{index}", trigger_rule="none_failed")
    with DAG("consumer", schedule="@daily", start_date=START) as consumer:
        for index in range(count):
            target_id = f"join_{index}" if index % 2 else f"arm_{index}_2"
            ExternalTaskSensor(task_id=f"wait_{index}", external_dag_id="producer", external_task_id=target_id)
    return producer, consumer


def build_dense_schedules(count):
    schedule = CronTriggerTimetable("*/2 6-21 * * *", timezone="Europe/Berlin")
    own_schedule = CronTriggerTimetable("*/2 7-21 * * *", timezone="Europe/Berlin")
    return build_consumers(
        count, schedule, lambda _: own_schedule, lambda index: {"execution_delta": timedelta(minutes=index % 10 * 2)}
    )


def build_distinct_schedules(count):
    def get_options(index):
        return {"execution_delta": timedelta(minutes=index % 1440)}

    return build_consumers(count, "@daily", lambda index: f"{index % 60} {index // 60 % 24} * * *", get_options)


def build_mismatches(count):
    return build_consumers(count, "0 3 * * 1-5", lambda index: f"30 {4 + index % 20} * * *", lambda _: {})


def build_covering(count):
    schedule = CronDataIntervalTimetable("@monthly", "UTC")
    return build_consumers(
        count, "*/5 * * * *", lambda _: schedule, lambda _: {"execution_date_fn": runs_covering("0-55/5 * * * *")}
    )


def build_functions(count):
    def get_options(_):
        return {"execution_date_fn": lambda date: date.replace(hour=3)}

    return build_consumers(count, "0 3 * * *", lambda index: f"0 {4 + index % 20} * * *", get_options)


def build_ring(count, closing_delta=timedelta(days=1)):
    for index in range(count):
        delta = closing_delta if index == 0 else None
        yield build_dag(f"ring_{index}", external_dag_id=f"ring_{(index - 1) % count}", execution_delta=delta)


INPUTS = {
    "missing DAGs": build_missing_dags,
    "missing tasks": build_missing_tasks,
    "sensors on a chain of branches": build_branch_chain,
    "runs every 2 minutes, with DST": build_dense_schedules,
    "a schedule for each DAG": build_distinct_schedules,
    "every sensor mismatched": build_mismatches,
    "runs_covering over a month": build_covering,
    "execution_date_fn": build_functions,
    "a valid ring of DAGs": build_ring,
    "a deadlocked ring of DAGs": lambda count: build_ring(count, None),
}


def measure_input(build_dags, count):
    """Return the seconds for Airflow and for the rules, and the numbers of findings and unchecked sensors."""
    start_time = time.process_time()
    dags = list(build_dags(count))
    built_time = time.process_time()
    collection = DagCollection((summarize_dag(dag, read_graph(dag)) for dag in dags), complete=True)
    findings = [finding for finding in run_collection_rules(collection) if finding.level is not Level.OFF]
    unchecked_count = len(find_unchecked_sensors(collection))
    if crashes := [finding.message for finding in findings if finding.rule == RULE_CRASH]:
        raise RuntimeError(crashes[0])
    return built_time - start_time, time.process_time() - built_time, len(findings), unchecked_count


def main():
    measure_input(build_mismatches, 1)  # Exclude the lazy imports.
    table = Table("Input", "Sensors", "Airflow builds (s)", "Rules (s)", "Findings", "Unchecked")
    for name, build_dags in INPUTS.items():
        for count in SIZES:
            build_seconds, rule_seconds, *counts = measure_input(build_dags, count)
            table.add_row(name, f"{count:,}", f"{build_seconds:.2f}", f"{rule_seconds:.2f}", *map(str, counts))
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
