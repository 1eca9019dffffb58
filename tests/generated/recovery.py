"""Act as an operator once a case's steps are over, and require that every run then ends."""

from tests.generated import cases, checks
from tests.generated.checks import PAST_DEPENDENCY, Violation
from tests.generated.oracle import FINISHED_RUN_STATES

_FAILED_STATES = ("failed", "upstream_failed")


def finish_history(runner):
    """Stop the failures, and clear, mark or requeue until no run is unfinished."""
    runner.can_fail = False
    for target in ("dag", "backfill"):
        runner.run_step(cases.Pause(target, is_paused=False))
    cleared = set()
    while True:
        _drain_all_runs(runner)
        if not (unfinished_hours := _list_unfinished_hours(runner.snapshot)):
            return
        reasons = _check_waits(runner)
        if not (
            (runner.case.recovery == "clear" and _clear_failures(runner, cleared))
            or _mark_blockers(runner, reasons)
            or _requeue_stalling_run(runner, reasons)
        ):
            waits = {str(instance): list(names.values()) for instance, names in reasons.items()}
            runner.report([Violation("stall", f"runs {unfinished_hours} never end: {waits}")])


def _drain_all_runs(runner):
    runner.probe.expire_caches()
    runner.forget_idle_passes()
    # A run that starts and is requeued leaves the same snapshot, but changes which queued run starts next.
    change_count = None
    while runner.change_count != change_count:
        change_count = runner.change_count
        for hour, run in runner.snapshot.runs.items():
            if run.state not in FINISHED_RUN_STATES:
                runner.drain_run(hour)


def _is_cancelled(snapshot, hour):
    """Return whether the run belongs to a cancelled backfill. Airflow never starts such a run again."""
    return snapshot.runs[hour].is_backfill and snapshot.backfill.is_cancelled


def _list_unfinished_hours(snapshot):
    return [
        hour
        for hour, run in snapshot.runs.items()
        if run.state == "running" or (run.state == "queued" and not _is_cancelled(snapshot, hour))
    ]


def _check_waits(runner):
    reasons = {}
    for hour, run in runner.snapshot.runs.items():
        if run.state == "running":
            reasons |= runner.read_reasons(hour)
    for instance, names in reasons.items():
        if not names:
            runner.report([Violation("unexplained-wait", f"{instance} waits, but no dependency fails")])
    return reasons


def _clear_failures(runner, cleared):
    """Clear each failure once. One that a trigger rule causes again is left to `_mark_blockers`."""
    snapshot = runner.snapshot
    failures = [
        instance
        for instance, attempt in snapshot.attempts.items()
        if attempt.state in _FAILED_STATES and instance not in cleared and not _is_cancelled(snapshot, instance.hour)
    ]
    if failures:
        runner.trace.append(f"clear {checks.format_instances(failures)}")
        runner.clear_instances(failures)
        cleared.update(failures)
    return bool(failures)


def _mark_blockers(runner, reasons):
    """Mark blockers successful: any under "mark", and under "clear" those whose run cannot start again."""
    snapshot = runner.snapshot
    for instance in sorted(reasons):
        blockers = [
            blocker
            for blocker in runner.oracle.find_blockers(snapshot, instance, is_stock=runner.case.dag.runtime != "on")
            if runner.case.recovery == "mark"
            or snapshot.attempts[blocker].state in (*_FAILED_STATES, "removed")
            or blocker.hour not in _list_unfinished_hours(snapshot)
        ]
        if blockers:
            runner.trace.append(f"mark {checks.format_instances(blockers)} successful")
            runner.mark_instances(blockers, "success")
            runner.features.add("wait ended by marking")
            return True
    return False


def _requeue_stalling_run(runner, reasons):
    """Run `skipguard requeue`, only where the design leaves the stall to it."""
    snapshot, oracle = runner.snapshot, runner.oracle
    for instance, names in reasons.items():
        hour = instance.hour
        is_left_to_operator = runner.case.dag.runtime != "on" or (
            oracle.get_slot_count(snapshot, hour) == 1
            and oracle.has_started_work(snapshot, hour, counts_marks=True)
            and "skipguard requeue" in names.get(PAST_DEPENDENCY, "")
        )
        if is_left_to_operator and oracle.is_stalling(snapshot, hour):
            runner.trace.append(f"skipguard requeue {hour}")
            runner.probe.requeue_run(snapshot.runs[hour])
            runner.refresh_snapshot()
            runner.features.add("manual requeue")
            return True
    return False
