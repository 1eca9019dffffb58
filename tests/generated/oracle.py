"""What the design requires of a snapshot. It imports no `policies`, and reads no decision from the database."""

from tests.generated.cases import GATE_KINDS, SHORT_CIRCUIT_KINDS

FINISHED_STATES = ("success", "skipped", "failed", "upstream_failed", "removed")
SCHEDULABLE_STATES = (None, "up_for_retry", "up_for_reschedule")
FINISHED_RUN_STATES = ("success", "failed")


def _get_awaited_ids(task):
    return {task.task_id, *(task.downstream_task_ids if task.wait_for_downstream else ())}


class Oracle:
    def __init__(self, spec, dag):
        self.spec, self.dag = spec, dag
        self._tasks = {task.id: task for task in spec.tasks}
        #: The tasks that each attempt of a gate told Airflow to skip.
        self._decisions = {}
        #: The same for the last attempt of each gate instance that succeeded.
        self._last_decisions = {}
        self._started_attempt_ids = set()

    def get_kind(self, task_id):
        return self._tasks[task_id].kind if task_id in self._tasks else "loop_gate"

    def record_start(self, attempt):
        self._started_attempt_ids.add(attempt.id)

    def record_decision(self, instance, attempt, skipped_ids):
        self._decisions[attempt.id] = self._last_decisions[instance] = skipped_ids

    def record_clear(self, instance, attempt):
        """Note that an attempt which was marked successful decided to skip nothing."""
        if attempt.state == "success" and attempt.id not in self._decisions:
            self._last_decisions.pop(instance, None)

    def find_skipping_gates(self, snapshot, instance):
        """Return the gate instances whose current decision names `instance`."""
        return [
            gate
            for gate, attempt in snapshot.attempts.items()
            if instance.task_id in self._decisions.get(attempt.id, ()) and self._is_in_scope(gate, instance)
        ]

    def find_pending_gates(self, snapshot, instance):
        """Return the cleared, unfinished gate instances whose previous attempt named `instance`."""
        return [
            gate
            for gate, skipped_ids in self._last_decisions.items()
            if instance.task_id in skipped_ids
            and gate in snapshot.attempts
            and snapshot.attempts[gate].state not in FINISHED_STATES
            and self._is_in_scope(gate, instance)
        ]

    def is_unmapped_short_circuit(self, task_id):
        return self.get_kind(task_id) in SHORT_CIRCUIT_KINDS and not self.dag.task_dict[task_id].get_needs_expansion()

    def _is_in_scope(self, gate, instance):
        """Apply a decision to its own run, and to its own map index or loop iteration only."""
        if gate.hour != instance.hour:
            return False
        gate_task, task = self.dag.task_dict[gate.task_id], self.dag.task_dict[instance.task_id]
        shares_group = not gate_task.task_group.is_root and gate_task.task_group is task.task_group
        if shares_group:
            return gate.index == instance.index
        if not gate_task.get_needs_expansion():
            return True
        # Outside a group, Airflow relates the map indexes of two tasks only across a direct dependency.
        return task.get_needs_expansion() and gate.index == instance.index and gate.task_id in task.upstream_task_ids

    def find_blockers(self, snapshot, instance, *, is_stock=False):
        """Return the instances that `instance` must wait for, by promise 2 or by Airflow's own rule."""
        task, run = self.dag.task_dict[instance.task_id], snapshot.runs[instance.hour]
        if not task.depends_on_past or run.is_first_of_backfill:
            return []
        if not run.has_logical_date and (is_stock or self.spec.schedule != "asset"):
            return []
        hours = self._list_earlier_hours(snapshot, instance.hour)
        start_hour = self._tasks[instance.task_id].start_hour if run.has_logical_date else 0
        if not hours or (self.spec.catchup and hours[0] < start_hour):
            return []
        awaited_ids = _get_awaited_ids(task)
        if is_stock:
            states = snapshot.get_states(hours[0]).items()
            return [key for key, state in states if key.task_id in awaited_ids and state not in ("success", "skipped")]
        first_hour = max(start_hour, snapshot.backfill.first_hour if run.is_backfill else 0)
        for hour in (hours[0], *(hour for hour in hours[1:] if hour >= first_hour)):
            states = self._get_executable_states(snapshot, hour)
            blockers = [key for key, state in states.items() if key.task_id in awaited_ids and state != "success"]
            # `wait_for_downstream` checks the previous run, as on stock Airflow, and the last executable one.
            if any(key.task_id == task.task_id for key in states) or (blockers and hour == hours[0]):
                return blockers
        return []

    def may_have_cached_blocker(self, snapshot, instance):
        """Return whether any earlier run has an instance that would block, were it the last executable one."""
        task = self.dag.task_dict[instance.task_id]
        return any(
            state != "success" and key.task_id in _get_awaited_ids(task)
            for hour in self._list_earlier_hours(snapshot, instance.hour)
            for key, state in self._get_executable_states(snapshot, hour).items()
        )

    def _list_earlier_hours(self, snapshot, hour):
        """Return the runs before the one at `hour`, the latest first."""
        runs = snapshot.runs
        keys = {
            other_hour: other_hour if run.has_logical_date else (run.run_after, run.id)
            for other_hour, run in runs.items()
            if run.has_logical_date == runs[hour].has_logical_date
            and (other_hour == hour or not (self.spec.catchup and run.run_type == "manual"))
        }
        return sorted((other for other in keys if keys[other] < keys[hour]), key=keys.get, reverse=True)

    def _get_executable_states(self, snapshot, hour):
        is_finished = snapshot.runs[hour].state in FINISHED_RUN_STATES
        return {
            instance: state
            for instance, state in snapshot.get_states(hour).items()
            if state not in ("skipped", "removed") and not (state is None and is_finished)
        }

    def lacks_expansion_input(self, snapshot, instance):
        """Return whether `instance` is expanded over a task whose current attempt has not succeeded."""
        source_id = self._tasks[instance.task_id].expand if instance.task_id in self._tasks else ""
        return source_id in self._tasks and set(snapshot.get_states(instance.hour, source_id).values()) != {"success"}

    def get_slot_count(self, snapshot, hour):
        return snapshot.backfill.max_active_runs if snapshot.runs[hour].is_backfill else self.spec.max_active_runs

    def is_stalling(self, snapshot, hour):
        """Return whether all slots of the run are taken, and the oldest unfinished run that shares them is queued."""
        # A run with no logical date sorts by its `run_after`, which is an even hour.
        rivals = sorted(
            (other_hour if run.has_logical_date else other_hour - other_hour % 2, run.id, run.state)
            for other_hour, run in snapshot.runs.items()
            if run.is_backfill == snapshot.runs[hour].is_backfill and run.state not in FINISHED_RUN_STATES
        )
        states = [state for *_, state in rivals]
        return states.count("running") >= self.get_slot_count(snapshot, hour) and states[0] == "queued"

    def has_started_work(self, snapshot, hour, *, counts_marks=False):
        """Return whether a task other than a gate or an EmptyOperator has run in the run, and not been cleared."""
        states = ("up_for_retry", "success", "failed") if counts_marks else ("up_for_retry",)
        return any(
            attempt.id in self._started_attempt_ids or attempt.state in states
            for instance, attempt in snapshot.attempts.items()
            if instance.hour == hour and self.get_kind(instance.task_id) not in (*GATE_KINDS, "empty")
        )
