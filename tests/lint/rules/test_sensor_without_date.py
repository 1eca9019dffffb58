from datetime import timedelta

import pytest
from airflow.sdk import CronPartitionTimetable, PartitionedAssetTimetable

from policies import latest_run_of, runs_covering
from tests.support.dag_imports import Asset
from tests.support.sensors import (
    build_consumer,
    build_dags,
    collect_findings,
)

RULE = "sensor-without-date"
ASSETS = [Asset("orders")]
PARTITIONS = CronPartitionTimetable("0 3 * * *", timezone="UTC")


@pytest.mark.parametrize(
    "options", [{}, {"execution_delta": timedelta(hours=1)}, {"execution_date_fn": runs_covering("@daily")}]
)
@pytest.mark.parametrize("schedule", [ASSETS, PartitionedAssetTimetable(assets=ASSETS[0]), PARTITIONS])
def test_found(schedule, options):
    assert list(collect_findings(build_consumer(schedule, **options))) == [RULE]


@pytest.mark.parametrize("function", [latest_run_of("@daily"), lambda logical_date: logical_date.start_of("day")])
def test_function_needs_no_logical_date(function):
    assert collect_findings(build_consumer(ASSETS, execution_date_fn=function)) == {}


@pytest.mark.parametrize("schedule", ["@daily", None])
def test_other_schedules_are_silent(schedule):
    assert collect_findings(build_consumer(schedule)) == {}


@pytest.mark.parametrize(
    ("code", "is_reported"),
    [
        ("ExternalTaskSensor.partial(task_id='t').expand(external_dag_id=['a'])", True),
        ("ExternalTaskSensor.partial(task_id='t', external_dag_id='a').expand(execution_date_fn=[min])", False),
        ("Own(task_id='t', external_dag_id='a')", False),
        ("ExternalTaskMarker(task_id='t', external_dag_id='a', external_task_id='b')", False),
    ],
)
def test_mapped_sensors_and_subclasses(code, is_reported):
    dags = build_dags(f"""
        class Own(ExternalTaskSensor):
            def _get_dttm_filter(self, context):
                return [START]

        with DAG("consumer", schedule=[Asset("orders")], start_date=START) as dag:
            {code}
    """)
    assert (RULE in collect_findings(*dags)) is is_reported
