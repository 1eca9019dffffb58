"""Fixed cases: one for each rule of the mechanism, and each shrunk case that has found a fault."""

from dataclasses import replace

from tests.generated.cases import (
    CancelBackfill,
    Case,
    Clear,
    CreateBackfill,
    CreateRun,
    Dag,
    Drain,
    Execute,
    Interleave,
    MarkTask,
    Pause,
    ReadReasons,
    Schedule,
    Start,
    Task,
    TimeOut,
)


def drain_runs(*hours, **options):
    """Return the steps that create and drain each run in turn."""
    return tuple(step for hour in hours for step in (CreateRun(hour, **options), Drain(hour)))


def skip_run(hour):
    return CreateRun(hour), MarkTask(hour, "a", "skipped")


GATE = Task("a", kind="short_circuit")
#: Airflow does not apply the decision of `a` to `c` again, because `c` is not directly downstream.
CHAIN = (GATE, Task("b", "a"), Task("c", "b", trigger_rule="none_failed"))
GROUPED_CHAIN = tuple(replace(task, in_group=True) for task in CHAIN)
CLEAR_CHAIN_END = (*drain_runs(0), Clear(0, "c"))
CLOSE = {(0, "a"): "close"}

ORDERED = Task("a", past="depends_on_past")
FAIL = {(0, "a"): "fail"}
ASSET_RUN = {"run_type": "asset_triggered", "has_logical_date": False}
#: Under `FAIL`, stock Airflow lets run 2 overtake run 0.
OVERTAKE = (*drain_runs(0), *skip_run(1), *drain_runs(2))
#: Run 1 waits in a slot for run 0, which is then cleared.
STALL = (*drain_runs(0, 1), Clear(0, "a"))
#: Runs 1 and 2 take both slots. `b` is independent of `a`.
TWO_SLOTS = Dag((ORDERED, Task("b")), max_active_runs=2)

