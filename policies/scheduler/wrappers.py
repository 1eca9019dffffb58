"""The wrappers of Airflow's three methods. If one of our checks raises, they return Airflow's own answer."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, cast

from policies.airflow_compat.fallback import report_fallback
from policies.airflow_compat.metrics import increment_counter
from policies.airflow_compat.scheduling.checks import (
    SCHEDULEABLE_STATES,
    DagRunState,
    DepContext,
    PrevDagrunDep,
    TaskInstanceState,
    TIDepStatus,
    create_session,
)
from policies.model.formatting import format_command
from policies.scheduler.dag_profile import DagProfile, get_dag, get_dag_profile
from policies.scheduler.database import is_database_outage
from policies.scheduler.history_check import PastVerdict, check_history
from policies.scheduler.requeue import needs_manual_requeue, requeue_if_stalled
from policies.scheduler.run_cache import RunCache, get_run_cache, pop_run_cache
from policies.scheduler.skip_check import find_current_skip, find_pending_gate

if TYPE_CHECKING:
    from airflow.models.dagrun import DagRun
    from airflow.models.taskinstance import TaskInstance
    from airflow.serialization.definitions.mappedoperator import Operator
    from sqlalchemy.orm import Session

#: The dependency names that Airflow's UI shows beside our reasons.
GATE_DEP_NAME = "Gate Decision (skipguard)"
PAST_DEP_NAME = "Previous Dagrun State (skipguard)"

type _GetStatuses = Callable[..., Iterable[TIDepStatus]]
type _Arguments = tuple[object, ...]
type _Keywords = Mapping[str, object]

#: True while Airflow evaluates a task instance whose past dependency is evaluated afterwards, by `_check_past`.
_is_past_deferred = ContextVar("is_past_deferred", default=False)


def get_failed_dep_statuses(
    wrapped: _GetStatuses, ti: TaskInstance, args: _Arguments, kwargs: _Keywords
) -> Iterable[TIDepStatus]:
    """Wrap `TaskInstance.get_failed_dep_statuses`: add the skip check and the history check."""
    dep_context = cast("DepContext | None", args[0] if args else kwargs.get("dep_context")) or DepContext()
    try:
        profile = _get_profile_if_checked(ti, dep_context)
    except Exception as error:
        report_fallback("dag-profile", ti.dag_id, error)
        profile = None
    if profile is None:
        return wrapped(*args, **kwargs)

    def evaluate(session: Session) -> list[TIDepStatus]:
        keywords = {**kwargs, "dep_context": dep_context, "session": session}
        return _evaluate_dependencies(ti, profile, dep_context, session, lambda: list(wrapped(*args[1:], **keywords)))

    if (session := kwargs.get("session")) is not None:
        return iter(evaluate(cast("Session", session)))
    with create_session() as new_session:
        return iter(evaluate(new_session))


def get_past_dep_statuses(
    wrapped: _GetStatuses, dep: PrevDagrunDep, args: _Arguments, kwargs: _Keywords
) -> Iterable[TIDepStatus]:
    """Wrap `PrevDagrunDep.get_dep_statuses`: defer its three queries until nothing else makes the task wait."""
    return () if _is_past_deferred.get() else wrapped(*args, **kwargs)


def update_state[ResultT: tuple[list[TaskInstance], object]](
    wrapped: Callable[..., ResultT], dag_run: DagRun, args: _Arguments, kwargs: _Keywords
) -> ResultT:
    """Wrap `DagRun.update_state`: count the waits, and requeue the run if it stalls an earlier one."""
    result = wrapped(*args, **kwargs)
    session = cast("Session | None", kwargs.get("session"))
    cache = None if session is None else pop_run_cache(session)
    # Only the scheduler passes `execute_callbacks=False`; `dag.test()` does not.
    if cache is not None and kwargs.get("execute_callbacks") is False:
        _call_check(
            "requeue", dag_run.dag_id, None, lambda: _finish_pass(dag_run, cache, has_ready_tis=bool(result[0]))
        )
    return result


def _get_profile_if_checked(ti: TaskInstance, dep_context: DepContext) -> DagProfile | None:
    """Return the DAG's profile, or None if no check applies to `ti` in this context."""
    profile = get_dag_profile(get_dag(cast("Operator", ti.task)))
    if not (profile.gated_ids or profile.ordered_ids):
        return None
    # Deadlock detection evaluates running instances too, under `ignore_in_retry_period`.
    if dep_context.ignore_in_retry_period or dep_context.ignore_all_deps or dep_context.ignore_task_deps:
        return None
    task_id = ti.task_id
    is_checked = task_id in profile.gated_ids or task_id in profile.ordered_ids
    return profile if is_checked and ti.state in SCHEDULEABLE_STATES else None


