from datetime import UTC, datetime, timedelta

import pendulum
import pytest
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import CronPartitionTimetable, PartitionedAssetTimetable
from airflow.timetables import trigger
from airflow.timetables.events import EventsTimetable
from airflow.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable

from policies import latest_run_of, runs_covering
from policies.model.findings import Level
from policies.sensors import alignment
from tests.support.dag_imports import START, Asset
from tests.support.sensors import (
    DAY,
    HOUR,
    assert_fixes_work,
    build_consumer,
    build_dags,
    build_interval_cron,
    build_producer,
    build_sensor,
    build_trigger_cron,
    collect_findings,
    get_only_finding,
    parse_date,
    parse_offers,
)

RULE = "sensor-never-matches"


def test_shows_the_first_miss_the_nearest_runs_and_both_fixes():
    finding = get_only_finding(RULE, build_producer("0 */2 * * *"), build_consumer("0 11 * * *"))
    assert finding.task_id == "wait"
    assert "run with logical date Mon 2024-01-01 11:00 UTC" in finding.message
    assert "nearest runs are Mon 2024-01-01 10:00 UTC and Mon 2024-01-01 12:00 UTC" in finding.message
    assert "`execution_delta=timedelta(hours=1)`" in finding.fix
    assert '`execution_date_fn=latest_run_of("0 */2 * * *", timezone="UTC")`' in finding.fix


@pytest.mark.parametrize(
    ("target_schedule", "own_schedule", "options"),
    [
        ("0 */2 * * *", "0 11 * * *", {}),
        (build_interval_cron("0 5 * * *"), build_interval_cron("0 3 * * *"), {"execution_delta": 2 * HOUR}),
        (build_trigger_cron("0 5 * * *"), build_interval_cron("0 3 * * *"), {"execution_delta": timedelta(seconds=1)}),
        (build_trigger_cron("0 5 * * *", interval=HOUR), build_trigger_cron("0 5 * * *"), {}),
        (build_trigger_cron("0 5 * * *", pendulum.FixedTimezone(19800)), build_trigger_cron("0 5 * * *"), {}),
        (build_trigger_cron("0 6 * * *", "America/New_York"), build_trigger_cron("0 6 * * *", "Europe/Berlin"), {}),
        (build_trigger_cron("0 0 * * 1"), build_trigger_cron("0 0 * * 2"), {}),
        (build_trigger_cron("0 0 1 * *"), build_trigger_cron("0 0 2 * *"), {}),
        (build_trigger_cron("0 0 */2 * *", "Europe/Berlin"), build_trigger_cron("0 9 * * *"), {}),
        (timedelta(hours=6), "0 11 * * *", {}),
        (DeltaDataIntervalTimetable(6 * HOUR), build_trigger_cron("0 11 * * *"), {}),
        ("0 5 * * *", "0 9 * * *", {"execution_date_fn": latest_run_of("0 6 * * *")}),
        ("0 5 * * *", "0 9 1 * *", {"execution_date_fn": latest_run_of("0 5 * * *", timezone="Asia/Tokyo")}),
        ("0 */6 * * *", build_interval_cron("@daily"), {"execution_date_fn": runs_covering("0 */3 * * *")}),
        ("0 */6 * * *", build_trigger_cron("@daily"), {"execution_date_fn": runs_covering("0 */6 * * *")}),
    ],
)
def test_found_and_fixed(target_schedule, own_schedule, options):
    finding = get_only_finding(RULE, build_producer(target_schedule), build_consumer(own_schedule, **options))
    assert_fixes_work(finding, own_schedule, build_producer(target_schedule), **options)


def test_several_cron_expressions():
    target = build_producer(trigger.MultipleCronTriggerTimetable("0 1 * * *", "30 2 * * *", timezone="UTC"))
    assert collect_findings(target, build_consumer(build_trigger_cron("30 2 * * *"))) == {}
    assert_fixes_work(
        get_only_finding(RULE, target, build_consumer(build_trigger_cron("30 1 * * *"))),
        build_trigger_cron("30 1 * * *"),
        target,
    )


