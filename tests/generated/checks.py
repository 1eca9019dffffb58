"""Compare what happened with what the oracle requires. Each function yields the violations that it finds."""

from typing import NamedTuple

from tests.generated.oracle import FINISHED_STATES, SCHEDULABLE_STATES

GATE_DEPENDENCY = "Gate Decision (skipguard)"
PAST_DEPENDENCY = "Previous Dagrun State (skipguard)"
STOCK_PAST_DEPENDENCY = "Previous Dagrun State"


class Violation(NamedTuple):
    #: A short name that shrinking preserves.
    kind: str
    detail: str


def format_instances(instances):
    return ", ".join(map(str, instances))


def check_execution(oracle, snapshot, instance):
    """Check a task instance whose code starts."""
    if gates := oracle.find_skipping_gates(snapshot, instance):
        yield Violation("skipped-task-ran", f"{instance} ran, although {format_instances(gates)} skipped it")


def check_start(oracle, snapshots, instance):
    """Check an instance that a pass has scheduled. It must be permitted in one of the `snapshots` that the pass saw."""
    runtime = oracle.spec.runtime
    if all(blockers := [oracle.find_blockers(each, instance, is_stock=runtime != "on") for each in snapshots]):
        yield Violation("order", f"{instance} started ahead of {format_instances(blockers[0])}")
    if runtime == "worker":
        return
    if all(gates := [oracle.find_skipping_gates(each, instance) for each in snapshots]):
        yield Violation("skipped-task-scheduled", f"{instance} started, although {gates[0][0]} skipped it")
    pending = [
        [gate for gate in oracle.find_pending_gates(each, instance) if oracle.is_unmapped_short_circuit(gate.task_id)]
        for each in snapshots
    ]
    if all(pending):
        yield Violation("pending-gate", f"{instance} started before the cleared {pending[0][0]} decided again")


def check_veto(oracle, snapshots, instance, state, dependency):
    """Check that the package had a cause to skip or delay `instance`, which was in `state`."""
    if state not in SCHEDULABLE_STATES:
        yield Violation("active-task-vetoed", f"{dependency} failed for {instance}, which is {state}")
    if dependency == PAST_DEPENDENCY and oracle.spec.runtime != "on":
        yield Violation("runtime-ignored", f"{dependency} failed for {instance}")
    if dependency == PAST_DEPENDENCY and not any(oracle.may_have_cached_blocker(each, instance) for each in snapshots):
        yield Violation("needless-wait", f"{dependency} failed for {instance}, although all earlier runs succeeded")
    if dependency == GATE_DEPENDENCY and not any(
        oracle.find_skipping_gates(each, instance) or oracle.find_pending_gates(each, instance) for each in snapshots
    ):
        yield Violation("needless-skip", f"{dependency} failed for {instance}, which no decision names")


def check_requeue(oracle, snapshots, hour, reasons):
    """Check a run that a pass has requeued. `reasons` are the failed dependencies of its schedulable instances."""
    before, *_, after = snapshots
    states = after.get_states(hour).values()
    conditions = {
        "runtime is on": oracle.spec.runtime == "on",
        "the DAG is not paused": not after.is_dag_paused,
        "the backfill is not paused": not (after.runs[hour].is_backfill and after.backfill.is_paused),
        "an instance fails only the past dependency": any(
            names.keys() <= {PAST_DEPENDENCY, STOCK_PAST_DEPENDENCY} for names in reasons.values()
        ),
        # A commit that ends a wait during the pass is equivalent to one directly after it.
        "no instance is ready": all(names or oracle.find_blockers(before, key) for key, names in reasons.items()),
        "no instance is active": all(state in FINISHED_STATES + SCHEDULABLE_STATES for state in states),
        "the run stalls an earlier one": any(oracle.is_stalling(each, hour) for each in snapshots[:-1]),
        "two runs cannot interleave": oracle.get_slot_count(after, hour) > 1
        or not oracle.has_started_work(after, hour),
    }
    for condition, is_met in conditions.items():
        if not is_met:
            yield Violation("needless-requeue", f"run {hour} was requeued, but it is false that {condition}")


def check_reasons(oracle, snapshot, instance, reasons):
    """Check the `reasons` that Airflow's API shows for a schedulable instance."""
    for dependency in reasons.keys() & {GATE_DEPENDENCY, PAST_DEPENDENCY}:
        yield from check_veto(oracle, [snapshot], instance, snapshot.attempts[instance].state, dependency)
    if oracle.find_skipping_gates(snapshot, instance):
        return
    is_stock = oracle.spec.runtime != "on"
    blockers = oracle.find_blockers(snapshot, instance, is_stock=is_stock)
    reason = reasons.get(PAST_DEPENDENCY) or reasons.get(STOCK_PAST_DEPENDENCY)
    if reason and not blockers:
        yield Violation("needless-wait", f"nothing blocks {instance}, but: {reason}")
    if blockers and not is_stock and not any(_is_named(snapshot, blocker, reason or "") for blocker in blockers):
        yield Violation("wrong-reason", f"{instance} waits for {format_instances(blockers)}, but: {reasons}")


def _is_named(snapshot, blocker, reason):
    state = snapshot.attempts[blocker].state
    return (
        f"`{snapshot.runs[blocker.hour].run_id}`" in reason
        and (f"`{blocker.task_id}`" in reason or f"`{blocker.task_id}[{blocker.index}]`" in reason)
        and (f"`{state}`" if state else "not started") in reason
    )
