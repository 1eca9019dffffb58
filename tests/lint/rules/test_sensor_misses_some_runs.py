from datetime import timedelta

import pytest
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor

from policies import latest_run_of, runs_covering
from tests.support.sensors import (
    DAY,
    HOUR,
    assert_fixes_work,
    build_consumer,
    build_interval_cron,
    build_producer,
    build_trigger_cron,
    collect_findings,
    get_only_finding,
    parse_date,
    parse_offers,
)

RULE = "sensor-misses-some-runs"
BERLIN, NEW_YORK = "Europe/Berlin", "America/New_York"


@pytest.mark.parametrize(
    ("target_schedule", "own_schedule", "options", "expected_text"),
    [
        ("0 6 * * 1-5", "0 6 * * *", {}, "nearest runs are Fri 2024-01-05 06:00 UTC and Mon 2024-01-08 06:00 UTC"),
        (
            build_trigger_cron("0 6 * * *", BERLIN),
            build_trigger_cron("0 6 * * *", BERLIN),
            {"execution_delta": 3 * DAY},
            "Sun 2024-03-31 04:00",
        ),
        (build_trigger_cron("0 6 * * *", BERLIN), build_trigger_cron("0 5 * * *"), {}, "Sun 2024-03-31 05:00"),
        (build_trigger_cron("0 6 * * *", BERLIN), build_trigger_cron("0 4 * * *"), {}, "Mon 2024-01-01 04:00"),
        (build_trigger_cron("0 6 * * *", BERLIN), build_trigger_cron("0 0 * * *", NEW_YORK), {}, "Mon 2024-03-11"),
        (
            build_trigger_cron("0 0 1 * *"),
            build_trigger_cron("0 0 1 * *"),
            {"execution_delta": 31 * DAY},
            "Fri 2024-03-01",
        ),
        (build_trigger_cron("0 0 1 * *"), build_trigger_cron("0 0 * * *"), {}, "Tue 2024-01-02"),
        (
            build_interval_cron("0 5 * * *"),
            build_trigger_cron("0 6 * * *"),
            {"execution_delta": HOUR, "timeout": 3600},
            "end of its data interval",
        ),
        (
            build_trigger_cron("0 6 * * *"),
            build_trigger_cron("0 5 * * *"),
            {"execution_delta": -HOUR, "timeout": HOUR},
            "times out after 1 hour",
        ),
        (build_interval_cron("0 0 1 * *"), build_trigger_cron("0 0 1 * *"), {}, "due only at Thu 2024-02-01"),
        ("0 6 * * 1-5", "0 9 * * *", {"execution_date_fn": latest_run_of("0 6 * * *")}, "is not that of `producer`"),
        (
            build_trigger_cron("0 6 * * *"),
            "0 9 * * *",
            {"execution_date_fn": latest_run_of(build_interval_cron("0 6 * * *"))},
            "should wait for",
        ),
        (
            "0 */3 * * *",
            build_interval_cron("@daily"),
            {"execution_date_fn": runs_covering("0 */6 * * *")},
            "should wait for",
        ),
        (
            "0 6 * * 1-5",
            build_interval_cron("@daily"),
            {"execution_date_fn": runs_covering("0 6 * * 1-5")},
            "gets no date",
        ),
    ],
)
def test_found_and_fixed(target_schedule, own_schedule, options, expected_text):
    finding = get_only_finding(RULE, build_producer(target_schedule), build_consumer(own_schedule, **options))
    assert expected_text in finding.message
    assert_fixes_work(finding, own_schedule, build_producer(target_schedule), **options)


def test_delta_for_data_intervals_under_a_trigger_timetable():
    options = {"execution_delta": -21 * HOUR, "timeout": 6 * HOUR}
    assert (
        collect_findings(
            build_producer(build_interval_cron("0 */2 * * *")),
            build_consumer(build_interval_cron("0 11 * * *"), **options),
        )
        == {}
    )
    finding = get_only_finding(
        RULE,
        build_producer(build_trigger_cron("0 */2 * * *")),
        build_consumer(build_trigger_cron("0 11 * * *"), **options),
    )
    assert "`execution_delta=timedelta(hours=1)`" in finding.fix


def test_target_that_ends_first():
    finding = get_only_finding(
        RULE, build_producer("@daily", end_date=parse_date("2025-06-01")), build_consumer("@daily")
    )
    assert "Mon 2025-06-02" in finding.message
    assert "`end_date`" in finding.fix
    ends = {"end_date": parse_date("2025-06-01")}
    assert collect_findings(build_producer("@daily", **ends), build_consumer("@daily", ends)) == {}
    assert collect_findings(build_producer("@daily", end_date=parse_date("9999-01-01")), build_consumer("@daily")) == {}


@pytest.mark.parametrize(
    ("target_schedule", "own_schedule", "options"),
    [
        ("0 6 * * *", "0 6 * * 1-5", {}),
        (build_trigger_cron("30 2 * * *", NEW_YORK), build_trigger_cron("30 2 * * 6", NEW_YORK), {}),
        (
            build_trigger_cron("0 6 * * *", BERLIN),
            build_trigger_cron("0 9 * * *", BERLIN),
            {"execution_delta": 3 * HOUR},
        ),
        (
            build_trigger_cron("0 6 * * *"),
            build_trigger_cron("0 5 * * *"),
            {"execution_delta": -HOUR, "timeout": 2 * HOUR},
        ),
        (build_interval_cron("* * * * *", BERLIN), build_interval_cron("* * * * *", BERLIN), {}),
    ],
)
def test_silent(target_schedule, own_schedule, options):
    assert collect_findings(build_producer(target_schedule), build_consumer(own_schedule, **options)) == {}


