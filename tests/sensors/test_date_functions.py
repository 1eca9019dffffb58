"""Call `latest_run_of` and `runs_covering` through a real ExternalTaskSensor."""

import copy
import json
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pendulum
import pytest
from airflow import settings
from airflow.sdk import CronPartitionTimetable
from airflow.serialization.serialized_objects import DagSerialization
from airflow.timetables.base import DagRunInfo, Timetable
from airflow.timetables.events import EventsTimetable
from airflow.timetables.interval import DeltaDataIntervalTimetable
from dateutil.relativedelta import relativedelta
from hypothesis import HealthCheck, assume, given, seed
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from policies import latest_run_of, runs_covering
from policies.airflow_compat import timetables
from tests.support.dag_imports import START
from tests.support.sensors import (
    DAY,
    build_dags,
    build_interval_cron,
    build_producer,
    build_sensor,
    build_trigger_cron,
    get_requested_dates,
    get_requested_dates_in,
    list_scheduled_runs,
    parse_date,
)


def call_in_sensor(function, *arguments, **options):
    return get_requested_dates(build_sensor(execution_date_fn=function), *arguments, **options)


def get_dates_when_due(function, due_time):
    """Return the dates that a daily data-interval DAG gets in the run that is due at `due_time`."""
    due = parse_date(due_time)
    return call_in_sensor(function, due - DAY, (due - DAY, due), due)


@pytest.mark.parametrize(
    ("schedule", "due", "expected"),
    [
        (build_interval_cron("0 */2 * * *"), "2026-03-08T11:00", "2026-03-08T08:00"),
        (build_interval_cron("0 */2 * * *"), "2026-03-08T10:00", "2026-03-08T08:00"),
        (build_trigger_cron("0 */2 * * *"), "2026-03-08T11:00", "2026-03-08T10:00"),
        (build_trigger_cron("0 */2 * * *"), "2026-03-08T10:00", "2026-03-08T10:00"),
        (build_trigger_cron("0 6 * * *", interval=DAY), "2026-03-08T11:00", "2026-03-07T06:00"),
        (build_trigger_cron("0 6 * * *", "America/New_York"), "2026-03-07T10:30", "2026-03-06T11:00"),
        (build_trigger_cron("0 6 * * *", "America/New_York"), "2026-03-08T10:30", "2026-03-08T10:00"),
        (build_interval_cron("0 0 L * *"), "2024-03-01T00:00", "2024-01-31T00:00"),
        (build_trigger_cron("0 0 29 2 *"), "2027-12-31T00:00", "2024-02-29T00:00"),
        (EventsTimetable([parse_date("2019-05-05"), parse_date("2030-01-01")]), "2026-03-08T11:00", "2019-05-05"),
    ],
)
def test_latest_run(schedule, due, expected):
    assert get_dates_when_due(latest_run_of(schedule), due) == [parse_date(expected)]


def test_trigger_consumer_is_due_at_its_logical_date():
    now = parse_date("2026-03-08T11:00")
    assert call_in_sensor(latest_run_of(build_trigger_cron("0 */2 * * *")), now, (now, now), now) == [
        parse_date("2026-03-08T10:00")
    ]


@pytest.mark.parametrize("intervals", ["True", "False"])
@pytest.mark.parametrize("schedule", ["0 */2 * * *", "@daily", "@quarterly", "@once", timedelta(hours=7)])
def test_schedule_means_what_it_means_on_a_dag(monkeypatch, schedule, intervals):
    monkeypatch.setenv("AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS", intervals)
    start = pendulum.datetime(2025, 12, 30, 5, tz="Asia/Kolkata")
    due = "2026-04-02T11:00" if schedule == "@quarterly" else "2026-01-05T11:00"
    runs = list_scheduled_runs(build_producer(schedule, start_date=start).timetable, start, parse_date(due))
    assert get_dates_when_due(latest_run_of(schedule, start_date=start, catchup=True), due) == [runs[-1].logical_date]


