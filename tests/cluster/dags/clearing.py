"""Airflow DAGs in which `gate` skips `target`, which the tests then clear."""

from airflow.sdk import get_parsing_context
from airflow.sdk.execution_time.comms import CommsDecoder
from airflow.triggers.base import StartTriggerArgs

from tests.support.dag_imports import (
    START,
    BaseOperator,
    BranchPythonOperator,
    DateTimeTrigger,
    EmptyOperator,
    LatestOnlyOperator,
    PythonOperator,
    PythonSensor,
    ShortCircuitOperator,
    task,
    task_group,
    timedelta,
)
from tests.support.scripted_operators import DeferringOperator, PlainSkipMixinGate, SkippingBranch
from tests.support.scripted_tasks import (
    create_gate,
    create_mapped_task,
    create_task,
    define_dag,
    get_control_path,
    record_event,
    run_scripted_task,
)

closed_gate_dag = define_dag(hours=(3,))
open_gate_dag = define_dag(hours=(2,))
NONE_FAILED = {"trigger_rule": "none_failed"}


def create_chain(target=None, gate=None):
    """Create `gate >> extract >> target`, and return the gate."""
    gate = create_gate() if gate is None else gate
    gate >> EmptyOperator(task_id="extract") >> (create_task("target", **NONE_FAILED) if target is None else target)
    return gate


def create_chain_beside_success(trigger_rule):
    target = create_task("target", trigger_rule=trigger_rule)
    create_chain(target) << EmptyOperator(task_id="other") >> target


def fail_xcom_reads():
    """Make each XCom request of this worker process fail, as it does while the API server is unreachable."""
    send = CommsDecoder.send

    def send_or_fail(self, msg):
        if type(msg).__name__.startswith("GetXCom"):
            raise ConnectionError("the test has made XComs unreadable")
        return send(self, msg)

    CommsDecoder.send = send_or_fail


class OverridesPreExecute(PythonOperator):
    def pre_execute(self, context):  # Deliberately without super().
        record_event(context, "pre_execute")


class ReturnsTruthyValue(ShortCircuitOperator):
    def execute(self, context):
        super().execute(context)
        return "report"


class StartsFromTrigger(BaseOperator):
    def __init__(self, **options):
        super().__init__(**options)
        trigger_class = f"{DateTimeTrigger.__module__}.DateTimeTrigger"
        self.start_trigger_args = StartTriggerArgs(trigger_class, "resume", {"moment": START})
        self.start_from_trigger = True

    def resume(self, context, event=None):
        record_event(context, "resume")


@closed_gate_dag
def direct_downstream():
    create_gate() >> create_task("target")


@closed_gate_dag
def unfollowed_branch():
    branch = create_gate(operator=BranchPythonOperator, python_callable=lambda: "other")
    branch >> [create_task("target"), EmptyOperator(task_id="other")]


@closed_gate_dag
def latest_only():
    LatestOnlyOperator(task_id="gate") >> create_task("target", depends_on_past=True)


@closed_gate_dag
def none_failed():
    create_chain()


@closed_gate_dag
def all_done():
    create_chain(create_task("target", trigger_rule="all_done"))


@closed_gate_dag
def all_skipped():
    create_chain(create_task("target", trigger_rule="all_skipped"))


@closed_gate_dag
def always():
    create_chain(create_task("target", trigger_rule="always"))


@closed_gate_dag
def none_failed_min_one_success():
    create_chain_beside_success("none_failed_min_one_success")


@closed_gate_dag
def one_success():
    create_chain_beside_success("one_success")


@closed_gate_dag
def one_done():
    create_chain_beside_success("one_done")


@closed_gate_dag
def empty_target():
    create_chain(EmptyOperator(task_id="target", **NONE_FAILED))


@closed_gate_dag
def mapped_target():
    create_chain(create_mapped_task("target", **NONE_FAILED))


@closed_gate_dag
def target_in_mapped_group():
    @task_group(prefix_group_id=False)
    def group(number):
        create_task("target", **NONE_FAILED)

    create_chain(group.expand(number=[0, 1]))


@closed_gate_dag
def stub_target():
    @task.stub(**NONE_FAILED)
    def target(): ...

    create_chain(target())


@closed_gate_dag
def failing_template():
    create_chain(create_task("target", op_args=["{{ ti.xcom_pull('extract')['rows'] + 1 }}"], **NONE_FAILED))


@closed_gate_dag
def overridden_pre_execute():
    create_chain(OverridesPreExecute(task_id="target", python_callable=run_scripted_task, **NONE_FAILED))


@closed_gate_dag
def deferrable_target():
    create_chain(DeferringOperator(task_id="target", **NONE_FAILED))


@closed_gate_dag
def start_from_trigger():
    create_chain(StartsFromTrigger(task_id="target", **NONE_FAILED))


@closed_gate_dag
def reschedule_sensor():
    create_chain(PythonSensor(task_id="target", python_callable=lambda: True, mode="reschedule", **NONE_FAILED))


@closed_gate_dag
def target_with_listener():
    create_chain(
        create_task("target", on_skipped_callback=lambda context: record_event(context, "skip"), **NONE_FAILED)
    )


@closed_gate_dag
def target_without_pool_slot():
    create_chain(create_task("target", pool="no_slots", **NONE_FAILED))


@closed_gate_dag
def gate_subclass():
    create_chain(gate=create_gate(operator=ReturnsTruthyValue))


@closed_gate_dag
def no_xcom_push():
    create_chain(gate=create_gate(do_xcom_push=False))


@closed_gate_dag
def decorated_gate():
    create_chain(gate=task.short_circuit(task_id="gate")(lambda: None)())


@closed_gate_dag
def custom_backend():
    create_chain()


@closed_gate_dag
def skipping_branch():
    create_chain(gate=SkippingBranch(task_id="gate"))


@closed_gate_dag
def plain_skip_mixin_gate():
    create_chain(gate=PlainSkipMixinGate(task_id="gate"))


@closed_gate_dag
def gate_marked_failed():
    create_chain(create_task("target", trigger_rule="all_done"))


@closed_gate_dag
def gate_closes_again():
    create_chain()


@closed_gate_dag
def gate_opens_on_second_try():
    create_chain()


@open_gate_dag
def outer_gate_closes():
    create_gate() >> create_gate("inner_gate", python_callable=lambda: True) >> create_task("target")


@open_gate_dag
def gate_closes_after_queuing():
    create_chain(create_task("target"))


@open_gate_dag
def unreadable_decision():
    create_chain(create_task("target", retries=1, retry_delay=timedelta(0)))
    flag_path = get_control_path("unreadable_decision", "fail_xcom_reads")
    if get_parsing_context().task_id == "target" and flag_path.exists():
        flag_path.unlink()
        fail_xcom_reads()


@open_gate_dag
def gate_in_loop():
    @task_group(prefix_group_id=False)
    def body():
        create_chain(gate=create_gate(python_callable=lambda loop: loop.index == 1))

    body.loop(max_iterations=2)