RULE_CASES = {
    "cleared below a gate": Case(Dag(CHAIN), CLEAR_CHAIN_END, CLOSE),
    "scheduler lacks the package": Case(Dag(CHAIN, runtime="worker"), CLEAR_CHAIN_END, CLOSE),
    "reasons are read after a clear": Case(Dag(CHAIN), (*CLEAR_CHAIN_END, ReadReasons(0)), CLOSE),
    "gate runs again and opens": Case(Dag(CHAIN), (*drain_runs(0), Clear(0, "a", downstream=True)), CLOSE),
    "cleared while the gate is unfinished": Case(Dag(CHAIN), (*drain_runs(0), Clear(0, "a c")), CLOSE),
    "gate closes above a running task": Case(
        Dag(CHAIN),
        (CreateRun(0), Drain(0, "c"), Start(0, "c"), Clear(0, "a"), Drain(0, "c")),
        {(0, "a"): "succeed close"},
    ),
    "gate closes above a deferred task": Case(
        Dag(GROUPED_CHAIN[:2], group="mapped"),
        (CreateRun(0), Drain(0, "b"), Execute(0, "b"), Clear(0, "a", index=0), Drain(0, "b"), *[Execute(0, "b")] * 2),
        {(0, "a"): "succeed close", (0, "b"): "defer"},
    ),
    "one map index closes": Case(Dag(GROUPED_CHAIN, group="mapped"), drain_runs(0), CLOSE, is_compared=True),
    "scheduler lacks the package, below a loop": Case(
        Dag((*GROUPED_CHAIN[:2], CHAIN[2]), group="loop", runtime="worker"),
        CLEAR_CHAIN_END,
        {(0, "a"): "succeed close"},
    ),
    "second iteration closes": Case(
        Dag(GROUPED_CHAIN, group="loop"),
        (*drain_runs(0), Clear(0, "c", index=2), Drain(0), Clear(0, "c", index=1)),
        {(0, "a"): "succeed close"},
    ),
    "skip after a failure": Case(Dag((ORDERED,)), OVERTAKE, FAIL),
    "skip after a failure, under guard": Case(Dag((ORDERED,), runtime="guard"), OVERTAKE, FAIL, is_compared=True),
    "timeout after a failure": Case(Dag((ORDERED,)), (*drain_runs(0, 1), TimeOut(1), *drain_runs(2)), FAIL),
    "one map index fails": Case(Dag((replace(ORDERED, expand="literal"),)), OVERTAKE, FAIL),
    "a map index is removed": Case(
        Dag((Task("a"), Task("b", "a", past="depends_on_past", expand="a"))),
        (*drain_runs(0), Clear(0, "a b"), Drain(0), *drain_runs(1)),
        {(0, "a"): "items:2 items:1"},
    ),
    "cancelled backfill after a failure": Case(
        Dag((ORDERED,)), (*drain_runs(0), CreateBackfill(1, 1, 1, "failed"), CancelBackfill(), *drain_runs(2)), FAIL
    ),
    "cancelled backfill": Case(Dag((ORDERED,)), (CreateBackfill(0, 0, 1, "failed"), CancelBackfill(), *drain_runs(1))),
    "manual run fails under catchup": Case(
        Dag((ORDERED,), catchup=True), (*drain_runs(0, run_type="manual"), *drain_runs(1)), FAIL
    ),
    "runs are created out of order": Case(Dag((ORDERED,)), drain_runs(1, 0, 2), {(1, "a"): "fail"}),
    "failure before the start date": Case(
        Dag((replace(ORDERED, start_hour=1),), catchup=True),
        (CreateBackfill(0, 0, 1, "failed"), Drain(0), *drain_runs(1, 2)),
        {**FAIL, (1, "a"): "skip"},
    ),
    "failure before a backfill": Case(
        Dag((ORDERED,)),
        (*drain_runs(0), CreateBackfill(1, 2, 2, "failed"), Drain(1), Drain(2)),
        {**FAIL, (1, "a"): "skip"},
    ),
    "asset runs": Case(Dag((ORDERED,), schedule="asset"), drain_runs(0, 1, **ASSET_RUN), FAIL),
    "manual runs with no logical date": Case(
        Dag((ORDERED,)), drain_runs(0, 1, run_type="manual", has_logical_date=False), FAIL, is_compared=True
    ),
    "downstream task fails before a skip": Case(
        Dag((Task("a", past="wait_for_downstream"), Task("b", "a"))),
        (*drain_runs(0), *skip_run(1), Drain(1), *drain_runs(2)),
        {(0, "b"): "fail"},
    ),
    # The package reads the previous run, and then searches. A third statement would miss the failure in run 0.
    "skip is committed during the search": Case(
        Dag((ORDERED,)),
        (
            *drain_runs(0, 1, 2, 3),
            MarkTask(0, "a", "failed"),
            MarkTask(1, "a", "failed"),
            MarkTask(2, "a", "skipped"),
            Clear(3, "a"),
            Interleave(MarkTask(1, "a", "skipped"), statement_count=2),
            Schedule(3),
        ),
    ),
    "cached blocker is marked successful": Case(
        Dag((ORDERED,)), (*OVERTAKE, MarkTask(0, "a", "success"), Schedule(2)), FAIL
    ),
    "later instance is marked successful": Case(
        Dag((ORDERED,)),
        (*drain_runs(0), *skip_run(1), *skip_run(2), *drain_runs(3), MarkTask(1, "a", "success"), ReadReasons(3)),
        FAIL,
        recovery="mark",
    ),
    "earlier success is cleared": Case(
        Dag((ORDERED,)), (*drain_runs(0, 1, 2), Clear(0, "a"), Clear(2, "a"), Schedule(2)), {(1, "a"): "skip"}
    ),
    "stall with one slot": Case(Dag((ORDERED,), max_active_runs=1), STALL, FAIL),
    "stall with one slot, after work": Case(replace(TWO_SLOTS, max_active_runs=1), STALL, FAIL),
    "stall in a paused DAG": Case(Dag((ORDERED,), max_active_runs=1), (*STALL, Pause("dag"), Schedule(1)), FAIL),
    "stall in a backfill": Case(Dag((ORDERED,)), (CreateBackfill(0, 1, 1, "failed"), *STALL), FAIL),
    "stall in a paused backfill": Case(
        Dag((ORDERED,)), (CreateBackfill(0, 1, 1, "failed"), *STALL, Pause("backfill"), Schedule(1)), FAIL
    ),
    "stall behind a manual run": Case(Dag((ORDERED,), max_active_runs=1), (CreateRun(0, "manual"), *STALL), FAIL),
    "later run starts first": Case(Dag((ORDERED,), max_active_runs=1), (CreateRun(0, "manual"), CreateRun(1))),
    "blocker succeeds during the requeue": Case(
        Dag((ORDERED,), max_active_runs=1),
        (CreateRun(0, "manual"), CreateRun(1), Interleave(MarkTask(0, "a", "success")), Schedule(1)),
    ),
    "stall with a ready task": Case(
        TWO_SLOTS, (*drain_runs(0, 1), CreateRun(2), Schedule(1), Clear(0, "a"), Schedule(2), Schedule(2)), FAIL
    ),
    "clear with a free slot": Case(
        Dag((ORDERED,), max_active_runs=2), (*drain_runs(0, 1), Interleave(Clear(0, "a"), 0), Schedule(1)), FAIL
    ),
    "stall while a failure propagates": Case(
        replace(TWO_SLOTS, tasks=(*TWO_SLOTS.tasks, Task("c", "b"), Task("d", "c", trigger_rule="all_done"))),
        (*drain_runs(0, 1), CreateRun(2), Schedule(2), Execute(2, "b"), Clear(0, "a"), Schedule(2)),
        {**FAIL, (2, "b"): "fail"},
    ),
    "cleared gate fails one try": Case(
        Dag((replace(GATE, retries=1), *CHAIN[1:])),
        (*drain_runs(0), Clear(0, "a c"), Schedule(0), Execute(0, "a"), Schedule(0)),
        {(0, "a"): "close fail close"},
    ),
    **{
        f"stall with one slot, below {description}": Case(
            Dag((Task("b", kind=kind), replace(ORDERED, upstream="b")), max_active_runs=1), STALL, FAIL
        )
        for kind, description in (("short_circuit", "a gate"), ("empty", "an EmptyOperator"))
    },
    "stall behind a run that was created later": Case(Dag((ORDERED,), max_active_runs=1), (CreateRun(1), *STALL), FAIL),
    "clear with a free slot, beside a backfill": Case(
        Dag((ORDERED,), max_active_runs=2),
        (*drain_runs(0, 1), CreateBackfill(2, 2, 1, "failed"), Schedule(2), Interleave(Clear(0, "a"), 0), Schedule(1)),
        FAIL,
    ),
    "backfill run is cleared while another run waits": Case(
        Dag((ORDERED,), max_active_runs=1),
        (CreateBackfill(0, 0, 1, "failed"), *drain_runs(0), CreateRun(1), Interleave(Clear(0, "a"), 0), Schedule(1)),
        FAIL,
    ),
    "skip after an upstream failure": Case(
        Dag((Task("b"), replace(ORDERED, upstream="b"))), OVERTAKE, {(0, "b"): "fail"}
    ),
    "skip after an instance that has not started": Case(
        Dag((Task("b"), replace(ORDERED, upstream="b"))), (CreateRun(0), Schedule(0), *skip_run(1), *drain_runs(2))
    ),
    "skip replaces a success after a failure": Case(
        Dag((ORDERED,)),
        (*drain_runs(0, 1), MarkTask(0, "a", "failed"), Clear(1, "a"), MarkTask(1, "a", "skipped"), *drain_runs(2)),
    ),
    "asset runs are created out of order": Case(
        Dag((ORDERED,), schedule="asset"), drain_runs(2, 0, 4, **ASSET_RUN), {(2, "a"): "fail"}
    ),
    "asset run after a failed run with a logical date": Case(
        Dag((ORDERED,), schedule="asset"),
        (*drain_runs(0, run_type="asset_triggered"), *drain_runs(2, **ASSET_RUN)),
        FAIL,
    ),
}

