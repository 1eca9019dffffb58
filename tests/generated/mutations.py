"""Break one rule of the mechanism at a time, by editing the source of a module in memory."""

import contextlib
import importlib
import inspect
import sys
from typing import NamedTuple
from unittest import mock


class Mutation(NamedTuple):
    #: The key in `RULE_CASES` of a case that detects it, and the kind of the violation.
    case_name: str
    violation_kind: str
    #: A module of `policies`, and the replacement for each piece of its source.
    module_name: str
    replacements: dict[str, str]


@contextlib.contextmanager
def apply_mutation(mutation):
    module = importlib.import_module(f"policies.{mutation.module_name}")
    source = inspect.getsource(module)
    for old, new in mutation.replacements.items():
        assert source.count(old) == 1, f"{module.__name__} must contain {old!r} exactly once; update the mutation"
        source = source.replace(old, new)
    originals = dict(vars(module))
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(vars(module)))
        exec(compile(source, module.__file__, "exec"), vars(module))
        # Rebind the names that other modules have imported from it.
        for importer in [each for name, each in sys.modules.items() if name.startswith("policies.")]:
            for name, value in list(vars(importer).items()):
                if callable(value) and originals.get(name) is value and getattr(module, name) is not value:
                    stack.enter_context(mock.patch.object(importer, name, getattr(module, name)))
        yield


_GUARD, _WRAPPERS = "guard.decision_check", "scheduler.wrappers"
_SKIP, _HISTORY, _RUNS, _REQUEUE = (
    f"scheduler.{name}" for name in ("skip_check", "history_check", "earlier_runs", "requeue")
)