def test_zone_is_the_argument_or_else_the_configured_default(monkeypatch):
    monkeypatch.setattr(settings, "TIMEZONE", pendulum.timezone("Asia/Tokyo"))
    assert get_dates_when_due(latest_run_of("@daily"), "2026-01-05T11:00")[0].hour == 15
    assert get_dates_when_due(latest_run_of("@daily", timezone="Europe/Berlin"), "2026-01-05T11:00")[0].hour == 23


def test_manual_run_is_due_at_its_logical_date_not_at_its_inferred_interval():
    date, inferred = parse_date("2026-03-08T15:30"), (parse_date("2026-03-07T11:00"), parse_date("2026-03-08T11:00"))
    function = latest_run_of(build_trigger_cron("0 */2 * * *"))
    for triggered in (date, date + 7 * DAY):
        assert call_in_sensor(function, date, inferred, triggered, "manual") == [parse_date("2026-03-08T14:00")]


@pytest.mark.parametrize("run_type", ["manual", "asset_triggered"])
def test_run_without_logical_date(run_type):
    due_time = parse_date("2026-03-08T15:30:12.5")
    assert call_in_sensor(latest_run_of(build_trigger_cron("0 */2 * * *")), None, None, due_time, run_type) == [
        parse_date("2026-03-08T14:00")
    ]
    with pytest.raises(ValueError, match="this run has no data interval"):
        call_in_sensor(runs_covering("@hourly"), None, None, due_time, run_type)


class Workdays(Timetable):
    """Run Monday to Friday, each due six hours after its day."""

    days = 1

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        start = last_automated_data_interval.end if last_automated_data_interval else restriction.earliest
        start = start.subtract(microseconds=1).start_of("day").add(days=1)
        while self.days == 1 and start.isoweekday() > 5:
            start = start.add(days=1)
        end = start.add(days=self.days)
        return DagRunInfo.interval(start, end)._replace(run_after=end.add(hours=6))


class EveryThirdDay(Workdays):
    days = 3


def test_custom_timetable_as_producer_and_as_consumer():
    assert get_dates_when_due(latest_run_of(Workdays()), "2026-03-10T05:00") == [parse_date("2026-03-06")]
    assert get_dates_when_due(latest_run_of(Workdays()), "2026-03-10T06:00") == [parse_date("2026-03-09")]
    (run,) = list_scheduled_runs(Workdays(), parse_date("2026-03-09"), parse_date("2026-03-10T06:00"))
    consumer = build_sensor(execution_date_fn=latest_run_of(build_trigger_cron("@hourly")))
    assert get_requested_dates_in(consumer, run) == [parse_date("2026-03-10T06:00")]


def test_custom_timetable_that_counts_from_its_start():
    with pytest.raises(ValueError, match="pass `start_date`"):
        get_dates_when_due(latest_run_of(EveryThirdDay()), "2024-03-10")
    for day in (10, 11, 12):
        runs = list_scheduled_runs(EveryThirdDay(), START, parse_date(f"2024-03-{day}"))
        assert get_dates_when_due(latest_run_of(EveryThirdDay(), start_date=START), f"2024-03-{day}") == [
            runs[-1].logical_date
        ]


@pytest.mark.parametrize(
    "schedule", [build_interval_cron("*/5 * * * *"), timedelta(minutes=5), relativedelta(hours=1), Workdays()]
)
def test_cost_does_not_grow_with_age(monkeypatch, schedule):
    steps, real = [], timetables.compute_next_run
    monkeypatch.setattr(timetables, "compute_next_run", lambda *arguments: steps.append(1) or real(*arguments))
    get_dates_when_due(latest_run_of(schedule, start_date=parse_date("1990-01-01"), catchup=True), "2026-03-08T11:00")
    assert 0 < len(steps) < 60


