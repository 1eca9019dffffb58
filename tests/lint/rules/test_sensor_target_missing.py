import pytest

from policies.model.findings import Level
from tests.support.sensors import (
    build_consumer,
    build_dags,
    collect_findings,
    get_only_finding,
)

RULE = "sensor-target-missing"

(PRODUCER,) = build_dags("""
    with DAG("producer", schedule="@daily", start_date=START) as dag:
        EmptyOperator(task_id="publish")
        with TaskGroup("warehouse_tables"), TaskGroup("sales"):
            EmptyOperator(task_id="load")
""")


@pytest.mark.parametrize(
    ("options", "expected_text", "fixed"),
    [
        ({"external_task_id": "publsh"}, "`publish`", {"external_task_id": "publish"}),
        ({"external_task_id": "{publish}"}, "`publish`", {"external_task_id": "publish"}),
        (
            {"external_task_ids": ["publish", "load", "{{ params.x }}"]},
            "`warehouse_tables.sales.load`",
            {"external_task_ids": ["publish", "warehouse_tables.sales.load"]},
        ),
        (
            {"external_task_group_id": "sales"},
            "`warehouse_tables.sales`",
            {"external_task_group_id": "warehouse_tables.sales"},
        ),
        (
            {"external_task_id": "warehouse_tables"},
            'external_task_group_id="warehouse_tables"',
            {"external_task_group_id": "warehouse_tables"},
        ),
        ({"external_task_group_id": "publish"}, 'external_task_id="publish"', {"external_task_id": "publish"}),
        ({"external_task_id": "zzz"}, "a task of `producer`", {}),
    ],
)
def test_found_and_fixed(options, expected_text, fixed):
    assert expected_text in get_only_finding(RULE, PRODUCER, build_consumer("@daily", **options)).fix
    assert collect_findings(PRODUCER, build_consumer("@daily", **fixed)) == {}


def test_misspelled_dag_id_is_a_warning_unless_the_collection_is_complete():
    consumer = build_consumer("@daily", external_dag_id="produser", check_existence=True)
    finding = get_only_finding(RULE, PRODUCER, consumer)
    assert (finding.level, finding.related_dag_ids) == (Level.WARNING, ("producer",))
    assert "`producer`" in finding.fix
    assert get_only_finding(RULE, PRODUCER, consumer, complete=True).level is Level.ERROR


def test_never_suggests_the_sensors_own_dag():
    consumer = build_consumer("@daily", external_dag_id="consumers")
    assert collect_findings(consumer) == {}
    assert "`consumer`" not in get_only_finding(RULE, consumer, complete=True).fix


def test_unknown_dag_needs_complete():
    consumer = build_consumer("@daily", external_dag_id="producer_old")
    assert collect_findings(PRODUCER, consumer) == {}
    assert "`producer`" in get_only_finding(RULE, PRODUCER, consumer, complete=True).fix


@pytest.mark.parametrize(
    "options",
    [
        {"external_dag_id": "{{ var.value.dag }}", "external_task_id": "x"},
        {"external_task_id": "load_{{ ds }}"},
        {"external_task_ids": "{{ params.ids }}"},
        {"external_task_group_id": "{% if x %}a{% endif %}"},
    ],
)
def test_templated_ids_are_silent(options):
    assert collect_findings(PRODUCER, build_consumer("@daily", **options), complete=True) == {}


@pytest.mark.parametrize(
    ("code", "expected_count"),
    [
        ("ExternalTaskMarker(task_id='t', external_dag_id='producer', external_task_id='publish')", 0),
        ("ExternalTaskMarker(task_id='t', external_dag_id='producer', external_task_id='publsh')", 1),
        ("ExternalTaskSensor(task_id='t', external_dag_id='producer', external_task_id=source.output)", 0),
        ("ExternalTaskSensor(task_id='t', external_dag_id='producer', external_task_id=Name.publish)", 0),
        ("ExternalTaskSensor(task_id='t', external_dag_id='producer', external_task_id='[[ x ]]')", 0),
        ("ExternalTaskSensor.partial(task_id='t', external_dag_id='producer').expand(external_task_id=ids)", 2),
        ("Late(task_id='t', external_dag_id='producer', external_task_id='placeholder')", 0),
    ],
)
def test_markers_mapped_sensors_and_ids_that_are_known_at_run_time(code, expected_count):
    dags = build_dags(f"""
        import enum

        class Name(str, enum.Enum):
            publish = "publish"

        class Late(ExternalTaskSensor):
            def execute(self, context):
                self.external_task_ids = [context["params"]["id"]]
                super().execute(context)

        with DAG("consumer", schedule=None, jinja_environment_kwargs=dict(variable_start_string="[[")) as dag:
            source, ids = EmptyOperator(task_id="source"), ["publish", "a", "b"]
            {code}
    """)
    assert len(collect_findings(PRODUCER, *dags).get(RULE, [])) == expected_count