#: Shrunk histories that have failed a check.
FAULT_CASES = {
    "the input of a scheduled map index is cleared": Case(
        Dag((Task("a"), Task("b", expand="a"))),
        (CreateRun(0), Drain(0, "b"), Clear(0, "a"), Execute(0, "b")),
        uses_task_runner=True,
    ),
    "cleared below a branch in a loop, with no package in the scheduler": Case(
        Dag((Task("b", kind="branch", in_group=True), Task("c", "b", in_group=True)), group="loop", runtime="worker"),
        (*drain_runs(0), Clear(0, "c")),
        {(0, "b"): "close"},
    ),
    "stock Airflow expands a task ahead of an earlier asset run": Case(
        Dag((Task("b"), Task("c", trigger_rule="always", past="wait_for_downstream", expand="b")), schedule="asset"),
        (CreateRun(0, has_logical_date=False), CreateRun(2, has_logical_date=False), Drain(2)),
        is_compared=True,
    ),
    "reading the dependencies of a task whose mapped input is skipped": Case(
        Dag((GATE, Task("b", "a"), Task("c", in_group=True)), group="mapped", group_expand="b"),
        (CreateRun(0), Schedule(0), Execute(0, "a"), Clear(0, "a c"), ReadReasons(0)),
        {(0, "a"): "close"},
    ),
    "stall with one slot, after a failed try": Case(
        Dag((replace(ORDERED, retries=1),), max_active_runs=1),
        (*drain_runs(0), CreateRun(1), Schedule(1), Execute(1, "a"), Clear(0, "a"), Schedule(1)),
        {(1, "a"): "fail"},
    ),
    "cleared while the gate is running": Case(
        Dag(CHAIN),
        (*drain_runs(0), Clear(0, "a"), Schedule(0), Start(0, "a"), Clear(0, "c"), Schedule(0)),
        {(0, "a"): "close close"},
    ),
    "outer gate closes above an open one": Case(
        Dag((GATE, Task("b", "a", "short_circuit", past="depends_on_past"), Task("c", "b"))),
        (*drain_runs(0, 1), Clear(0, "b"), Clear(1, "a"), Drain(1), Clear(1, "c"), Drain(1)),
        {(1, "a"): "succeed close"},
    ),
    "a trigger rule skips the ordered task": Case(
        Dag((Task("a"), Task("b", "a", trigger_rule="one_failed", past="depends_on_past"))),
        drain_runs(0, 1, 2),
        {(0, "a"): "fail", (0, "b"): "fail", (2, "a"): "fail"},
    ),
    "a trigger rule skips scheduled instances": Case(
        Dag((Task("a"), Task("b", "a", trigger_rule="one_failed", expand="literal"), Task("c", "b"))),
        (CreateRun(0), Drain(0, "b"), Clear(0, "a")),
        FAIL,
    ),
    "a mapped gate skips a scheduled instance": Case(
        Dag((GROUPED_CHAIN[0], Task("b", "a", trigger_rule="one_done", in_group=True)), group="mapped"),
        drain_runs(0),
        {(0, "a"): "close close"},
        is_compared=True,
    ),
    "an instance is scheduled before its mapped gate closes": Case(
        Dag(
            (replace(GATE, expand="literal"), Task("b", "a"), Task("c", "a", trigger_rule="one_done", expand="literal"))
        ),
        drain_runs(0),
        {(0, "a"): "close close"},
        is_compared=True,
    ),
    "a mapped branch skips a task whose upstream has failed": Case(
        Dag((Task("a"), Task("b", kind="branch", in_group=True), Task("c", "a b", in_group=True)), group="mapped"),
        (CreateRun(0), Drain(0, "b"), Drain(0)),
        {**FAIL, (0, "b"): "close close"},
        is_compared=True,
    ),
}