def test_ignores_runs_before_the_targets_start_date():
    target = build_producer("0 5 * * *", start_date=parse_date("2025-05-05"))
    assert collect_findings(target, build_consumer("0 6 * * *", execution_delta=HOUR)) == {}


@pytest.mark.parametrize("start", ["2019-07-01", "2026-03-30", "2026-10-26", "2031-01-01"])
def test_dst_transition_is_found_whenever_the_dags_start(start):
    dag, daily = {"start_date": parse_date(start)}, build_trigger_cron("0 6 * * *", BERLIN)
    get_only_finding(RULE, build_producer(daily, **dag), build_consumer(daily, dag, execution_delta=2 * DAY))


@pytest.mark.parametrize(
    ("options", "expected_timeout"),
    [
        ({}, "1 hour"),
        ({"retries": 1}, "2 hours 5 minutes"),
        ({"retries": 3}, None),
        ({"mode": "reschedule"}, None),
        ({"deferrable": True}, None),
    ],
)
def test_execution_timeout_limits_a_sensor_in_poke_mode(options, expected_timeout):
    consumer = build_consumer("0 5 * * *", execution_delta=-3 * HOUR, execution_timeout=HOUR, **options)
    findings = collect_findings(build_producer("0 8 * * *"), consumer).get(RULE, [])
    timeouts = [finding.message.partition("times out after ")[2].rstrip(".") for finding in findings]
    assert timeouts == ([expected_timeout] if expected_timeout else [])


def test_silent_about_the_timeout_downstream_of_a_time_sensor():
    consumer = build_consumer("0 5 * * *", execution_delta=-3 * HOUR, timeout=HOUR)
    get_only_finding(RULE, build_producer("0 8 * * *"), consumer)
    TimeDeltaSensor(task_id="delay", delta=3 * HOUR, dag=consumer) >> consumer.task_dict["wait"]
    assert collect_findings(build_producer("0 8 * * *"), consumer) == {}


def test_end_date_applies_to_the_trigger_time():
    target = build_producer(build_trigger_cron("0 6 * * *", interval=DAY), end_date=parse_date("2024-06-01T06:00"))
    assert collect_findings(target, build_consumer("0 6 * * *", {"end_date": parse_date("2024-05-31T06:00")})) == {}
    consumer = build_consumer("0 6 * * *", {"end_date": parse_date("2024-06-01T06:00")})
    assert "Sat 2024-06-01 06:00" in get_only_finding(RULE, target, consumer).message


@pytest.mark.parametrize(
    "options", [{}, {"execution_date_fn": latest_run_of(DAY, start_date=parse_date("2024-01-01"), catchup=True)}]
)
def test_target_with_a_delta_schedule_and_no_catchup(options):
    consumer = build_consumer("@daily", **options)
    assert "a cron schedule" in get_only_finding(RULE, build_producer(DAY, catchup=False), consumer).fix
    assert collect_findings(build_producer(DAY), consumer) == collect_findings(build_producer("@daily"), consumer) == {}


def test_function_that_misses_weekends():
    def get_previous_workday(date):
        return date.subtract(days={0: 3, 6: 2}.get(date.weekday(), 1))

    target, options = build_producer("0 6 * * 1-5"), {"execution_date_fn": lambda date: date.subtract(days=1)}
    finding = get_only_finding(RULE, target, build_consumer("0 6 * * *", **options))
    assert "It also changes runs that match now" in finding.fix
    assert collect_findings(target, build_consumer("0 6 * * *", execution_date_fn=get_previous_workday)) == {}


def build_weekly_pair(timezone):
    dag_options = {"start_date": parse_date("2024-04-14").in_timezone(timezone)}
    options = {"execution_delta": timedelta(days=-6, minutes=5), "timeout": DAY}
    return build_producer("0 10 * * *", **dag_options), build_consumer("5 10 * * MON", dag_options, **options)


def test_names_the_setting_under_which_the_sensor_is_correct(monkeypatch):
    finding = get_only_finding(RULE, *build_weekly_pair("UTC"))
    assert "correct if `[scheduler] create_cron_data_intervals` is True" in finding.fix
    assert [list(offer) for offer in parse_offers(finding)] == [["execution_date_fn"]]
    monkeypatch.setenv("AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS", "True")
    assert collect_findings(*build_weekly_pair("UTC")) == {}


def test_fix_for_a_dst_transition_does_not_move_the_other_runs(monkeypatch):
    monkeypatch.setenv("AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS", "True")
    finding = get_only_finding(RULE, *build_weekly_pair(NEW_YORK))
    assert [list(offer) for offer in parse_offers(finding)] == [["execution_date_fn"]]
    assert "1 hour newer" in finding.fix
    assert "also changes" not in finding.fix
