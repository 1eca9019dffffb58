"""Find the tasks that stock Airflow would start and that the scheduler's history check makes wait."""

from collections.abc import Iterator
from datetime import UTC, datetime

from policies.airflow_compat.metadata.orm import (
    SCHEDULEABLE_STATES,
    DagRun,
    DagRunType,
    DepContext,
    Operator,
    SerializedDAG,
)
from policies.history.audit.findings import NewWait
from policies.history.runs import Database
from policies.model.runtime_modes import RuntimeOverrides
from policies.scheduler.dag_profile import get_dag_profile
from policies.scheduler.earlier_runs import read_previous_run
from policies.scheduler.history_check import check_history
from policies.scheduler.run_cache import RunCache


def find_new_waits(database: Database, dag_id: str) -> list[NewWait]:
    """Check the active runs and the next run, whatever `[skipguard] runtime` is. Report each blocker once a task."""
    dag_model = database.get_dag_model(dag_id)
    if dag_model is None or dag_model.is_stale:
        return []
    dag = database.load_latest_dag(dag_id)
    if not (next_tasks := _get_ordered_tasks(dag)):
        return []
    now = datetime.now(UTC)
    waits: list[NewWait] = []
    for run in database.get_active_runs(dag_id):
        tasks = [
            task
            for task in _get_ordered_tasks(run.dag)
            if any(ti.state in SCHEDULEABLE_STATES for ti in run.get_instances([task.task_id]))
        ]
        waits += _check_run(database, run.dag, run.dag_run, tasks, now)
    logical_date = None if get_dag_profile(dag).is_asset_scheduled else now
    next_run = DagRun(dag_id, "next", logical_date=logical_date, run_after=now, run_type=DagRunType.SCHEDULED)
    waits += _check_run(database, dag, next_run, next_tasks, now)
    first_waits: dict[object, NewWait] = {}
    for wait in waits:
        first_waits.setdefault((wait.task_id, wait.blocker), wait)
    return list(first_waits.values())


def _get_ordered_tasks(dag: SerializedDAG) -> list[Operator]:
    overrides = RuntimeOverrides.from_default_args(dag.default_args)
    return [task for task in dag.tasks if task.depends_on_past and overrides.get_mode(task.task_id, "on") == "on"]


def _check_run(
    database: Database, dag: SerializedDAG, dag_run: DagRun, tasks: list[Operator], now: datetime
) -> Iterator[NewWait]:
    cache = RunCache(dag_run, DepContext(), database.session)
    blockers = {task.task_id: blocker for task in tasks if (blocker := check_history(task, cache).blocker)}
    # Stock Airflow already waits for the previous run, unless the runs have no logical date.
    has_stock_check = blockers and dag_run.logical_date is not None
    previous = read_previous_run(dag_run, [], database.session, catchup=dag.catchup) if has_stock_check else None
    for task_id, blocker in blockers.items():
        if previous and previous.run_id == blocker.run_id:
            continue
        if ti := database.find_instance(dag.dag_id, blocker.run_id, blocker.task_id, blocker.state):
            since = ti.end_date or ti.start_date or ti.dag_run.queued_at or ti.dag_run.run_after
            yield NewWait(
                dag_id=dag.dag_id,
                task_id=task_id,
                run_id=dag_run.run_id if dag_run.id else None,
                blocker=database.describe_instance(ti),
                since=since,
                age_seconds=int((now - since).total_seconds()),
            )