BRANCH = Task("a", kind="branch", is_exclusive=True)

#: The rule that reports an error, and the DAG.
LINT_ERROR_DAGS = {
    "a join of two branch paths": ("never-runs", Dag((BRANCH, Task("b", "a"), Task("c", "a"), Task("d", "b c")))),
    "a failure that needs another upstream of it": (
        "never-runs",
        Dag(
            (
                Task("a"),
                Task("b", "a", trigger_rule="all_failed"),
                Task("c", "b", trigger_rule="all_failed"),
                Task("d", "c", trigger_rule="one_failed"),
                Task("e", "c d"),
            )
        ),
    ),
    "an upstream task expands over the task that must fail": (
        "never-runs",
        Dag(
            (
                Task("a"),
                Task("b", "a", trigger_rule="all_failed", expand="a"),
                Task("c", "b", trigger_rule="all_failed"),
                Task("d", "b c"),
            )
        ),
    ),
    "one upstream task fails through the other": (
        "never-runs",
        Dag(
            (
                BRANCH,
                Task("b", "a"),
                Task("c", "a b", trigger_rule="none_failed_min_one_success"),
                Task("d", "a b", trigger_rule="all_failed"),
                Task("e", "c d"),
            )
        ),
    ),
    "a misspelt trigger rule below a branch": (
        "unknown-trigger-rule",
        Dag((BRANCH, Task("b", "a", trigger_rule="all_sucess", expand="literal"), Task("c", "a"))),
    ),
    "a sensor that starts only after a failure": (
        "deadlock",
        Dag((Task("a"), Task("b", "a", "sensor", "all_failed", target_id="c"), Task("c", "b"))),
    ),
    "a misspelt trigger rule": (
        "unknown-trigger-rule",
        Dag((Task("a"), Task("b", "a", trigger_rule="all_sucess", expand="literal"))),
    ),
    "a sensor waits for its downstream task": (
        "deadlock",
        Dag((Task("a", kind="sensor", target_id="b"), Task("b", "a"))),
    ),
}