def test_once_a_day_apart():
    later = {"start_date": START + 24 * HOUR}
    assert collect_findings(build_producer("@once"), build_consumer("@once")) == {}
    assert_fixes_work(
        get_only_finding(RULE, build_producer("@once"), build_consumer("@once", later)),
        "@once",
        build_producer("@once"),
        later,
    )


def test_events():
    target = build_producer(EventsTimetable([parse_date("2024-05-01T12:00"), parse_date("2024-06-01T12:00")]))
    assert collect_findings(target, build_consumer(EventsTimetable([parse_date("2024-06-01T12:00")]))) == {}
    assert (
        "`latest_run_of` of the timetable of `producer`" in get_only_finding(RULE, target, build_consumer("@daily")).fix
    )


def test_target_that_has_ended():
    target = build_producer("@daily", start_date=parse_date("2020-01-01"), end_date=parse_date("2021-01-01"))
    assert "`end_date`" in get_only_finding(RULE, target, build_consumer("@daily")).fix


@pytest.mark.parametrize(
    "schedule",
    [[Asset("a")], PartitionedAssetTimetable(assets=Asset("a")), CronPartitionTimetable("@daily", timezone="UTC")],
)
def test_target_without_logical_dates(schedule):
    assert collect_findings(build_producer(schedule), build_consumer(None)) == {}
    assert "no logical date" in get_only_finding(RULE, build_producer(schedule), build_consumer("@daily")).message


def test_latest_run_of_is_checked_in_a_dag_without_a_timetable():
    def build_asset_consumer(cron):
        return build_consumer([Asset("a")], execution_date_fn=latest_run_of(cron))

    assert collect_findings(build_producer("0 5 * * *"), build_asset_consumer("0 5 * * *")) == {}
    finding = get_only_finding(RULE, build_producer("0 5 * * *"), build_asset_consumer("0 6 * * *"))
    assert 'latest_run_of("0 5 * * *", timezone="UTC")' in finding.fix


class Custom(CronDataIntervalTimetable):
    def next_dagrun_info(self, **_):
        raise AssertionError("a custom timetable may query a database")


def raise_assertion(logical_date):
    raise AssertionError("a function of the author's may query a database")


@pytest.mark.parametrize(
    ("target_schedule", "own_schedule", "options"),
    [
        ("0 */2 * * *", "0 11 * * *", {"execution_delta": HOUR}),
        ("0 */2 * * *", "0 11 * * *", {"execution_date_fn": latest_run_of("0 */2 * * *")}),
        ("0 */2 * * *", "0 11 * * *", {"execution_date_fn": latest_run_of("0 0-22/2 * * *")}),
        ("0 */2 * * *", build_interval_cron("0 11 * * *"), {"execution_date_fn": runs_covering("0 */2 * * *")}),
        ("0 */2 * * *", "0 11 * * *", {"execution_date_fn": raise_assertion}),
        ("0 */2 * * *", "0 11 * * *", {"external_dag_id": "{{ params.dag }}"}),
        ("0 */2 * * *", "0 11 * * *", {"external_dag_id": "elsewhere"}),
        ("0 0 1 * *", "0 0 2 * *", {"execution_delta": pendulum.duration(months=1, days=1)}),
        (None, None, {}),
        ("0 0 31 2 *", "0 11 * * *", {}),
        ("0 11 * * *", "0 0 31 2 *", {}),
        (None, "0 11 * * *", {}),
        ("0 11 * * *", None, {}),
        (Custom("0 5 * * *", "UTC"), "0 11 * * *", {}),
        ("0 5 * * *", Custom("0 11 * * *", "UTC"), {}),
    ],
)
def test_silent(target_schedule, own_schedule, options):
    assert collect_findings(build_producer(target_schedule), build_consumer(own_schedule, **options)) == {}


def test_silent_when_a_dag_starts_beyond_the_horizon():
    assert (
        collect_findings(build_producer("0 5 * * *", start_date=parse_date("9999-12-31")), build_consumer("0 11 * * *"))
        == {}
    )


