import pytest
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator

from tests.support.dag_imports import START
from tests.support.sensors import build_interval_cron, build_producer, collect_findings, get_only_finding, parse_offers

RULE = "trigger-future-date"
TOMORROW = "{{ macros.ds_add(ds, 1) }}"


def build_controller(logical_date, schedule="0 17 * * *", **options):
    dag = build_producer(schedule)
    TriggerDagRunOperator(task_id="start", trigger_dag_id="other", logical_date=logical_date, dag=dag, **options)
    return dag


@pytest.mark.parametrize(
    ("template", "expected_date", "expected_delay"),
    [
        (TOMORROW, "Tue 2024-01-02 00:00", "7 hours"),
        ("{{ ds }}T23:30:00+01:00", "Mon 2024-01-01 22:30", "5 hours 30 minutes"),
        ("{{ (data_interval_end + macros.timedelta(days=2)) | ts }}", "Wed 2024-01-03 17:00", "2 days"),
        ("{{ dag_run.run_after.add(hours=1) }}", "Mon 2024-01-01 18:00", "1 hour"),
        ("{{ logical_date.add(days=3 if logical_date.weekday() == 4 else 0) }}", "Mon 2024-01-08 17:00", "3 days"),
    ],
)
def test_found_and_fixed(template, expected_date, expected_delay):
    finding = get_only_finding(RULE, build_controller(template))
    assert (
        f"{expected_date} UTC. The triggered run starts no task before then, {expected_delay} later" in finding.message
    )
    assert f"{expected_delay} older" in finding.fix
    (offer,) = parse_offers(finding)
    assert collect_findings(build_controller(**offer)) == {}


@pytest.mark.parametrize(
    ("logical_date", "options"),
    [
        ("{{ ds }}", {}),
        ("{{ logical_date.add(seconds=5) }}", {}),
        (TOMORROW, {"schedule": build_interval_cron("0 17 * * *")}),
        (TOMORROW, {"schedule": None}),
        (TOMORROW, {"run_after": START}),
        ("{{ macros.datetime.now() }}", {}),
        ("{{ params.date }}", {}),
        ("{{ params.date if params is defined else macros.ds_add(ds, 1) }}", {}),
        ("{{ '2026-01-01' }}", {}),
        ("{{ unclosed", {}),
        ("2026-01-01", {}),
        (None, {}),
    ],
)
def test_silent(logical_date, options):
    assert collect_findings(build_controller(logical_date, **options)) == {}
