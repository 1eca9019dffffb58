"""Find the attempts that started while a gate's decision skipped them."""

from collections.abc import Iterator
from datetime import datetime
from uuid import UUID

from policies.airflow_compat.metadata.orm import enclosing_loop
from policies.history.audit.findings import Finding
from policies.history.audit.records import Attempt, Position, RunRecord, iterate_started
from policies.history.decisions import get_force_note, load_decision
from policies.model.decisions import format_instance_label, get_gate_map_index
from policies.model.stored_formats import DECISION_RECORD_KEY, parse_force_time


def find_gate_violations(run: RunRecord, guarded_since: datetime | None) -> list[Finding]:
    """Report each attempt once. `guarded_since` is when a scheduler first started with skipguard."""
    findings: dict[UUID, Finding] = {}
    for by_position in run.attempts.values():
        for position, attempts in by_position.items():
            for index, gate in enumerate(attempts):
                if gate.id in run.decision_values and gate.state == "success":
                    # Archiving an attempt is its last update.
                    end_times = [later.start_date for later in attempts[index + 1 :]]
                    end_times.append(None if gate.working_set else gate.updated_at)
                    end_time = min(filter(None, end_times), default=None)
                    for finding in _check_decision(run, gate, position, end_time, guarded_since):
                        if finding.kind != "forced" or finding.attempt.id not in findings:
                            findings[finding.attempt.id] = finding
    return list(findings.values())


def _check_decision(
    run: RunRecord, gate: Attempt, gate_position: Position, end_time: datetime | None, guarded_since: datetime | None
) -> Iterator[Finding]:
    values = run.decision_values[gate.id]
    gate_task = run.dag.task_dict.get(gate.task_id) if run.dag else None
    downstream_ids = gate_task.downstream_task_ids if gate_task else ()
    decision = load_decision(run.dag_id, run.run_id, gate.task_id, values, downstream_ids)
    label = format_instance_label(gate.task_id, gate_position.map_index)
    for task_id in sorted(decision.skipped):
        for position, attempts in run.attempts.get(task_id, {}).items():
            for attempt, start in iterate_started(attempts):
                if gate.end_date is None or start < gate.end_date or (end_time and end_time < start):
                    continue
                if not _is_in_scope(run, gate.task_id, gate_position, task_id, position):
                    continue
                note = get_force_note(decision, task_id, position.map_index)
                if note and start >= (parse_force_time(note) or start):
                    yield Finding("forced", attempt, position, f"gate {label!r} skipped it; {note}", {"gate": label})
                    continue
                # The guard runs inside the attempt, and fails the attempt if it cannot read a decision.
                is_guarded = DECISION_RECORD_KEY in values or (guarded_since is not None and guarded_since <= start)
                was_retried = attempt.state == "failed" and attempts[-1].state != "failed"
                if not (is_guarded and (was_retried or attempt.state in ("running", "up_for_retry"))):
                    message = f"ran although gate {label!r} skipped it"
                    yield Finding("ran-against-gate", attempt, position, message, {"gate": label})


def _is_in_scope(run: RunRecord, gate_id: str, gate_position: Position, task_id: str, position: Position) -> bool:
    gate, task = (run.dag.task_dict.get(each) if run.dag else None for each in (gate_id, task_id))
    if gate is None or task is None:
        return gate_position.map_index < 0
    if enclosing_loop(gate) is enclosing_loop(task) and gate_position.iteration != position.iteration:
        return False
    return get_gate_map_index(gate, task, position.map_index) == gate_position.map_index
