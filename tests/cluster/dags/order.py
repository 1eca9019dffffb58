"""Airflow DAGs in which a skip at 03:00 lies between `load` at 02:00 and `load` at 04:00."""

from airflow.providers.common.sql.operators.sql import SQLInsertRowsOperator

from tests.support.dag_imports import (
    AirflowSkipException,
    BashOperator,
    BranchPythonOperator,
    EmptyOperator,
    PythonOperator,
    PythonSensor,
    task,
)
from tests.support.scripted_operators import PlainSkipMixinGate, SkippingBranch
from tests.support.scripted_tasks import (
    create_gate,
    create_mapped_task,
    create_task,
    define_dag,
    is_even_hour,
    run_scripted_task,
)


def create_load(**options):
    return create_task("load", depends_on_past=True, **options)


def create_branch(even_task_id):
    branch = create_gate(
        operator=BranchPythonOperator,
        python_callable=lambda **context: even_task_id if is_even_hour(**context) else "other",
    )
    branch >> EmptyOperator(task_id="other")
    return branch


@task
def list_batches(logical_date):
    return [] if logical_date.hour == 3 else [[0]]


@define_dag()
def slow_gate():
    create_gate() >> create_load()


@define_dag()
def slow_load():
    create_gate() >> create_load()


@define_dag()
def failed_load():
    create_gate() >> create_load() >> EmptyOperator(task_id="publish")


@define_dag()
def cleared_in_all_runs():
    create_gate() >> create_load()


@define_dag()
def indirect_downstream():
    create_gate() >> create_task("extract") >> create_load()


@define_dag(default_args={"depends_on_past": True})
def default_args():
    create_gate(depends_on_past=False) >> EmptyOperator(task_id="extract") >> create_task("load")


@define_dag()
def respected_trigger_rules():
    create_gate(ignore_downstream_trigger_rules=False) >> EmptyOperator(task_id="extract") >> create_load()


@define_dag()
def nested_gates():
    create_gate() >> create_gate("inner_gate", python_callable=lambda: True) >> create_load()


@define_dag()
def taskflow():
    @task(multiple_outputs=True)
    def extract():
        return {"rows": 3}

    @task(depends_on_past=True)
    def load(rows, **context):
        run_scripted_task(**context)

    extracted = extract()
    task.short_circuit(task_id="gate")(is_even_hour)() >> extracted
    load(extracted["rows"])


@define_dag()
def branch_descendant():
    create_branch("extract") >> EmptyOperator(task_id="extract") >> create_load()


@define_dag()
def branch_target():
    create_branch("load") >> create_load()


@define_dag()
def branch_that_calls_skip():
    SkippingBranch(task_id="gate") >> EmptyOperator(task_id="extract") >> create_load(trigger_rule="none_failed")


@define_dag()
def plain_skip_mixin():
    PlainSkipMixinGate(task_id="gate") >> create_load()


@define_dag()
def soft_fail_sensor():
    create_gate(operator=PythonSensor, soft_fail=True, timeout=0, poke_interval=0) >> create_load()


def require_even_hour(hour):
    if hour % 2:
        raise AirflowSkipException


@define_dag()
def helper_function():
    extract = PythonOperator(
        task_id="extract", python_callable=lambda logical_date: require_even_hour(logical_date.hour)
    )
    extract >> create_load()


@define_dag()
def bash_exit_99():
    BashOperator(task_id="extract", bash_command="exit {{ 99 if logical_date.hour == 3 else 0 }}") >> create_load()


@define_dag()
def empty_expansion():
    extract = PythonOperator.partial(task_id="extract", python_callable=run_scripted_task)
    extract.expand(op_args=list_batches()) >> create_load()


@define_dag()
def mapped_over_empty_output():
    load = PythonOperator.partial(task_id="load", python_callable=run_scripted_task, depends_on_past=True)
    batches = list_batches()
    create_gate() >> batches
    load.expand(op_args=batches)


class InsertRowsWithoutDatabase(SQLInsertRowsOperator):
    def _insert_rows(self, rows, context):
        pass


@define_dag()
def sql_insert_without_rows():
    rows = list_batches()
    rows >> InsertRowsWithoutDatabase(task_id="insert", table_name="t", columns=["c"], rows=rows) >> create_load()


@define_dag()
def own_one_failed_rule():
    create_task("extract") >> create_load(trigger_rule="one_failed")


@define_dag()
def one_success_rule():
    create_gate() >> [EmptyOperator(task_id="a"), EmptyOperator(task_id="b")] >> create_load(trigger_rule="one_success")


@define_dag()
def mapped_load():
    create_gate() >> EmptyOperator(task_id="extract") >> create_mapped_task("load", depends_on_past=True)


@define_dag()
def downstream_of_setup():
    [create_task("setup").as_setup(), create_gate()] >> create_load()


@define_dag()
def wait_for_downstream():
    create_gate() >> create_task("load", wait_for_downstream=True) >> create_task("publish")


@define_dag()
def empty_operators():
    create_gate() >> EmptyOperator(task_id="load", depends_on_past=True) >> EmptyOperator(task_id="publish")
