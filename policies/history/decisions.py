"""Read the decisions of a run's gates through the XCom backend, and exempt task instances from them."""

from collections.abc import Collection, Mapping
from functools import cached_property

from policies.airflow_compat.metadata import xcoms
from policies.airflow_compat.metadata.orm import State, TaskInstance, TaskInstanceState
from policies.history.results import HistoryError
from policies.history.runs import Run
from policies.model.decisions import SKIPMIXIN_KEY, Decision, format_instance_label, get_gate_map_index, parse_decision
from policies.model.stored_formats import DECISION_RECORD_KEY, build_decision_record, parse_decision_record

DECISION_KEYS = (DECISION_RECORD_KEY, SKIPMIXIN_KEY)


def load_decision(
    dag_id: str, run_id: str, gate_id: str, stored_values: Mapping[str, object], downstream_ids: Collection[str]
) -> Decision:
    """Return the decision in a gate's XComs. `skipped` includes the `downstream_ids` that a branch did not follow."""
    key = DECISION_RECORD_KEY if DECISION_RECORD_KEY in stored_values else SKIPMIXIN_KEY
    try:
        value = xcoms.load_value(key, stored_values[key])
        if key == DECISION_RECORD_KEY:
            return parse_decision_record(gate_id, value)
    except Exception as error:  # An XCom backend can raise anything.
        raise HistoryError(
            f"Cannot read the decision of gate {gate_id!r} in run {run_id!r} of DAG {dag_id!r}: "
            f"{type(error).__name__}: {error}"
        ) from error
    decision = parse_decision(value) or Decision()
    task_ids = {*decision.skipped, *downstream_ids}
    return Decision(
        frozenset(each for each in task_ids if decision.skips(each, -1, is_direct_downstream=each in downstream_ids))
    )


def get_force_note(decision: Decision, task_id: str, map_index: int) -> str | None:
    return decision.forced.get(format_instance_label(task_id, map_index)) or decision.forced.get(task_id)


class RunDecisions:
    """The current decisions in one run."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._decisions: dict[TaskInstance, Decision] = {}

    @cached_property
    def _stored_values(self) -> dict[TaskInstance, dict[str, object]]:
        run = self._run
        values = xcoms.read_stored_values(run.database.session, run.dag_run.dag_id, [run.dag_run.run_id], DECISION_KEYS)
        states = {*State.finished, TaskInstanceState.RUNNING}
        return {
            ti: values[ti.id] for ti in run.get_instances(run.dag.task_dict) if ti.id in values and ti.state in states
        }

    def _get_decision(self, gate: TaskInstance) -> Decision:
        if gate not in self._decisions:
            downstream_ids = self._run.get_task(gate).downstream_task_ids
            values = self._stored_values[gate]
            self._decisions[gate] = load_decision(gate.dag_id, gate.run_id, gate.task_id, values, downstream_ids)
        return self._decisions[gate]

    def _find_naming_gates(self, ti: TaskInstance) -> list[TaskInstance]:
        run, task, map_index = self._run, self._run.get_task(ti), self._get_map_index(ti)
        gate_ids = {gate.task_id for gate in self._stored_values if ti.task_id in self._get_decision(gate).skipped}
        gates = [gate for gate in run.get_upstream_instances(ti, gate_ids) if gate in self._stored_values]
        return [
            gate
            for gate in gates
            if ti.task_id in self._get_decision(gate).skipped
            and get_gate_map_index(run.get_task(gate), task, map_index) == self._get_map_index(gate)
        ]

    def _get_map_index(self, ti: TaskInstance) -> int:
        return self._run.database.resolver.public_map_index(ti)

    def find_skipping_gates(self, ti: TaskInstance, map_index: int | None = None) -> list[TaskInstance]:
        """Return the gates whose decision skips `ti`, or the `map_index` to which `ti` will expand."""
        map_index = self._get_map_index(ti) if map_index is None else map_index
        return [
            gate
            for gate in self._find_naming_gates(ti)
            if self._get_decision(gate).skips(ti.task_id, map_index, is_direct_downstream=False)
        ]

    def get_force_note(self, ti: TaskInstance) -> str | None:
        """Return who exempted `ti` from a current decision, when and why."""
        decisions = map(self._get_decision, self._find_naming_gates(ti))
        return next(
            filter(None, (get_force_note(each, ti.task_id, self._get_map_index(ti)) for each in decisions)), None
        )

    def exempt_instances(self, gate: TaskInstance, map_indexes: Mapping[TaskInstance, int], note: str) -> None:
        """Exempt each task instance at its map index. An unexpanded one at index -1 is exempt at every index."""
        decision = self._get_decision(gate)
        forced = {format_instance_label(ti.task_id, index): note for ti, index in map_indexes.items()}
        decision = decision._replace(forced={**decision.forced, **forced})
        task_ids = {ti.task_id for ti in map_indexes}
        session, gate_index = self._run.database.session, self._get_map_index(gate)
        try:
            # Airflow's own check reads `skipmixin_key` only, and would skip the task again.
            stored = self._stored_values[gate].get(SKIPMIXIN_KEY)
            if stored is not None and (listed := parse_decision(xcoms.load_value(SKIPMIXIN_KEY, stored))):
                value = (
                    {"skipped": sorted(listed.skipped - task_ids)} if listed.skipped or listed.followed is None else {}
                )
                if listed.followed is not None:
                    value["followed"] = sorted(
                        listed.followed | (task_ids & self._run.get_task(gate).downstream_task_ids)
                    )
                xcoms.store_value(session, gate, gate_index, SKIPMIXIN_KEY, value)
            xcoms.store_value(session, gate, gate_index, DECISION_RECORD_KEY, build_decision_record(decision))
        except Exception as error:  # An XCom backend can raise anything.
            raise HistoryError(
                f"Cannot write the decision of gate {gate.task_id!r}: {type(error).__name__}: {error}"
            ) from error
        self._decisions[gate] = decision