def _evaluate_dependencies(
    ti: TaskInstance,
    profile: DagProfile,
    dep_context: DepContext,
    session: Session,
    get_airflow_failures: Callable[[], list[TIDepStatus]],
) -> list[TIDepStatus]:
    dag_id, task_id = ti.dag_id, ti.task_id
    cache = _call_check("run-cache", dag_id, None, lambda: get_run_cache(ti, dep_context, session))
    if cache is None:
        return get_airflow_failures()
    is_scheduler = dep_context.flag_upstream_failed
    is_gated = task_id in profile.gated_ids
    if is_gated and (block := _call_check("skip-check", dag_id, None, lambda: find_current_skip(ti, cache))):
        if is_scheduler and ti.set_state(TaskInstanceState.SKIPPED, session=session):
            dep_context.have_changed_ti_states = True
            increment_counter("scheduler_skips", dag_id=dag_id)
        return [TIDepStatus(GATE_DEP_NAME, False, block.reason)]

    is_ordered = task_id in profile.ordered_ids and not dep_context.ignore_depends_on_past
    token = _is_past_deferred.set(is_ordered)
    try:
        failures = get_airflow_failures()
    finally:
        _is_past_deferred.reset(token)
    # The scheduler needs one reason to wait. The API and the commands list them all.
    if failures and is_scheduler:
        return failures
    if is_gated and (block := _call_check("skip-check", dag_id, None, lambda: find_pending_gate(ti, cache))):
        cache.gate_waiting_count += 1
        failures.append(TIDepStatus(GATE_DEP_NAME, False, block.reason))
    # The map indexes and loop iterations of a task share one past.
    if is_ordered and (past_failures := cache.get_value(("past", task_id), lambda: _check_past(ti, cache))):
        if not failures:
            cache.past_waiting_ids.add(ti.id)
        failures += past_failures
    return failures


def _check_past(ti: TaskInstance, cache: RunCache) -> list[TIDepStatus]:
    """Run the history check. If it passes, Airflow's own dependency has the last word."""
    task = cast("Operator", ti.task)
    verdict = _call_check("history-check", ti.dag_id, PastVerdict(), lambda: check_history(task, cache))
    if verdict.blocker:
        reason = verdict.blocker.reason
        if not cache.dep_context.flag_upstream_failed:
            reason += _call_check("requeue", ti.dag_id, "", lambda: _format_requeue_hint(task, cache))
        return [TIDepStatus(PAST_DEP_NAME, False, reason)]
    if verdict.overrides_airflow:
        return []
    statuses = PrevDagrunDep().get_dep_statuses(ti, cache.dep_context, session=cache.session)
    return [status for status in statuses if not status.passed]


def _format_requeue_hint(task: Operator, cache: RunCache) -> str:
    dag_run = cache.dag_run
    if not needs_manual_requeue(get_dag(task), dag_run, cache.session):
        return ""
    command = format_command("requeue", [dag_run.dag_id, dag_run.run_id])
    return f" This run holds the only `max_active_runs` slot, so a cleared earlier run starts only after: {command}"


def _finish_pass(dag_run: DagRun, cache: RunCache, *, has_ready_tis: bool) -> None:
    if (cache.dag_run.id, cache.dep_context.flag_upstream_failed) != (dag_run.id, True):
        return
    if cache.gate_waiting_count:
        increment_counter("waits", cache.gate_waiting_count, dag_id=dag_run.dag_id, cause="gate")
    if not cache.past_waiting_ids:
        return
    increment_counter("waits", len(cache.past_waiting_ids), dag_id=dag_run.dag_id, cause="past")
    # A state that changed in this pass can make another instance ready in the next.
    if dag_run.state == DagRunState.RUNNING and not (has_ready_tis or cache.dep_context.have_changed_ti_states):
        requeue_if_stalled(dag_run, cache.past_waiting_ids, cache.session)


def _call_check[T](step: str, dag_id: str, fallback: T, check: Callable[[], T]) -> T:
    """Return the result of `check`, or `fallback` if it raises anything but a database outage."""
    try:
        return check()
    except Exception as error:
        if is_database_outage(error):
            raise
        report_fallback(step, dag_id, error)
        return fallback
