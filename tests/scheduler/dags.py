"""The DAG shapes of the in-process scheduler tests."""

from tests.support.dag_imports import DAG, START, BashOperator, ShortCircuitOperator


def create_dag(**options):
    return DAG("example", **{"schedule": "@hourly", "start_date": START, "catchup": True, **options})


def create_task(task_id, **options):
    return BashOperator(task_id=task_id, bash_command="true", **options)


def create_gate(task_id="gate", **options):
    return ShortCircuitOperator(task_id=task_id, python_callable=bool, **options)


def build_load_dag(load_options=(), **options):
    """Build `load >> publish`, where `load` has `depends_on_past`."""
    with create_dag(**options) as dag:
        create_task("load", depends_on_past=True, **dict(load_options)) >> create_task(
            "publish", trigger_rule="all_done"
        )
    return dag


def build_gate_dag(report_options=(), **options):
    """Build `gate >> mid >> report`, where `report` tolerates skips."""
    with create_dag(**options) as dag:
        (
            create_gate()
            >> create_task("mid")
            >> create_task("report", **{"trigger_rule": "none_failed", **dict(report_options)})
        )
    return dag
