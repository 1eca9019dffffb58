import pytest

from policies.model.findings import Level
from policies.sensors.dag_collection import UncheckedReason
from policies.sensors.matching import UncheckedSensor, find_unchecked_sensors
from tests.support.dag_imports import ShortCircuitOperator
from tests.support.sensors import (
    HOUR,
    TriggerDagRunOperator,
    build_collection,
    build_consumer,
    build_dags,
    build_producer,
    collect_findings,
    get_only_finding,
)


@pytest.mark.parametrize(
    ("target_schedules", "own_schedule", "options", "reason"),
    [
        (["@daily"], "@daily", {}, None),
        (["@daily"], "@daily", {"execution_delta": HOUR}, None),
        (["@daily"], "@daily", {"execution_date_fn": lambda date: date}, None),
        (["@daily"], "@daily", {"execution_date_fn": lambda date, ti: ti.xcom_pull()}, UncheckedReason.IMPURE_FUNCTION),
        (["@daily"], "@daily", {"external_dag_id": "{{ params.dag }}"}, UncheckedReason.DYNAMIC_TARGET),
        ([], "@daily", {}, UncheckedReason.TARGET_NOT_LOADED),
        (["@daily", "@daily"], "@daily", {}, UncheckedReason.DUPLICATE_TARGET),
        ([None], "@daily", {}, UncheckedReason.TARGET_SCHEDULE_UNKNOWN),
        (["@daily"], None, {}, UncheckedReason.OWN_SCHEDULE_UNKNOWN),
    ],
)
def test_reason(target_schedules, own_schedule, options, reason):
    targets = [build_producer(schedule, catchup=bool(schedule)) for schedule in target_schedules]
    collection = build_collection(*targets, build_consumer(own_schedule, **options))
    assert find_unchecked_sensors(collection) == ([UncheckedSensor("consumer", "wait", reason)] if reason else [])


def test_mismatch_that_a_trigger_may_resolve_is_unchecked():
    consumer = build_consumer("0 11 * * *")
    TriggerDagRunOperator(task_id="start", trigger_dag_id="{{ params.dag }}", logical_date="{{ ts }}", dag=consumer)
    (unchecked,) = find_unchecked_sensors(build_collection(build_producer("@daily"), consumer))
    assert unchecked.reason is UncheckedReason.TARGET_TRIGGERED


def test_mapped_sensor_counts_once():
    dags = build_dags("""
        with DAG("consumer", schedule="@daily", start_date=START) as dag:
            deltas = EmptyOperator(task_id="source").output
            sensor = ExternalTaskSensor.partial(task_id="wait", external_dag_id="producer")
            sensor.expand(external_task_id=["a", "b"], execution_delta=deltas)
    """)
    (unchecked,) = find_unchecked_sensors(build_collection(build_producer("@daily"), *dags))
    assert unchecked.reason is UncheckedReason.DYNAMIC_DATE


def build_gated_consumer(schedule, **options):
    consumer = build_consumer(schedule, **options)
    ShortCircuitOperator(task_id="gate", python_callable=bool, dag=consumer) >> consumer.task_dict["wait"]
    return consumer


def test_a_gate_may_skip_the_runs_that_a_sensor_misses():
    dags = build_producer("0 6 * * 1-5"), build_gated_consumer("0 6 * * *")
    assert collect_findings(*dags) == {}
    (unchecked,) = find_unchecked_sensors(build_collection(*dags))
    assert unchecked.reason is UncheckedReason.CONDITIONAL_SENSOR


def test_a_sensor_below_a_gate_that_never_matches_is_a_warning():
    finding = get_only_finding("sensor-never-matches", build_producer("0 3 * * *"), build_gated_consumer("0 5 * * *"))
    assert finding.level is Level.WARNING and "below a gate" in finding.message
