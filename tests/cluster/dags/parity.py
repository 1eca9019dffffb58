"""Airflow DAGs that must end alike with and without the package. The gate is open at 02:00 and closed at 03:00."""

import os
import sys

from airflow.providers.standard.operators.python import BranchExternalPythonOperator

from tests.support.dag_imports import (
    Asset,
    BranchPythonOperator,
    EmptyOperator,
    Metadata,
    PythonOperator,
    PythonSensor,
    ShortCircuitOperator,
    task,
    task_group,
)
from tests.support.scripted_operators import DeferringOperator
from tests.support.scripted_tasks import (
    create_gate,
    create_mapped_task,
    create_task,
    define_dag,
    is_even_hour,
    is_new_version,
    record_event,
    run_scripted_task,
    wait_while_flag_set,
)

open_gate_dag = define_dag(hours=(2,))
closed_gate_dag = define_dag(hours=(3,))
two_run_dag = define_dag(hours=(2, 3))


def create_recorder(name):
    return lambda context, *_: record_event(context, name)


def create_load(**options):
    return create_task("load", depends_on_past=True, **options)


def create_sensor(task_id="sensor", **options):
    return create_gate(task_id, PythonSensor, soft_fail=True, timeout=0, **options)


def create_chain():
    create_gate() >> create_task("extract") >> create_task("report", trigger_rule="none_failed")


@open_gate_dag
def open_gate():
    create_gate() >> create_task("mutated") >> create_load() >> EmptyOperator(task_id="end")


@two_run_dag
def teardown():
    setup = create_task("setup").as_setup()
    setup >> create_gate() >> create_load() >> create_task("teardown").as_teardown(setups=setup)


@open_gate_dag
def failed_gate():
    create_gate() >> create_load() >> create_task("report", trigger_rule="all_done")


@closed_gate_dag
def gate_opens_on_rerun():
    create_chain()


@open_gate_dag
def gate_closes_on_rerun():
    create_chain()


@open_gate_dag
def gate_cleared_alone():
    create_chain()


@open_gate_dag
def gate_closes_while_task_runs():
    create_gate() >> EmptyOperator(task_id="extract") >> create_task("report")


@open_gate_dag
def gate_closes_during_deferral():
    create_gate() >> EmptyOperator(task_id="extract") >> DeferringOperator(task_id="report")


@open_gate_dag
def slow_first_try_of_gate():
    extract = create_task("extract")
    [create_gate(), create_sensor(python_callable=lambda: False)] >> extract
    extract >> create_task("report", trigger_rule="none_failed")


@open_gate_dag
def mapped_group():
    @task_group(prefix_group_id=False)
    def group(number):
        gate = task.short_circuit(task_id="gate")(lambda number: number != 1)(number)
        gate >> EmptyOperator(task_id="extract") >> create_load(trigger_rule="none_failed")

    group.expand(number=[0, 1]) >> EmptyOperator(task_id="report", trigger_rule="none_failed")


@open_gate_dag
def mapped_gate():
    gate = ShortCircuitOperator.partial(task_id="gate", python_callable=lambda value: value)
    gate.expand(op_args=[[0], [0]]) >> create_load()


@two_run_dag
def branch_join():
    branch = create_gate(
        operator=BranchPythonOperator, python_callable=lambda **context: "left" if is_even_hour(**context) else []
    )
    join = create_task("join", trigger_rule="none_failed_min_one_success", depends_on_past=True)
    branch >> [EmptyOperator(task_id="left"), create_task("right", depends_on_past=True)] >> join


@open_gate_dag
def join_directly_after_branch():
    branch = create_gate(operator=BranchPythonOperator, python_callable=lambda: "left")
    join = EmptyOperator(task_id="join", trigger_rule="none_failed_min_one_success")
    branch >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")] >> join
    branch >> join


@open_gate_dag
def task_reads_branch_decision():
    @task
    def read_decision(**context):
        decision = context["ti"].xcom_pull("gate", key="skipmixin_key")
        record_event(context, f"followed={','.join(decision['followed'])}")

    create_gate(operator=BranchPythonOperator, python_callable=lambda: "read_decision") >> [
        read_decision(),
        create_load(),
    ]


HOOKS = {"pre_execute": create_recorder("default_pre"), "post_execute": create_recorder("post")}


@define_dag(hours=(2,), default_args=HOOKS)
def hooks():
    class OverridesPreExecute(PythonOperator):
        def pre_execute(self, context):
            record_event(context, "method")
            super().pre_execute(context)

    def yield_metadata(context):
        record_event(context, "generator")
        yield Metadata(Asset("parity"), {"rows": 1})

    def record_metadata(outlet_events, **context):
        record_event(context, f"rows={outlet_events[Asset('parity')].extra.get('rows')}")

    create_gate() >> [
        create_task("from_default_args"),
        create_task("argument", pre_execute=create_recorder("argument")),
        OverridesPreExecute(task_id="method", python_callable=run_scripted_task),
        PythonOperator(
            task_id="generator", python_callable=record_metadata, pre_execute=yield_metadata, outlets=[Asset("parity")]
        ),
        task.skip_if(create_recorder("skip_if"))(task(task_id="conditional")(run_scripted_task))(),
        create_mapped_task("mapped"),
    ]


CALLBACKS = {f"on_{name}_callback": create_recorder(name) for name in ("execute", "success", "failure", "skipped")}


