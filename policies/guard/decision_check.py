"""Read the decisions of a running task's upstream gates through the task execution API."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from policies.airflow_compat import worker
from policies.airflow_compat.metrics import increment_counter
from policies.guard.gates import GateReach, get_gate_reach
from policies.model.decisions import SKIPMIXIN_KEY, Decision, find_skipping_gate, format_skip_reason, parse_decision
from policies.model.stored_formats import DECISION_RECORD_KEY, parse_decision_record

if TYPE_CHECKING:
    from airflow.sdk import Context
    from airflow.sdk.types import Operator, RuntimeTaskInstanceProtocol


def check_decisions(task: Operator, context: Context | None) -> bool:
    """Raise AirflowSkipException if a decision skips the running instance of `task`. Return whether `task` is running.

    An error in reading a decision propagates, so that the task fails and retries.
    """
    try:
        ti = (context or worker.get_current_context()).get("ti")
    except RuntimeError:  # There is no current context.
        return False
    if ti is None or (ti.dag_id, ti.task_id) != (task.dag_id, task.task_id):
        return False
    # A skip on resuming would abandon work that has already started.
    if worker.is_resuming(ti):
        return True
    map_index = -1 if ti.map_index is None else ti.map_index
    gate = find_skipping_gate(
        task, map_index, _find_gates(task), lambda gate, gate_map_index: _read_decisions(ti, gate, gate_map_index)
    )
    if gate is not None:
        increment_counter("guard_skips", dag_id=ti.dag_id, task_id=ti.task_id)
        reason = format_skip_reason(gate.task_id, ti.dag_id, ti.run_id, ti.task_id, map_index)
        raise worker.AirflowSkipException(f"skipguard: {reason}")
    return True


def _find_gates(task: Operator) -> list[Operator]:
    """Return the upstream gates whose decision can name `task`."""
    upstream_tasks = cast("list[Operator]", task.get_flat_relatives(upstream=True))
    return [
        upstream
        for upstream in sorted(upstream_tasks, key=lambda upstream: upstream.task_id)
        if (reach := get_gate_reach(upstream))
        and (reach is GateReach.ALL_DOWNSTREAM or upstream.task_id in task.upstream_task_ids)
    ]


def _read_decisions(ti: RuntimeTaskInstanceProtocol, gate: Operator, gate_map_index: int) -> Iterator[Decision]:
    """Yield the decisions of `gate`: those of every iteration if it is in a loop and `ti` is not.

    A decision record skips at least the tasks that `skipmixin_key` does, and never exists without it. It is read
    last, so that an open gate, and one whose `skipmixin_key` names the task, cost one request.
    """
    dag_id, run_id, gate_id = ti.dag_id, ti.run_id, gate.task_id
    is_outside_loop = worker.is_loop_task_read_from_outside(gate, ti.task)
    # Airflow stores `skipmixin_key` without the XCom backend, so BaseXCom reads it without the backend too.
    if is_outside_loop:
        values = worker.BaseXCom.get_all(key=SKIPMIXIN_KEY, dag_id=dag_id, run_id=run_id, task_id=gate_id) or [None]
    else:
        values = [
            worker.BaseXCom.get_one(
                key=SKIPMIXIN_KEY, dag_id=dag_id, run_id=run_id, task_id=gate_id, map_index=gate_map_index
            )
        ]
    if values == [None]:
        return
    yield from filter(None, map(parse_decision, values))
    if is_outside_loop:
        records = ti.xcom_pull(task_ids=gate_id, key=DECISION_RECORD_KEY)
    else:
        records = [ti.xcom_pull(task_ids=gate_id, key=DECISION_RECORD_KEY, map_indexes=gate_map_index)]
    yield from (parse_decision_record(gate_id, record) for record in records if record is not None)