def test_silent_when_the_phase_is_unknown():
    consumer, timetable = build_consumer("0 11 * * *"), DeltaDataIntervalTimetable(6 * HOUR)
    assert collect_findings(build_producer(timetable, start_date=START + HOUR, catchup=False), consumer) == {}
    assert (
        collect_findings(build_producer(timetable, start_date=datetime.now(UTC).replace(microsecond=7)), consumer) == {}
    )
    # Counted from this start or from 1970, the runs are the same.
    get_only_finding(RULE, build_producer(timetable, catchup=False), consumer)


@pytest.mark.parametrize(("date", "silent"), [({"logical_date": "{{ logical_date }}"}, True), ({}, False)])
def test_silent_when_the_target_is_also_triggered_with_a_date(date, silent):
    consumer = build_consumer("0 11 * * *")
    TriggerDagRunOperator(task_id="start", trigger_dag_id="producer", dag=consumer, **date)
    assert (collect_findings(build_producer("0 5 * * *"), consumer) == {}) is silent


@pytest.mark.parametrize(
    ("code", "is_silent"),
    [
        ("Trigger(task_id='t', trigger_dag_id='{{ params.dag }}', logical_date='{{ ts }}')", True),
        ("Trigger(task_id='t', trigger_dag_id='prod{{ params.suffix }}', logical_date='{{ ts }}')", True),
        ("Trigger(task_id='t', trigger_dag_id='producer', logical_date=source.output)", True),
        ("Trigger.partial(task_id='t', logical_date='{{ ts }}').expand(trigger_dag_id=['producer'])", True),
        ("Trigger.partial(task_id='t', logical_date='{{ ts }}').expand(trigger_dag_id=source.output)", True),
        ("Trigger.partial(task_id='t').expand_kwargs(source.output)", True),
        ("Trigger(task_id='t', trigger_dag_id='export_{{ params.suffix }}', logical_date='{{ ts }}')", False),
        ("Trigger(task_id='t', trigger_dag_id='{{ params.dag }}')", False),
        ("Trigger(task_id='t', trigger_dag_id='producer', logical_date=None)", False),
        ("Trigger.partial(task_id='t', logical_date='{{ ts }}').expand(trigger_dag_id=['other'])", False),
    ],
)
def test_trigger_whose_target_or_date_is_dynamic(code, is_silent):
    dags = build_dags(f"""
        with DAG("controller", schedule="0 11 * * *", start_date=START) as dag:
            Trigger, source = TriggerDagRunOperator, EmptyOperator(task_id="source")
            {code}
    """)
    assert (collect_findings(build_producer("0 5 * * *"), build_consumer("0 11 * * *"), *dags) == {}) is is_silent


@pytest.mark.parametrize(
    "function",
    [
        lambda date: date - HOUR,
        lambda date: date.replace(hour=4, minute=0),
        lambda _, data_interval_end: [data_interval_end.start_of("day"), data_interval_end.replace(hour=3)],
    ],
)
@pytest.mark.parametrize("target_start", [START, parse_date("2024-06-01")])
def test_function_that_computes_with_dates_alone_is_called(function, target_start):
    options = {"execution_date_fn": function}
    target = build_producer("0 3 * * *", start_date=target_start)
    finding = get_only_finding(RULE, target, build_consumer("0 5 * * *", **options))
    assert finding.level is Level.ERROR
    assert_fixes_work(finding, "0 5 * * *", target, {"start_date": target_start}, **options)


def test_fix_says_which_data_the_sensor_then_reads():
    finding = get_only_finding(RULE, build_producer("0 3 * * *"), build_consumer("0 5 * * *"))
    assert finding.fix.count("Mon 2024-01-01 03:00 UTC, which is 2 hours older") == len(parse_offers(finding)) == 2
    assert finding.related_dag_ids == ("producer",)


def test_fix_never_selects_the_sensors_own_run():
    options = {"external_dag_id": "consumer"}
    finding = get_only_finding(RULE, build_consumer("@weekly", execution_delta=DAY, **options))
    assert parse_offers(finding) == [{"execution_delta": 7 * DAY}]
    assert "precedes the target's `start_date`" in finding.fix
    assert collect_findings(build_consumer("@weekly", execution_delta=7 * DAY, **options)) == {}