@pytest.mark.parametrize("schedule", [build_interval_cron("@hourly"), build_trigger_cron("@hourly")])
def test_daily_covers_24_hourly_runs(schedule):
    assert get_dates_when_due(runs_covering(schedule), "2026-03-08") == [
        parse_date("2026-03-07").add(hours=hour) for hour in range(24)
    ]


@pytest.mark.parametrize(("day", "hours"), [("2026-03-29", 23), ("2026-10-25", 25)])
def test_local_day_at_a_dst_transition(day, hours):
    start = pendulum.parse(day, tz="Europe/Berlin")
    (run,) = list_scheduled_runs(build_interval_cron("@daily", "Europe/Berlin"), start, start.add(days=1))
    assert (
        len(
            get_requested_dates_in(
                build_sensor(execution_date_fn=runs_covering(build_interval_cron("@hourly", "Europe/Berlin"))), run
            )
        )
        == hours
    )


def test_raises_if_no_run_exists():
    now = parse_date("2026-03-08")
    with pytest.raises(ValueError, match="this run has no data interval"):
        call_in_sensor(runs_covering("@hourly"), now, (now, now), now)
    with pytest.raises(ValueError, match="has no run from 2026-03-07"):
        get_dates_when_due(runs_covering("0 0 * * 1-5"), "2026-03-08")
    with pytest.raises(ValueError, match="has no run that was due by 2026-03-08"):
        get_dates_when_due(latest_run_of("@daily", start_date=parse_date("2026-03-09")), "2026-03-08")


