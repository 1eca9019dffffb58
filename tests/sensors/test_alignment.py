"""Compare the windowed search of the schedule rules with an enumeration of a whole year."""

import functools
from datetime import timedelta
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from policies import runs_covering
from policies.airflow_compat import timetables
from policies.sensors.matching import find_unchecked_sensors
from tests.support.sensors import (
    DAY,
    build_collection,
    build_consumer,
    build_interval_cron,
    build_producer,
    build_trigger_cron,
    collect_findings,
    list_scheduled_runs,
    parse_date,
    parse_offers,
)

SCHEDULES = [
    (build_interval_cron, "0 6 * * *", "UTC"),
    (build_trigger_cron, "0 6 * * *", "Europe/Berlin"),
    (build_interval_cron, "0 0 * * *", "America/New_York"),
    (build_trigger_cron, "0 6 * * 1-5", "UTC"),
    (build_interval_cron, "0 6 * * 1", "Europe/Berlin"),
    (build_trigger_cron, "0 5 * * 0", "Australia/Sydney"),
    (build_trigger_cron, "0 * * * *", "Australia/Lord_Howe"),
    (build_interval_cron, "0 6 1 * *", "UTC"),
    (build_trigger_cron, "0 6 L * *", "America/New_York"),
]


def build_timetable(kind, cron, zone):
    return kind(cron, zone)


@functools.cache
def list_timestamps(schedule):
    runs = list_scheduled_runs(build_timetable(*schedule), parse_date("2023-11-01"), parse_date("2025-04-01"))
    return {run.logical_date.timestamp() for run in runs}


def list_outcomes(own_schedule, target_schedule, offset):
    """Return, for each run of a year, whether it finds a run."""
    begin, end, seconds = (
        parse_date("2024-01-01").timestamp(),
        parse_date("2025-01-15").timestamp(),
        offset.total_seconds(),
    )
    return [
        date - seconds in list_timestamps(target_schedule)
        for date in list_timestamps(own_schedule)
        if begin <= date < end
    ]


@seed(20241027)
@settings(max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(SCHEDULES), st.sampled_from(SCHEDULES), st.sampled_from([0, 0, 1, -1, 2, 6]), st.integers(0, 3))
def test_rules_agree_with_enumeration(own_schedule, target_schedule, hours, days):
    offset = timedelta(days=days, hours=hours)
    target, long_timeout = (
        build_producer(build_timetable(*target_schedule), start_date=parse_date("2023-11-01")),
        {"timeout": timedelta(days=99)},
    )
    found = collect_findings(
        target, build_consumer(build_timetable(*own_schedule), execution_delta=offset, **long_timeout)
    )
    outcomes = list_outcomes(own_schedule, target_schedule, offset)
    if all(outcomes):
        assert found == {}
    elif any(outcomes):
        assert found.keys() == {"sensor-misses-some-runs"}
    else:
        # A schedule that follows the months may still match in a later year.
        monthly = own_schedule[1].split()[2] != "*" or target_schedule[1].split()[2] != "*"
        assert found.keys() == {"sensor-never-matches"} or (monthly and found.keys() == {"sensor-misses-some-runs"})
    for (finding,) in found.values():
        assert parse_offers(finding)
        for offer in parse_offers(finding):
            assert (
                collect_findings(target, build_consumer(build_timetable(*own_schedule), **offer, **long_timeout)) == {}
            )
            assert "execution_date_fn" in offer or all(
                list_outcomes(own_schedule, target_schedule, offer["execution_delta"])
            )


@pytest.fixture
def compute_next_run(monkeypatch):
    monkeypatch.setattr(timetables, "compute_next_run", spy := Mock(wraps=timetables.compute_next_run))
    return spy


def test_consumers_with_different_start_dates_share_one_search(compute_next_run):
    def count_steps(day_counts):
        compute_next_run.reset_mock()
        for day_count in day_counts:
            dag_options = {"start_date": parse_date("2025-01-01") + day_count * DAY}
            consumer = build_consumer("*/3 7 * * *", dag_options, execution_delta=timedelta(minutes=3))
            assert collect_findings(build_producer("*/3 6-8 * * *"), consumer) == {}
        return compute_next_run.call_count

    assert count_steps([0]) > 20
    assert count_steps(range(1, 20)) == 0


@pytest.mark.parametrize(("declared", "unchecked_count"), [("*/1 * * * *", 0), ("* * * 1-11 *", 1)])
def test_runs_covering_a_month_of_minutes_has_a_bounded_cost(compute_next_run, declared, unchecked_count):
    consumer = build_consumer(build_interval_cron("0 0 1 * *"), execution_date_fn=runs_covering(declared))
    assert len(find_unchecked_sensors(build_collection(build_producer("* * * * *"), consumer))) == unchecked_count
    assert compute_next_run.call_count < 6000