def test_fix_creates_no_cycle_with_a_target_that_waits_for_this_dag():
    def build_pair(**options):
        producer = build_producer("@daily")
        build_sensor(external_dag_id="consumer", dag=producer)
        return producer, build_consumer("@daily", **options)

    assert parse_offers(get_only_finding(RULE, *build_pair(execution_delta=HOUR))) == [{"execution_delta": DAY}]
    assert collect_findings(*build_pair(execution_delta=DAY)) == {}


@pytest.mark.parametrize(
    ("method", "level"), [("poke", Level.WARNING), ("execute", Level.WARNING), ("post_execute", Level.ERROR)]
)
def test_subclass_that_wraps_the_wait_gets_a_warning(method, level):
    dags = build_dags(f"""
        class Lenient(ExternalTaskSensor):
            def {method}(self, context):
                return is_holiday(context.get("logical_date")) or super().{method}(context)

        with DAG("consumer", schedule="0 11 * * *", start_date=START) as dag:
            Lenient(task_id="wait", external_dag_id="producer")
    """)
    assert get_only_finding(RULE, build_producer("0 5 * * *"), *dags).level is level


def test_silent_when_two_dags_have_the_target_id():
    assert (
        collect_findings(
            build_producer("0 5 * * *"), build_producer("0 11 * * *"), build_consumer("0 11 * * *"), complete=True
        )
        == {}
    )


def test_a_match_once_in_28_years_is_not_never():
    get_only_finding(
        "sensor-misses-some-runs",
        build_producer(build_trigger_cron("0 0 * * 3")),
        build_consumer(build_trigger_cron("0 0 29 2 *")),
    )


def test_mismatch_is_a_warning_past_the_search_limit(monkeypatch):
    monkeypatch.setattr(alignment, "MAX_RUNS", 20)
    get_only_finding(
        "sensor-misses-some-runs",
        build_producer(build_trigger_cron("0 0 11 * *")),
        build_consumer(build_trigger_cron("0 0 12 * *")),
    )


@pytest.mark.parametrize(
    ("body", "expected_count"),
    [
        ("pass", True),
        ("def poke(self, context): self.log.info(self.execution_delta); return super().poke(context)", True),
        ("def __init__(self, **kw): super().__init__(execution_delta=timedelta(hours=6), **kw)", False),
        ("def poke(self, context): return True", False),
        ("def poke(self, context): self.execution_delta = f(); return super().poke(context)", False),
        ("def poke(self, context): context['logical_date'] = f(); return super().poke(context)", False),
        ("def poke(self, context): return super().poke({**context, 'logical_date': f()})", False),
        ("def poke(self, context): return super().poke(dict(context, logical_date=f()))", False),
        ("def poke(self, context): print(context['logical_date']); return super().poke(context)", True),
        ("def _get_dttm_filter(self, context): return []", False),
    ],
)
@pytest.mark.parametrize("call", ["(task_id='wait', external_dag_id='producer')", None])
def test_subclasses(body, expected_count, call):
    dags = build_dags(f"""
        class Own(ExternalTaskSensor):
            {body}

        with DAG("consumer", schedule="0 11 * * *", start_date=START) as dag:
            Own{call or ".partial(task_id='wait').expand(external_dag_id=['producer'])"}
    """)
    assert list(collect_findings(build_producer("0 5 * * *"), *dags)) == [RULE] * expected_count


@pytest.mark.parametrize(
    ("expansion", "expected_count"),
    [
        ("expand(execution_delta=[timedelta(hours=6), timedelta(hours=7)])", 1),
        ("expand_kwargs([{'execution_delta': timedelta(hours=7)}, {}])", 2),
        ("expand(execution_delta=EmptyOperator(task_id='source').output)", 0),
        ("expand_kwargs(EmptyOperator(task_id='source').output)", 0),
    ],
)
def test_mapped(expansion, expected_count):
    dags = build_dags(f"""
        with DAG("consumer", schedule="0 11 * * *", start_date=START) as dag:
            ExternalTaskSensor.partial(task_id="wait", external_dag_id="producer").{expansion}
    """)
    assert len(collect_findings(build_producer("0 5 * * *"), *dags).get(RULE, [])) == expected_count