@define_dag(hours=(2, 3), default_args=CALLBACKS)
def callbacks_and_listener():
    create_gate(post_execute=create_recorder("post")) >> create_load()
    create_sensor() >> [
        create_task("ordered", depends_on_past=True),
        create_mapped_task("mapped", depends_on_past=True),
    ]


@define_dag(hours=(2,), fail_fast=True)
def fail_fast():
    create_gate() >> create_mapped_task("load", depends_on_past=True)


@open_gate_dag
def killed_task():
    class RecordsOnKill(PythonOperator):
        def execute(self, context):
            self.context = context
            record_event(context, "start")
            wait_while_flag_set(context)

        def on_kill(self):
            record_event(self.context, "on_kill")
            raise SystemExit(1)

    create_gate() >> RecordsOnKill(task_id="load", python_callable=run_scripted_task)


@open_gate_dag
def ambiguous_task_ids():
    # The execution API names map index 0 of `part` "part_0".
    create_mapped_task("part") >> create_gate() >> create_load()
    create_gate("part_0", python_callable=lambda: False) >> create_task("other", depends_on_past=True)


@closed_gate_dag
def wide_fan_out():
    create_gate() >> [create_task(f"task_{index}", trigger_rule="none_failed") for index in range(50)]


@define_dag(hours=(2, 3), max_active_runs=1)
def long_chain():
    upstream = create_gate(python_callable=lambda: False)
    for index in range(50):
        upstream >>= create_task(f"task_{index}", depends_on_past=True)


@open_gate_dag
def loop():
    @task_group(prefix_group_id=False)
    def body():
        create_gate("inner_gate", python_callable=lambda loop: loop.index == 1) >> create_task("step")

    create_gate() >> body.loop(max_iterations=3) >> create_task("report", trigger_rule="none_failed")


@define_dag(hours=(2,), schedule="@once", catchup=False)
def once_schedule():
    create_gate() >> create_load()


@open_gate_dag
def tuple_doc_md():
    load = create_load()
    load.doc_md = ("Loads one hour.",)  # Only the constructor validates the type.
    create_gate() >> load


@define_dag(hours=(2, 3), default_args={"depends_on_past": True})
def cosmos_watcher():
    """Rebuild a Cosmos DAG in watcher mode, with a `one_failed` task after its models."""
    producer = create_sensor("producer")
    model = create_task("model", trigger_rule="always")
    producer >> EmptyOperator(task_id="producer_done", trigger_rule="none_failed")
    producer >> model >> create_task("alert", trigger_rule="one_failed")


@open_gate_dag
def tasks_test_command():
    create_gate() >> create_load()


REGISTERED_NAMES = set()


class RegisteredGate(ShortCircuitOperator):
    def __init_subclass__(cls, **options):
        super().__init_subclass__(**options)
        if cls.__name__ in REGISTERED_NAMES:
            raise TypeError(f"{cls.__name__} is already registered")
        REGISTERED_NAMES.add(cls.__name__)


class EvenHourGate(RegisteredGate):
    pass


class DynamicSuperGate(ShortCircuitOperator):
    def execute(self, context):
        return super(type(self), self).execute(context)


@closed_gate_dag
def gate_subclasses():
    [create_gate("registered", EvenHourGate), create_gate("dynamic_super", DynamicSuperGate)] >> create_load()


@open_gate_dag
def external_python():
    # `dag` brings every task and hook into the pickle. `**context` adds `task`, which stock Airflow fails to pickle.
    def get_dag_id(dag):
        return dag.dag_id

    def choose_branch(task_id, dag):
        return dag.get_task(task_id).task_id

    gate = create_gate()
    # The first entry of a cluster's PYTHONPATH has the test helpers, and the second has the package.
    python_path = os.environ["PYTHONPATH"]
    for name, path in (("with_package", python_path), ("without_package", python_path.split(os.pathsep)[0])):
        options = {"python": sys.executable, "serializer": "cloudpickle", "env_vars": {"PYTHONPATH": path}}
        branch = BranchExternalPythonOperator(
            task_id=f"branch_{name}", python_callable=choose_branch, op_args=[f"load_{name}"], **options
        )
        load = task.external_python(task_id=f"load_{name}", depends_on_past=True, **options)(get_dag_id)()
        gate >> branch >> [load, EmptyOperator(task_id=f"other_{name}")]


# In the DAGs below, 03:00 is skipped while 02:00 is still running.
@two_run_dag
def stub_after_sensor():
    @task.stub(depends_on_past=True, pool="no_slots")
    def stub(): ...

    create_sensor("gate") >> [create_load(), stub()]


@define_dag()
def expansion_over_gate_output():
    gate = create_gate(python_callable=lambda **context: [[0]] if is_even_hour(**context) else [])
    load = PythonOperator.partial(task_id="load", python_callable=run_scripted_task, depends_on_past=True)
    load.expand(op_args=gate.output)


@two_run_dag
def deleted_xcoms():
    create_gate() >> create_load()


@two_run_dag
def removed_gate():
    load = create_load()
    if not is_new_version("removed_gate"):
        create_gate() >> load


@two_run_dag
def full_pool():
    create_gate() >> create_load(pool="single_slot")


@two_run_dag
def empty_operator_with_hook():
    empty = EmptyOperator(task_id="empty", depends_on_past=True, post_execute=create_recorder("post"))
    create_gate() >> create_load() >> empty
