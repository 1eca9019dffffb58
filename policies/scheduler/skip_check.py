"""The skip check: keep a task skipped while the decision of any upstream gate names it.

Airflow's NotPreviouslySkippedDep reads direct upstream tasks only.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, cast

from sqlalchemy import bindparam, select

from policies.airflow_compat.scheduling.checks import (
    State,
    TaskInstance,
    TaskInstanceState,
    XComModel,
    build_xcom_read_query,
    enclosing_loop,
    xcom_entity,
)
from policies.model.decisions import SKIPMIXIN_KEY, Decision, find_skipping_gate, format_skip_reason, parse_decision
from policies.model.stored_formats import DECISION_RECORD_KEY, DecisionRecordError, parse_decision_record
from policies.scheduler.dag_profile import get_dag, get_dag_profile
from policies.scheduler.database import fetch_rows
from policies.scheduler.expiring_cache import ExpiringCache
from policies.scheduler.run_cache import RunCache, get_run_cache

if TYPE_CHECKING:
    from uuid import UUID

    from airflow.serialization.definitions.dag import SerializedDAG
    from airflow.serialization.definitions.mappedoperator import Operator
    from airflow.ti_deps.dep_context import DepContext
    from sqlalchemy import Executable
    from sqlalchemy.orm import Session


class GateBlock(NamedTuple):
    """Why a gate keeps a task instance from starting."""

    gate_id: str
    #: True if the task waits for a cleared gate to decide again; False if the gate's current decision skips it.
    is_pending: bool
    reason: str


@dataclass
class _DecisionIndex:
    #: By gate and region index, and then by region: a loop repeats a mapped gate's indexes in each iteration.
    decisions: dict[tuple[str, int], dict[UUID, Decision]] = field(default_factory=lambda: defaultdict(dict))
    #: For each task, the upstream gates with a decision that may name it.
    gate_ids: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def add_decision(self, gate: Operator, region_id: UUID, region_index: int, decision: Decision) -> None:
        self.decisions[gate.task_id, region_index][region_id] = decision
        dag = get_dag(gate)
        named_ids = decision.skipped & get_dag_profile(dag).get_downstream_ids(dag, gate.task_id)
        for task_id in (
            named_ids if decision.followed is None else named_ids | (gate.downstream_task_ids - decision.followed)
        ):
            self.gate_ids[task_id].add(gate.task_id)


class _RunDecisions(NamedTuple):
    current: _DecisionIndex
    #: Those that cleared, unfinished gates made in their previous attempt.
    previous: _DecisionIndex


#: By DAG version and a run's finished gate attempts. A gate stores its decision before it finishes, and
#: `skipguard force` only removes tasks from it.
_named_ids_cache = ExpiringCache[tuple["UUID | None", frozenset["UUID"]], frozenset[str]]()


def find_gate_block(ti: TaskInstance, dep_context: DepContext, session: Session) -> GateBlock | None:
    """Return the gate that skips `ti` or makes it wait, whatever the state of `ti` and the `runtime` setting."""
    cache = get_run_cache(ti, dep_context, session)
    return find_current_skip(ti, cache) or find_pending_gate(ti, cache)


def find_current_skip(ti: TaskInstance, cache: RunCache) -> GateBlock | None:
    """Return the finished upstream gate whose decision skips `ti`."""
    dag = get_dag(cast("Operator", ti.task))
    if ti.task_id not in cache.get_value("named_ids", lambda: _get_named_ids(dag, cache)):
        return None
    if (gate_id := _find_gate_id(ti, _get_run_decisions(dag, cache).current, cache)) is None:
        return None
    reason = format_skip_reason(gate_id, ti.dag_id, ti.run_id, ti.task_id, _get_map_index(ti))
    return GateBlock(gate_id, is_pending=False, reason=reason)


def find_pending_gate(ti: TaskInstance, cache: RunCache) -> GateBlock | None:
    """Return the cleared, unfinished upstream gate whose previous attempt skipped `ti`."""
    dag = get_dag(cast("Operator", ti.task))
    if (gate_id := _find_gate_id(ti, _get_run_decisions(dag, cache).previous, cache)) is None:
        return None
    reason = f"The gate `{gate_id}` skipped this task and was then cleared. The task waits for its new decision."
    return GateBlock(gate_id, is_pending=True, reason=reason)


def _get_named_ids(dag: SerializedDAG, cache: RunCache) -> frozenset[str]:
    """Return the tasks that a current decision may name. In most passes no gate has finished since the last read."""
    gate_ids = get_dag_profile(dag).gate_ids
    attempt_ids = frozenset(each.id for each in cache.dep_context.finished_tis or () if each.task_id in gate_ids)
    if not attempt_ids:
        return frozenset()
    named_ids = _named_ids_cache.get_items() if cache.dep_context.flag_upstream_failed else {}
    if (key := (dag.dag_version_id, attempt_ids)) not in named_ids:
        named_ids[key] = frozenset(_get_run_decisions(dag, cache).current.gate_ids)
    return named_ids[key]


def _find_gate_id(ti: TaskInstance, index: _DecisionIndex, cache: RunCache) -> str | None:
    if not (gate_ids := index.gate_ids.get(ti.task_id)):
        return None

    def read_decisions(gate: Operator, gate_map_index: int) -> Iterable[Decision]:
        if enclosing_loop(gate) is None:
            return index.decisions.get((gate.task_id, gate_map_index), {}).values()
        with cache.session.connection().begin_nested():
            gate_tis = cache.dep_context.upstream_tis(ti, gate.task_id, session=cache.session)
        return [
            decision
            for gate_ti in gate_tis
            if gate_map_index in (-1, gate_ti.region_index)
            and (decision := index.decisions.get((gate.task_id, gate_ti.region_index), {}).get(gate_ti.region_id))
        ]

    task = cast("Operator", ti.task)
    gates = [get_dag(task).task_dict[gate_id] for gate_id in sorted(gate_ids)]
    gate = find_skipping_gate(task, _get_map_index(ti), gates, read_decisions)
    return None if gate is None else gate.task_id


def _get_map_index(ti: TaskInstance) -> int:
    # The region index of an unmapped task in a loop is its iteration.
    return ti.region_index if cast("Operator", ti.task).get_needs_expansion() else -1


def _get_run_decisions(dag: SerializedDAG, cache: RunCache) -> _RunDecisions:
    return cache.get_value("decisions", lambda: _read_run_decisions(dag, cache.dag_run.run_id, cache.session))


def _read_run_decisions(dag: SerializedDAG, run_id: str, session: Session) -> _RunDecisions:
    gate_ids = sorted(get_dag_profile(dag).gate_ids)
    rows = fetch_rows(session, _GATE_ATTEMPTS, dag_id=dag.dag_id, run_id=run_id, gate_ids=gate_ids)
    decisions: dict[UUID, Decision] = {}
    # A decision record supersedes `skipmixin_key`, so it is read last.
    for row in sorted((row for row in rows if row.key), key=lambda row: row.key == DECISION_RECORD_KEY):
        value = XComModel.deserialize_value_primitives(row)
        if row.key == DECISION_RECORD_KEY:
            # A custom XCom backend stores only a reference here. The guard resolves it, or fails the task.
            with contextlib.suppress(DecisionRecordError):
                decisions[row.id] = parse_decision_record(row.task_id, value)
        elif decision := parse_decision(value):
            decisions[row.id] = decision
    result = _RunDecisions(_DecisionIndex(), _DecisionIndex())
    if not decisions:
        return result
    # The last attempt that decided: one that failed and was retried says nothing. Attempt ids are ordered by time.
    previous_ids = {
        (row.task_id, row.region_index): row.id
        for row in sorted(rows, key=lambda row: row.id)
        if not row.working_set and (row.state == TaskInstanceState.SUCCESS or row.id in decisions)
    }
    for row in rows:
        if not row.working_set:
            continue
        if row.state in State.finished:
            index, decision = result.current, decisions.get(row.id)
        else:
            index, decision = result.previous, decisions.get(previous_ids.get((row.task_id, row.region_index), row.id))
        if decision:
            index.add_decision(dag.task_dict[row.task_id], row.region_id, row.region_index, decision)
    return result


def _build_gate_attempts_statement() -> Executable:
    """Select every attempt of a run's gates, archived ones included, each with its decision XComs."""
    ti = TaskInstance.__table__.c
    is_gate_attempt = (
        ti.dag_id == bindparam("dag_id"),
        ti.run_id == bindparam("run_id"),
        ti.task_id.in_(bindparam("gate_ids", expanding=True)),
    )
    xcom_query = build_xcom_read_query(producer_ids=select(ti.id).where(*is_gate_attempt).correlate(None))
    xcom = xcom_entity(xcom_query)
    xcoms = (
        xcom_query.with_only_columns(xcom.task_instance_id, xcom.key, xcom.value)
        .where(xcom.key.in_((SKIPMIXIN_KEY, DECISION_RECORD_KEY)))
        .subquery()
    )
    return (
        select(ti.id, ti.task_id, ti.region_id, ti.region_index, ti.working_set, ti.state, xcoms.c.key, xcoms.c.value)
        .outerjoin(xcoms, xcoms.c.task_instance_id == ti.id)
        .where(*is_gate_attempt)
    )


_GATE_ATTEMPTS = _build_gate_attempts_statement()
