import pytest
from airflow.sdk import AssetOrTimeSchedule, CronPartitionTimetable, CronTriggerTimetable

from policies.sensors.schedules import will_create_run
from tests.support.dag_imports import Asset
from tests.support.sensors import DAY, build_producer, parse_date, store_dag

COMBINED = AssetOrTimeSchedule(timetable=CronTriggerTimetable("0 3 * * *", timezone="UTC"), assets=Asset("a"))


@pytest.mark.parametrize(
    ("schedule", "options", "logical_date", "expected"),
    [
        ("0 3 * * *", {}, "2024-03-08T03:00", True),
        ("0 3 * * *", {}, "2024-03-08T04:00+01:00", True),
        ("0 3 * * *", {}, "2024-03-08T04:00", False),
        ("0 3 * * *", {}, "2023-12-31T03:00", False),
        ("0 3 * * *", {"end_date": parse_date("2024-03-08")}, "2024-03-08T03:00", False),
        ("0 3 * * *", {"catchup": False}, "2024-03-08T03:00", None),
        ("0 3 * * *", {"catchup": False}, "2099-03-08T03:00", True),
        (COMBINED, {}, "2024-03-08T03:00", True),
        (DAY, {}, "2024-03-08T00:00", True),
        (DAY, {"catchup": False}, "2024-03-08T01:00", None),
        ("@once", {}, "2024-01-02", False),
        (None, {"catchup": False}, "2024-03-08", None),
        ([Asset("a")], {}, "2024-03-08", False),
        (CronPartitionTimetable("0 3 * * *", timezone="UTC"), {}, "2024-03-08T03:00", False),
    ],
)
def test_will_create_run(schedule, options, logical_date, expected):
    assert will_create_run(store_dag(build_producer(schedule, **options)), parse_date(logical_date)) is expected


@pytest.mark.parametrize(("last_date", "expected"), [("2024-03-07", True), ("2024-03-09", False)])
def test_scheduler_creates_no_run_before_its_latest(last_date, expected):
    dag = store_dag(build_producer("@daily"))
    assert will_create_run(dag, parse_date("2024-03-08"), parse_date(last_date)) is expected