@pytest.mark.parametrize(
    ("schedule", "options", "message"),
    [
        ("0 25 * * *", {}, "0 25 .* is not a valid schedule"),
        ("@daily", {"timezone": "Europe/Berln"}, "Europe/Berln"),
        ("@daily", {"start_date": "2024-01-01"}, "must be a datetime"),
        (DAY, {}, "pass `start_date`"),
        (-DAY, {"start_date": START}, "must be positive"),
        (DeltaDataIntervalTimetable(DAY), {}, "pass `start_date`"),
        (build_trigger_cron("@daily"), {"timezone": "UTC"}, "only to a cron string"),
        ("@continuous", {}, "cannot be computed"),
        (DAY, {"start_date": START}, "pass `catchup=True`"),
        (DAY, {"start_date": START, "catchup": False}, "depend on when the target DAG is unpaused"),
        (DAY, {"start_date": START, "catchup": "no"}, "must be True or False"),
        (relativedelta(months=1), {"start_date": START}, "pass `catchup=True`"),
        (DeltaDataIntervalTimetable(DAY), {"start_date": START + DAY / 4}, "pass `catchup=True`"),
        (CronPartitionTimetable("@daily", timezone="UTC"), {}, "cannot be computed"),
        (None, {}, "takes a cron string"),
    ],
)
def test_rejects_invalid_arguments_at_import(schedule, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        latest_run_of(schedule, **options)


def test_delta_schedule_needs_no_catchup_argument_if_its_runs_are_predictable(monkeypatch):
    aligned = latest_run_of(DeltaDataIntervalTimetable(DAY), start_date=START)
    assert get_dates_when_due(aligned, "2026-03-08T11:00") == [parse_date("2026-03-07")]
    monkeypatch.setenv("AIRFLOW__SCHEDULER__CATCHUP_BY_DEFAULT", "True")
    assert get_dates_when_due(latest_run_of(DAY, start_date=START), "2026-03-08T11:00") == [parse_date("2026-03-08")]


def test_dag_serializes_alike_on_each_parse():
    source = """
        hourly = CronDataIntervalTimetable("@hourly", "UTC")
        default_args = {"execution_date_fn": latest_run_of(hourly)}
        with DAG("d", schedule="@daily", start_date=START, default_args=default_args) as dag:
            ExternalTaskSensor(task_id="plain", external_dag_id="p", execution_date_fn=runs_covering(hourly))
            mapped = ExternalTaskSensor.partial(task_id="mapped", execution_date_fn=latest_run_of(hourly))
            mapped.expand(external_dag_id=["p"])
            mapped = ExternalTaskSensor.partial(task_id="over_functions", external_dag_id="p")
            mapped.expand(execution_date_fn=[latest_run_of(hourly)])
    """
    dags = [build_dags(source)[0] for _ in range(2)]
    dags[1].fileloc = dags[0].fileloc
    first, second = (json.dumps(DagSerialization.to_dict(dag), sort_keys=True, default=str) for dag in dags)
    assert first == second
    assert " at 0x" not in first
    copied = copy.deepcopy(dags[0]).task_dict["plain"].execution_date_fn
    assert len(get_dates_when_due(copied, "2026-03-08")) == 24


def test_importing_the_package_does_not_import_the_date_functions():
    code = "import sys; from policies import *; assert not {'airflow', 'policies.sensors'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


ZONES = ["UTC", "America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Santiago"]
#: Each zone's DST transitions, a leap day and the end of a year.
EDGE_DATES = ["03-10", "11-03", "03-31", "10-27", "04-07", "10-06", "09-08", "02-29", "12-31"]
DENSE = ["15 * * * *", "0 */2 * * *", "30 1 * * *", "30 2 * * *", "@daily", "45 1,3,23 * * *", "0 9 * * 1-5"]
SPARSE = ["30 2 * * 0", "0 0 L * *", "0 3 31 * *", "@monthly", relativedelta(months=1), timedelta(days=11)]


@st.composite
def draw_schedule(draw, choices):
    """Draw a timetable, and how much earlier than the day under test it starts."""
    schedule = draw(st.sampled_from(choices))
    age = timedelta(days=130 if schedule in SPARSE else 4, minutes=draw(st.integers(0, 2000)))
    if not isinstance(schedule, str):
        return draw(st.sampled_from([DeltaDataIntervalTimetable(schedule), build_producer(schedule).timetable])), age
    zone = draw(st.sampled_from(ZONES))
    return draw(
        st.sampled_from(
            [
                build_interval_cron(schedule, zone),
                build_trigger_cron(schedule, zone),
                build_trigger_cron(schedule, zone, interval=DAY),
            ]
        )
    ), age


@seed(20240310)
@hypothesis_settings(max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    draw_schedule([*DENSE, *SPARSE, timedelta(minutes=317)]),
    draw_schedule([*DENSE[1:], timedelta(hours=13)]),
    st.sampled_from(EDGE_DATES),
    st.booleans(),
)
def test_date_functions_agree_with_enumeration(target_schedule, own_schedule, day, passes_start):
    (timetable, age), day = target_schedule, datetime.fromisoformat(f"2024-{day}T00:00+00:00")
    start = day - age - 4 * DAY
    options = {"start_date": start, "catchup": True} if passes_start or "Delta" in type(timetable).__name__ else {}
    existing = list_scheduled_runs(timetable, start, day + (70 if age > 100 * DAY else 6) * DAY)
    runs = list_scheduled_runs(own_schedule[0], day - DAY, day + 1.5 * DAY)
    assume(runs)
    latest = build_sensor(execution_date_fn=latest_run_of(timetable, **options))
    covering = build_sensor(execution_date_fn=runs_covering(timetable, **options))
    for run in runs[:: 1 + len(runs) // 8]:
        assert get_requested_dates_in(latest, run) == [
            [each for each in existing if each.run_after <= run.run_after][-1].logical_date
        ]
        begin, end = run.data_interval
        if inside := [each.logical_date for each in existing if begin <= each.logical_date < end]:
            assert get_requested_dates_in(covering, run) == inside
        else:
            with pytest.raises(ValueError, match=r"no data interval|has no run"):
                get_requested_dates_in(covering, run)