MUTATIONS = {
    "the guard skips nothing": Mutation(
        "scheduler lacks the package", "skipped-task-ran", _GUARD, {"if gate is not None:": "if False:"}
    ),
    "the guard skips a resuming task": Mutation(
        "gate closes above a deferred task", "needless-skip", _GUARD, {"if worker.is_resuming(ti):": "if False:"}
    ),
    "a decision applies to every map index": Mutation(
        "one map index closes", "needless-skip", "model.decisions", {"return map_index if map": "return 0 if map"}
    ),
    "a decision applies to every iteration": Mutation(
        "second iteration closes",
        "needless-skip",
        _SKIP,
        {"if enclosing_loop(gate) is None:": "gate_map_index = 2\n        if True:"},
    ),
    "a decision in a loop is ignored": Mutation(
        "second iteration closes", "skipped-task-scheduled", _SKIP, {"if enclosing_loop(gate) is None:": "if True:"}
    ),
    "the scheduler skips nothing": Mutation(
        "cleared below a gate",
        "skipped-task-scheduled",
        _WRAPPERS,
        {"lambda: find_current_skip(ti, cache)": "lambda: None"},
    ),
    "a decision is never replaced": Mutation(
        "gate runs again and opens",
        "needless-skip",
        _SKIP,
        {"result.current, decisions.get(row.id)": "result.current, next(iter(decisions.values()))"},
    ),
    "nothing waits for a cleared gate": Mutation(
        "cleared while the gate is unfinished",
        "pending-gate",
        _WRAPPERS,
        {"lambda: find_pending_gate(ti, cache)": "lambda: None"},
    ),
    "a running task is checked": Mutation(
        "gate closes above a running task",
        "active-task-vetoed",
        _WRAPPERS,
        {"dep_context.ignore_in_retry_period or ": "", " and ti.state in SCHEDULEABLE_STATES": ""},
    ),
    "the API writes the skip": Mutation(
        "reasons are read after a clear", "read-wrote-state", _WRAPPERS, {"is_scheduler and ti.set": "ti.set"}
    ),
    "a cache outlives its pass": Mutation(
        "later instance is marked successful",
        "needless-wait",
        "scheduler.run_cache",
        {"cache.dep_context.finished_tis is not dep_context.finished_tis": "False", "info.pop(": "info.get("},
    ),
    "only the previous run is checked": Mutation(
        "skip after a failure", "order", _HISTORY, {"if not _has_executable_instance(task, previous):": "if False:"}
    ),
    "the history is checked under guard": Mutation(
        "skip after a failure, under guard", "runtime-ignored", "scheduler.dag_profile", {'== "on"': '!= "off"'}
    ),
    "one successful map index suffices": Mutation(
        "one map index fails", "order", _HISTORY, {"if blocking := [": "if blocking := 'success' not in states and ["}
    ),
    "a removed instance is executable": Mutation(
        "a map index is removed", "needless-wait", _RUNS, {"TaskInstanceState.REMOVED)": ")"}
    ),
    "Airflow waits for a removed instance": Mutation(
        "a map index is removed", "needless-wait", _WRAPPERS, {"if verdict.overrides_airflow:": "if False:"}
    ),
    "no state in a finished run blocks": Mutation(
        "cancelled backfill", "needless-wait", _RUNS, {"self.state not in State.finished_dr_states": "True"}
    ),
    "the search stops at no state in a finished run": Mutation(
        "cancelled backfill after a failure", "order", _RUNS, {"sorted(State.finished_dr_states)": "[]"}
    ),
    "manual runs count under catchup": Mutation(
        "manual run fails under catchup", "needless-wait", _RUNS, {"if catchup:": "if False:"}
    ),
    "runs are ordered by creation": Mutation(
        "runs are created out of order", "wrong-reason", _RUNS, {"[date.desc()]": "[run.id.desc()]"}
    ),
    "the search passes the task's start date": Mutation(
        "failure before the start date", "needless-wait", _HISTORY, {"(task.start_date, backfill": "(None, backfill"}
    ),
    "the search passes a backfill's first date": Mutation(
        "failure before a backfill", "needless-wait", _HISTORY, {"backfill.from_date))": "None))"}
    ),
    "the first run of a backfill waits": Mutation(
        "failure before a backfill", "needless-wait", _HISTORY, {"if backfill.sort_ordinal == 1:": "if False:"}
    ),
    "asset runs are unordered": Mutation("asset runs", "order", _HISTORY, {" and not profile.is_asset_scheduled": ""}),
    "asset runs that tie are unordered": Mutation(
        "asset runs", "order", _RUNS, {'run.id < bindparam("before_id")': "False"}
    ),
    "all runs with no logical date are ordered": Mutation(
        "manual runs with no logical date", "differs-from-stock", _HISTORY, {"not profile.is_asset_scheduled": "False"}
    ),
    "wait_for_downstream ignores the run that the search finds": Mutation(
        "downstream task fails before a skip",
        "order",
        _HISTORY,
        {"dag_run, get_awaited_ids(task), session": "dag_run, [task.task_id], session"},
    ),
    "the search takes two statements": Mutation(
        "skip is committed during the search",
        "order",
        _HISTORY,
        {
            "    if run and (blocker := _find": (
                "    run = run and earlier_runs.read_run_by_id(dag.dag_id, run.run_id, [task.task_id], session)\n"
                "    if run and (blocker := _find"
            )
        },
    ),
    "a cached wait is not rechecked": Mutation(
        "cached blocker is marked successful",
        "needless-wait",
        _HISTORY,
        {
            "if run and _has_executable_instance(task, run) and (blocker := _find_blocker_in_run(task, run)):": (
                "if blocker := Blocker(run_id, 'failed', None, task.task_id, -1, -1, 'failed', 'depends_on_past'):"
            )
        },
    ),
    "a cached wait never expires": Mutation(
        "later instance is marked successful",
        "unexplained-wait",
        _HISTORY,
        {"_search_cache.get_items()": "_search_cache._items"},
    ),
    "the API uses the cache": Mutation(
        "later instance is marked successful",
        "needless-wait",
        _HISTORY,
        {" if cache.dep_context.flag_upstream_failed else {}": ""},
    ),
    "a start is cached": Mutation(
        "earlier success is cleared",
        "order",
        _HISTORY,
        {
            "    if run_id := ": "    if task.task_id in blocking_run_ids:\n        return None\n    if run_id := ",
            "    run = earlier_runs.search_": "    blocking_run_ids[task.task_id] = ''\n    run = earlier_runs.search_",
        },
    ),
    "the reason omits the run": Mutation("skip after a failure", "wrong-reason", _HISTORY, {" `{self.run_id}`": ""}),
    "the reason omits requeue": Mutation(
        "stall with one slot, after work", "stall", _WRAPPERS, {"if not needs_manual_requeue(": "if True or ("}
    ),
    "no run is requeued": Mutation(
        "stall with one slot", "stall", _WRAPPERS, {"if not cache.past_waiting_ids:": "if True:"}
    ),
    "a paused DAG's run is requeued": Mutation(
        "stall in a paused DAG", "needless-requeue", _REQUEUE, {" or slots.is_dag_paused": ""}
    ),
    "a paused backfill's run is requeued": Mutation(
        "stall in a paused backfill", "needless-requeue", _REQUEUE, {" or slots.is_backfill_paused": ""}
    ),
    "a run with a ready task is requeued": Mutation(
        "stall with a ready task",
        "needless-requeue",
        _WRAPPERS,
        {"has_ready_tis=bool(result[0])": "has_ready_tis=False"},
    ),
    "a run with an active task is requeued": Mutation(
        "stall with a ready task", "needless-requeue", _REQUEUE, {"row.state not in State.finished": "False"}
    ),
    "a run is requeued although a slot is free": Mutation(
        "clear with a free slot", "needless-requeue", _REQUEUE, {"slots.running_count < slots.max_active_runs": "False"}
    ),
    "a run is requeued although the oldest is running": Mutation(
        "stall with one slot", "needless-requeue", _REQUEUE, {" or slots.oldest_state != DagRunState.QUEUED": ""}
    ),
    "a backfill uses the DAG's slots": Mutation(
        "stall in a backfill",
        "stall",
        _REQUEUE,
        {"func.coalesce(backfill.c.max_active_runs, dag.c.max_active_runs)": "dag.c.max_active_runs"},
    ),
    "two runs interleave under max_active_runs=1": Mutation(
        "stall with one slot, after work",
        "needless-requeue",
        _REQUEUE,
        {"if slots.max_active_runs == 1 and": "if False and"},
    ),
    "a requeue is not logged": Mutation("stall with one slot", "unlogged-requeue", _REQUEUE, {"session.add(": "("}),
    "a requeued run always sorts first": Mutation(
        "stall behind a manual run", "livelock", _REQUEUE, {"None if can_reset else timezone.utcnow()": "None"}
    ),
    "a gate's failed try replaces its previous decision": Mutation(
        "cleared gate fails one try",
        "pending-gate",
        _SKIP,
        {" and (row.state == TaskInstanceState.SUCCESS or row.id in decisions)": ""},
    ),
    "a run is requeued in a pass that changes a state": Mutation(
        "stall while a failure propagates",
        "needless-requeue",
        _WRAPPERS,
        {" or cache.dep_context.have_changed_ti_states": ""},
    ),
    "a gate counts as work": Mutation(
        "stall with one slot, below a gate", "stall", _REQUEUE, {"task.inherits_from_skipmixin or ": ""}
    ),
    "an EmptyOperator counts as work": Mutation(
        "stall with one slot, below an EmptyOperator", "stall", _REQUEUE, {" or task.inherits_from_empty_operator": ""}
    ),
    "the oldest run is the first one created": Mutation(
        "stall behind a run that was created later",
        "stall",
        _REQUEUE,
        {"func.coalesce(run.logical_date, run.run_after), run.id": "run.id"},
    ),
    "a backfill's run takes a slot of the DAG": Mutation(
        "clear with a free slot, beside a backfill",
        "needless-requeue",
        _REQUEUE,
        {'func.coalesce(other.backfill_id, -1) == bindparam("backfill_id"),': ""},
    ),
    "a run is requeued for one with other slots": Mutation(
        "backfill run is cleared while another run waits",
        "needless-requeue",
        _REQUEUE,
        {'func.coalesce(run.backfill_id, -1) == bindparam("backfill_id"),': ""},
    ),
    "an upstream failure is not executable": Mutation(
        "skip after an upstream failure",
        "order",
        _RUNS,
        {"TaskInstanceState.REMOVED)": "TaskInstanceState.REMOVED, TaskInstanceState.UPSTREAM_FAILED)"},
    ),
    "the search passes an instance that has not started": Mutation(
        "skip after an instance that has not started", "order", _RUNS, {"ti.state.is_(None), _RUN": "False, _RUN"}
    ),
    "the search stops at an archived attempt": Mutation(
        "skip replaces a success after a failure",
        "order",
        _RUNS,
        {'bindparam("task_id"),\n        ti.working_set.is_(True),': 'bindparam("task_id"),'},
    ),
    "asset runs are ordered by creation": Mutation(
        "asset runs are created out of order", "order", _RUNS, {"[date.desc(), run.id.desc()]": "[run.id.desc()]"}
    ),
    "an asset run waits for a run with a logical date": Mutation(
        "asset run after a failed run with a logical date", "needless-wait", _RUNS, {"run.logical_date.is_(None), ": ""}
    ),
}
