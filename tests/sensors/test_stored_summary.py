import pytest

from policies.lint.engine import run_collection_rules
from policies.sensors.dag_collection import DagCollection, UncheckedReason
from policies.sensors.matching import find_unchecked_sensors
from policies.sensors.stored_summary import summarize_stored_dag
from tests.support.sensors import build_dags, group_findings, store_dag


def build_stored_collection(code):
    dags = build_dags(f"""
        class Subclass(ExternalTaskSensor):
            pass

        with DAG("producer", schedule="0 3 * * *", start_date=START) as producer:
            with TaskGroup("tables"):
                PythonSensor(task_id="load", python_callable=bool, soft_fail=True)

        jinja_options = dict(variable_start_string="[[", variable_end_string="]]")
        with DAG("consumer", schedule="0 5 * * *", start_date=START, jinja_environment_kwargs=jinja_options) as dag:
            common = dict(task_id="wait", external_dag_id="producer")
            {code}
    """)
    return DagCollection((summarize_stored_dag(store_dag(dag)) for dag in dags), complete=True)


@pytest.mark.parametrize(
    ("code", "expected_rule"),
    [
        ("ExternalTaskSensor(**common, external_task_id='load')", "sensor-target-missing"),
        ("ExternalTaskSensor(**common, external_task_group_id='table')", "sensor-target-missing"),
        ("ExternalTaskSensor(task_id='wait', external_dag_id='gone')", "sensor-target-missing"),
        ("ExternalTaskSensor.partial(**common, external_task_id='x').expand(timeout=[1])", "sensor-target-missing"),
        ("TriggerDagRunOperator(task_id='start', trigger_dag_id='gone')", "trigger-target-missing"),
        ("ExternalTaskMarker(**common, external_task_id='tables.load')", "marker-has-no-effect"),
    ],
)
def test_stored_ids_are_checked(code, expected_rule):
    assert list(group_findings(run_collection_rules(build_stored_collection(code)))) == [expected_rule]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("ExternalTaskSensor(**common, execution_delta=timedelta(hours=2))", UncheckedReason.NOT_STORED),
        ("ExternalTaskSensor(**common, external_task_group_id='tables')", UncheckedReason.NOT_STORED),
        ("ExternalTaskSensor(**common, external_task_id='[[ params.id ]]')", UncheckedReason.NOT_STORED),
        ("ExternalTaskSensor(task_id='wait', external_dag_id='consumer')", UncheckedReason.NOT_STORED),
        ("ExternalTaskSensor.partial(task_id='wait').expand(external_dag_id=['x'])", UncheckedReason.DYNAMIC_TARGET),
        ("Subclass(**common, external_task_id='replaced_at_run_time')", UncheckedReason.DYNAMIC_TARGET),
    ],
)
def test_what_is_not_stored_is_unchecked_and_never_a_finding(code, reason):
    collection = build_stored_collection(code)
    assert run_collection_rules(collection) == []
    assert [sensor.reason for sensor in find_unchecked_sensors(collection)] == [reason]
