"""Run a case's steps on a deployment, and check each change. It imports no `policies`, so it runs on stock too."""

from collections import Counter

from tests.generated import cases, checks, workers
from tests.generated.calls import record_calls
from tests.generated.checks import Violation
from tests.generated.database import Instance, delete_runs
from tests.generated.oracle import SCHEDULABLE_STATES, Oracle

#: A history that needs more scheduler passes than this is in an infinite loop.
MAX_PASSES = 400
_EXECUTABLE_STATES = ("scheduled", "running", "deferred", "restarting")


class InvariantViolation(AssertionError):
    def __init__(self, violation):
        super().__init__(f"{violation.kind}: {violation.detail}")
        self.kind = violation.kind


class CaseRunner:
    """`probe` observes the package. Without one, as on stock Airflow, violations are only recorded."""

    def __init__(self, case, deployment, probe=None):
        self.case, self.deployment, self.probe = case, deployment, probe
        self.oracle = Oracle(case.dag, deployment.dag)
        self.violations, self.trace, self.features = [], [], set()
        self.execution_counts = Counter()
        self.can_fail = True
        self.change_count = self._pass_count = 0
        #: For each run, the snapshot in which a pass last changed nothing.
        self._idle_snapshots = {}
        self._interleaving = None
        delete_runs(deployment.connection)
        self.snapshot = deployment.read_snapshot()

    def run_steps(self):
        for step in self.case.steps:
            self.run_step(step)
        self._interleaving = None

    def run_step(self, step):
        self.trace.append(repr(step))
        deployment, backfill = self.deployment, self.snapshot.backfill
        run = self.snapshot.runs.get(getattr(step, "hour", None))
        match step:
            case cases.CreateRun() if run is None:
                deployment.create_run(step.hour, step.run_type, step.has_logical_date)
                self.features.add(f"{step.run_type} run")
            case cases.CreateBackfill() if backfill is None:
                for instance, attempt in self.snapshot.attempts.items():
                    self.oracle.record_clear(instance, attempt)
                deployment.create_backfill(step)
                self.features.add("backfill")
            case cases.CancelBackfill() if backfill and not backfill.is_cancelled:
                deployment.cancel_backfill(backfill)
                self.features.add("cancelled backfill")
            case cases.Pause() if step.target == "dag" or (backfill and not backfill.is_cancelled):
                deployment.set_paused(step.target, step.is_paused)
                self.features.update([f"paused {step.target}"] if step.is_paused else [])
            case cases.Interleave():
                self._interleaving = step
            case _ if run is not None:
                self._run_step_on_run(step, run)
        self.refresh_snapshot()

    def _run_step_on_run(self, step, run):
        match step:
            case cases.Schedule():
                self._schedule_run(step.hour)
            case cases.Drain():
                self.drain_run(step.hour, step.excluded_id)
            case cases.Start() | cases.Execute():
                for instance in self._list_executable(step.hour, step.task_id)[:1]:
                    self._execute(instance, is_start_only=isinstance(step, cases.Start))
            case cases.Clear():
                task_ids = set(step.task_ids.split())
                for task_id in step.task_ids.split() if step.downstream else ():
                    task_ids |= self.deployment.dag.task_dict[task_id].get_flat_relative_ids(upstream=False)
                states = self.snapshot.get_states(step.hour)
                selected = [key for key in states if step.index is None or key.index in (-1, step.index)]
                self.clear_instances([key for key in selected if key.task_id in task_ids])
                self.features.add("clear")
            case cases.ReadReasons():
                self.read_reasons(step.hour)
            case cases.MarkTask():
                self.mark_instances(self.snapshot.get_states(step.hour, step.task_id), step.state)
                self.features.add("marked task")
            case cases.MarkRun():
                self.deployment.mark_run(run, step.state)
                self.features.add("marked run")
            case cases.TimeOut() if run.state == "running" and not self.snapshot.is_dag_paused:
                self.deployment.expire_run(run)
                self._idle_snapshots.clear()
                self._examine_run(step.hour)
                self.features.add("timeout")

    def clear_instances(self, instances):
        for instance in instances:
            self.oracle.record_clear(instance, self.snapshot.attempts[instance])
        self.deployment.clear_attempts([self.snapshot.attempts[instance] for instance in instances])
        self.refresh_snapshot()

    def mark_instances(self, instances, state):
        self.deployment.mark_attempts([self.snapshot.attempts[instance] for instance in instances], state)
        self.refresh_snapshot()

    def drain_run(self, hour, excluded_id=""):
        while True:
            before = self.snapshot
            self._schedule_run(hour)
            changed_states = {
                state for _, state in self.snapshot.get_states(hour).items() - before.get_states(hour).items()
            }
            # The package may skip a task one pass sooner than stock Airflow, which must not reorder the workers.
            if self.case.is_compared and changed_states - {"scheduled"}:
                continue
            for instance in self._list_executable(hour):
                if instance.task_id != excluded_id and instance in self._list_executable(hour, instance.task_id):
                    self._execute(instance)
            if self.snapshot == before or self.snapshot.runs[hour].state != "running":
                return

    def forget_idle_passes(self):
        self._idle_snapshots.clear()

    def report(self, violations):
        for violation in violations:
            if self.probe:
                raise InvariantViolation(violation)
            self.violations.append(violation)

    def refresh_snapshot(self):
        before, self.snapshot = self.snapshot, self.deployment.read_snapshot()
        if self.snapshot != before:
            self.change_count += 1
            self.trace.append((before, self.snapshot))

    def read_reasons(self, hour):
        """Check and return the failed dependencies of each schedulable instance of the run."""
        reasons = {}
        for instance, state in self.snapshot.get_states(hour).items():
            if state not in SCHEDULABLE_STATES:
                continue
            before = self.snapshot
            with record_calls("set_state") as calls:
                names = reasons[instance] = self.deployment.read_reasons(before.attempts[instance])
            self.refresh_snapshot()
            self.report(checks.check_reasons(self.oracle, before, instance, names))
            # Two of Airflow's own dependencies write a state even when they are only read.
            writers = {call.caller_package for call in calls}
            if writers - {"airflow"} or (self.snapshot != before and not writers):
                self.report([Violation("read-wrote-state", f"reading the dependencies of {instance} changed a state")])
            if checks.PAST_DEPENDENCY in names:
                self.features.add("explained wait")
        return reasons

    def _schedule_run(self, hour):
        self._pass_count += 1
        if self._pass_count > MAX_PASSES:
            raise InvariantViolation(Violation("livelock", f"the runs still change after {MAX_PASSES} passes"))
        if any(self._has_free_slot(other) for other, run in self.snapshot.runs.items() if run.state == "queued"):
            self.deployment.start_queued_runs()
            self.refresh_snapshot()
        if self.snapshot.runs[hour].state == "running":
            self._examine_run(hour)

    def _has_free_slot(self, hour):
        runs = self.snapshot.runs
        count = sum(run.state == "running" and run.is_backfill == runs[hour].is_backfill for run in runs.values())
        if count >= self.oracle.get_slot_count(self.snapshot, hour):
            self.features.add("max_active_runs reached")
            return False
        return True

    def _examine_run(self, hour):
        before = self.snapshot
        if self._idle_snapshots.get(hour) == before and not self._interleaving:
            return
        examine = self.deployment.examine_paused_run if before.is_dag_paused else self.deployment.examine_run
        snapshots, vetoes = [before], []
        with record_calls("expand_mapped_task") as expansions:
            if self.probe:
                requeue_count = self.deployment.count_log_rows("skipguard_requeue")
                with self.probe.observe_pass(lambda: self._interleave(hour, snapshots)) as vetoes:
                    examine(before.runs[hour])
            else:
                examine(before.runs[hour])
        self.refresh_snapshot()
        after = self.snapshot
        if after == before:
            self._idle_snapshots[hour] = before
        for task_id, index, state, dependency in vetoes:
            instance = Instance(hour, task_id, index)
            self.report(checks.check_veto(self.oracle, [*snapshots, after], instance, state, dependency))
            self.features.add(f"veto by {dependency}")
        # Airflow expands a task once its dependencies pass, so that is a start even if it yields no instance.
        for call in expansions:
            if (instance := Instance(hour, call.task_id, -1)) in before.attempts and call.needs_expansion:
                self.report(checks.check_start(self.oracle, snapshots, instance))
        old_states = before.get_states(hour)
        for instance, state in after.get_states(hour).items():
            if old_states.get(instance) in SCHEDULABLE_STATES and state in ("scheduled", "success"):
                self.report(checks.check_start(self.oracle, snapshots, instance))
        if after.runs[hour].state == "queued":
            self.report(checks.check_requeue(self.oracle, [*snapshots, after], hour, self.read_reasons(hour)))
            if self.deployment.count_log_rows("skipguard_requeue") != requeue_count + 1:
                self.report([Violation("unlogged-requeue", f"run {hour} was requeued with no audit log row")])
            self.features.add("requeue")

    def _interleave(self, hour, snapshots):
        """Run the armed step, if it is due before the package's next statement."""
        interleaving = self._interleaving
        # The scheduler locks the run that it examines, which stops a user but not a worker.
        if not interleaving or (interleaving.step.hour == hour and not isinstance(interleaving.step, cases.Execute)):
            return
        if interleaving.statement_count:
            self._interleaving = cases.Interleave(interleaving.step, interleaving.statement_count - 1)
            return
        self._interleaving = None
        self.refresh_snapshot()
        before = self.snapshot
        self.run_step(interleaving.step)
        snapshots.append(self.snapshot)
        if self.snapshot != before:
            self.features.add("commit between statements")

    def _list_executable(self, hour, task_id=None):
        is_active = self.snapshot.runs[hour].state == "running" and not self.snapshot.is_dag_paused
        states = _EXECUTABLE_STATES if is_active else _EXECUTABLE_STATES[1:]
        return [key for key, state in self.snapshot.get_states(hour, task_id).items() if state in states]

    def _execute(self, instance, *, is_start_only=False):
        deployment, snapshot = self.deployment, self.snapshot
        attempt = snapshot.attempts[instance]
        if attempt.state == "deferred":
            workers.fire_trigger(deployment, attempt)
        elif attempt.state == "restarting":
            workers.complete_restart(deployment, attempt)
        else:
            self.oracle.record_start(attempt)
            is_named = bool(self.oracle.find_skipping_gates(snapshot, instance))
            # Only a named instance can make the guard act. The task runner cannot stop half way.
            if attempt.state == "scheduled" and (is_named or (self.case.uses_task_runner and not is_start_only)):
                self._run_task(instance, attempt, is_named)
            elif is_start_only:
                workers.set_state(deployment, attempt, "running")
            else:
                workers.write_result(deployment, instance, attempt, self._get_result(instance, attempt))
        self.refresh_snapshot()

    def _run_task(self, instance, attempt, is_named):
        results = []

        def get_result():
            results.append(self._get_result(instance, attempt))
            return results[0]

        error = workers.run_task(self.deployment, instance, attempt, get_result)
        self.features.add("task runner")
        if results and not attempt.is_resuming:
            self.report(checks.check_execution(self.oracle, self.snapshot, instance))
        if error:
            # Airflow cannot unmap a scheduled instance whose input has been cleared. A named one must still skip.
            lacks_input = workers.is_expansion_error(error) and self.oracle.lacks_expansion_input(
                self.snapshot, instance
            )
            if results or is_named or not lacks_input:
                self.report([Violation("task-error", f"{instance} raised {error!r}")])
        elif not results and (attempt.is_resuming or not is_named):
            self.report([Violation("needless-skip", f"the guard skipped {instance}")])
        elif not results:
            self.features.add("skip by the guard")

    def _get_result(self, instance, attempt):
        task = self.deployment.dag.task_dict[instance.task_id]
        first_index = 0 if task.get_needs_expansion() else 1
        position = self.execution_counts[instance] + max(instance.index - first_index, 0)
        self.execution_counts[instance] += 1
        outcomes = self.case.outcomes.get((instance.hour, instance.task_id), "").split()
        action, _, argument = (outcomes[position] if position < len(outcomes) else "succeed").partition(":")
        if instance.index > 0:
            self.features.add("loop" if first_index else "mapped task" if task.is_mapped else "mapped group")
        if action in ("skip", "defer") or (action == "fail" and self.can_fail):
            self.features.add("retry" if action == "fail" and attempt.can_retry else action)
            return workers.Result(action)
        result = workers.build_result(task, self.oracle.get_kind(task.task_id), action, argument)
        self.oracle.record_decision(instance, attempt, result.skipped_ids)
        if result.skipped_ids:
            self.features.add("gate decision")
        return result

    def format_trace(self):
        """Return the steps so far, each followed by the changes of state that it caused."""
        lines = (entry if isinstance(entry, str) else _format_changes(*entry) for entry in self.trace)
        return "\n".join(filter(None, lines))


def _format_changes(before, after):
    changes = [
        f"run {hour} {run.state}"
        for hour, run in after.runs.items()
        if hour not in before.runs or before.runs[hour].state != run.state
    ]
    changes += [
        f"{instance} {attempt.state}"
        for instance, attempt in after.attempts.items()
        if attempt.state != (before.attempts[instance].state if instance in before.attempts else None)
    ]
    return changes and f"    {', '.join(changes)}"
