"""Load runs with their stored DAG and task instances, once for each request."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import batched
from typing import TYPE_CHECKING
from uuid import UUID

from sqlalchemy import ScalarSelect, SQLColumnExpression, bindparam, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import lazyload, load_only
from sqlalchemy.orm.attributes import set_committed_value

from policies.airflow_compat.metadata.orm import (
    Backfill,
    DagModel,
    DagRun,
    DagRunState,
    DagVersion,
    DBDagBag,
    DepContext,
    NotFullyPopulated,
    Operator,
    SerializedDAG,
    State,
    TaskCoordinateResolver,
    TaskInstance,
    Trigger,
    get_mapped_ti_count,
    get_public_region,
)
from policies.history.results import HistoryError, Instance, NotFoundError, Selector
from policies.model.formatting import format_list, format_suggestion
from policies.scheduler.dag_profile import get_dag_profile
from policies.scheduler.run_cache import RunCache

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

ACTIVE_RUN_STATES = (DagRunState.QUEUED, DagRunState.RUNNING)
#: The length of an SQL `IN` list.
BATCH_SIZE = 500
_MAX_SUGGESTED_RUNS = 2000
# The list reads only these. Any other column loads on first use.
_LOADED_COLUMNS = (
    TaskInstance.dag_id,
    TaskInstance.run_id,
    TaskInstance.task_id,
    TaskInstance.region_id,
    TaskInstance.region_index,
    TaskInstance.dag_version_id,
    TaskInstance.working_set,
    TaskInstance.state,
    TaskInstance.try_number,
    TaskInstance.start_date,
    TaskInstance.end_date,
    TaskInstance.trigger_id,
)
_INSTANCE_ORDER = (TaskInstance.region_index, TaskInstance.region_id)
# `from_statement` is faster than `load_only`, which installs a loader for each other column of each row.
_INSTANCES_OF_RUNS = (
    select(TaskInstance)
    .options(lazyload(TaskInstance.dag_run))
    .from_statement(
        select(TaskInstance.id, *_LOADED_COLUMNS)
        .join(TaskInstance.dag_run)
        .where(DagRun.id.in_(bindparam("run_ids", expanding=True)))
        .order_by(*_INSTANCE_ORDER)
    )
)
_FIRST_INSTANCE_IN_STATE = (
    select(TaskInstance)
    .filter_by(dag_id=bindparam("dag_id"), run_id=bindparam("run_id"), task_id=bindparam("task_id"))
    .where(TaskInstance.state.is_not_distinct_from(bindparam("state")), TaskInstance.working_set.is_(True))
    # Otherwise Airflow adds that filter to a copy of the statement, whose cache key is computed on each call.
    .execution_options(include_all_attempts=True)
    .options(load_only(*_LOADED_COLUMNS))
    .order_by(*_INSTANCE_ORDER)
    .limit(1)
)
# Failures come first, because they need a person, whereas the other states need only time.
_STATE_RANKS: dict[str | None, int] = {"failed": 0, "upstream_failed": 1, "skipped": 3, "removed": 4, "success": 5}


def select_least_successful(tis: Iterable[TaskInstance]) -> TaskInstance:
    return min(tis, key=lambda ti: _STATE_RANKS.get(ti.state, 2))


def get_run_order(dag_run: DagRun) -> tuple[datetime, int]:
    return dag_run.logical_date or dag_run.run_after, dag_run.id


def select_latest_version_id(dag_id: SQLColumnExpression[str]) -> ScalarSelect[UUID]:
    query = select(DagVersion.id).where(DagVersion.dag_id == dag_id).order_by(DagVersion.version_number.desc())
    return query.limit(1).correlate_except(DagVersion).scalar_subquery()


class Database:
    """One request's view of the metadata database."""

    def __init__(
        self, session: Session, dag_bag: DBDagBag | None = None, readable_dag_ids: Collection[str] | None = None
    ) -> None:
        self.session = session
        self.readable_dag_ids = None if readable_dag_ids is None else frozenset(readable_dag_ids)
        self.resolver = TaskCoordinateResolver(dag_bag or DBDagBag(load_op_links=False), session)
        self._runs: dict[tuple[str, str], Run] = {}
        self._latest_version_ids: dict[str, UUID | None] = {}
        self._dag_models: dict[str, DagModel | None] = {}
        self._active_runs: dict[str, list[Run]] = {}

    def close(self) -> None:
        """Break the reference cycles with the runs, so that a rollback has no task instances to expire."""
        self._runs.clear()
        self._active_runs.clear()

    def is_readable(self, dag_id: str) -> bool:
        return self.readable_dag_ids is None or dag_id in self.readable_dag_ids

    def get_dag_model(self, dag_id: str) -> DagModel | None:
        if dag_id not in self._dag_models:
            self._dag_models[dag_id] = self.session.get(DagModel, dag_id)
        return self._dag_models[dag_id]

    def require_dag(self, dag_id: str) -> None:
        has_run = select(DagRun.id).where(DagRun.dag_id == dag_id).limit(1)
        if not (self.is_readable(dag_id) and (self.get_dag_model(dag_id) or self.session.scalar(has_run))):
            dag_ids = filter(self.is_readable, self.session.scalars(select(DagModel.dag_id)))
            raise NotFoundError(f"There is no DAG {dag_id!r}.{format_suggestion(dag_id, dag_ids)}")

    def get_pause_reason(self, dag_id: str) -> str | None:
        """Return why the scheduler does not examine a DAG, as a sentence."""
        dag_model = self.get_dag_model(dag_id)
        if dag_model is None or dag_model.is_stale:
            return f"The file of DAG {dag_id!r} is missing or fails to import, so the scheduler ignores its runs."
        return f"DAG {dag_id!r} is paused." if dag_model.is_paused else None

    def load_dag(self, dag_run: DagRun) -> SerializedDAG:
        """Return the DAG version with which the scheduler would schedule `dag_run`."""
        if dag_run.bundle_version and dag_run.created_dag_version_id:
            return self.load_dag_version(dag_run.dag_id, dag_run.created_dag_version_id)
        return self.load_latest_dag(dag_run.dag_id)

    def load_latest_dag(self, dag_id: str) -> SerializedDAG:
        return self.load_dag_version(dag_id, self.get_latest_version_id(dag_id))

    def get_latest_version_id(self, dag_id: str) -> UUID | None:
        self.load_latest_version_ids([dag_id])
        return self._latest_version_ids[dag_id]

    def load_latest_version_ids(self, dag_ids: Iterable[str]) -> None:
        """Fill the cache of `load_latest_dag` for many DAGs with few queries."""
        unknown_ids = (dag_id for dag_id in dag_ids if dag_id not in self._latest_version_ids)
        for batch in batched(unknown_ids, BATCH_SIZE, strict=False):
            self._latest_version_ids.update(dict.fromkeys(batch))
            query = select(DagModel.dag_id, select_latest_version_id(DagModel.dag_id)).where(DagModel.dag_id.in_(batch))
            self._latest_version_ids.update(self.session.execute(query).all())

    def load_dag_version(self, dag_id: str, version_id: UUID | None) -> SerializedDAG:
        try:
            dag = self.resolver.get_dag(version_id) if version_id else None
            if dag is not None:
                get_dag_profile(dag)  # It restores the trigger rules that release 0.1 relaxed.
        except DBAPIError:
            raise
        except Exception as error:  # Deserialization runs the site's plugins.
            raise HistoryError(f"Cannot load the stored DAG {dag_id!r}: {error!r}") from error
        if dag is None:
            raise NotFoundError(f"The database has no stored version of DAG {dag_id!r}. Restore its file.")
        return dag

    def add_run(self, dag_run: DagRun) -> Run:
        key = (dag_run.dag_id, dag_run.run_id)
        if key not in self._runs:
            self._runs[key] = Run(self, dag_run)
        return self._runs[key]

    def get_run(self, dag_id: str, run_id: str) -> Run:
        if run := self._runs.get((dag_id, run_id)):
            return run
        query = select(DagRun).where(DagRun.dag_id == dag_id, DagRun.run_id == run_id)
        if self.is_readable(dag_id) and (dag_run := self.session.scalar(query)):
            return self.add_run(dag_run)
        self.require_dag(dag_id)
        run_ids = select(DagRun.run_id).where(DagRun.dag_id == dag_id).order_by(DagRun.id.desc())
        suggestion = format_suggestion(run_id, self.session.scalars(run_ids.limit(_MAX_SUGGESTED_RUNS)))
        raise NotFoundError(f"There is no run {run_id!r} of DAG {dag_id!r}.{suggestion}")

    def find_runs_by_date(self, dag_id: str, logical_dates: Collection[datetime]) -> dict[datetime | None, Run]:
        """Return the runs that exist, by logical date."""
        loaded = {run.dag_run.logical_date: run for run in self._active_runs.get(dag_id, ())}
        if all(logical_date in loaded for logical_date in logical_dates):
            return {logical_date: loaded[logical_date] for logical_date in logical_dates}
        query = select(DagRun).where(DagRun.dag_id == dag_id, DagRun.logical_date.in_(logical_dates))
        return {dag_run.logical_date: self.add_run(dag_run) for dag_run in self.session.scalars(query)}

    def find_instance(self, dag_id: str, run_id: str, task_id: str, state: str | None) -> TaskInstance | None:
        """Return the first instance of a task that is in `state`, without loading the rest of its run."""
        if run := self._runs.get((dag_id, run_id)):
            return next((ti for ti in run.get_instances([task_id]) if ti.state == state), None)
        parameters = {"dag_id": dag_id, "run_id": run_id, "task_id": task_id, "state": state}
        if ti := self.session.scalar(_FIRST_INSTANCE_IN_STATE, parameters):
            self.add_run(ti.dag_run)
        return ti

    def get_run_of(self, ti: TaskInstance) -> Run:
        return self.get_run(ti.dag_id, ti.run_id)

    def get_active_runs(self, dag_id: str) -> list[Run]:
        """Return the queued and running runs of a DAG, oldest first."""
        self.load_active_runs([dag_id])
        return self._active_runs[dag_id]

    def load_active_runs(self, dag_ids: Iterable[str]) -> None:
        """Fill the caches of `get_active_runs` and `get_dag_model` for many DAGs with few queries."""
        for batch in batched((each for each in dag_ids if each not in self._active_runs), BATCH_SIZE, strict=False):
            self._active_runs.update((dag_id, []) for dag_id in batch)
            dag_models = self.session.scalars(select(DagModel).where(DagModel.dag_id.in_(batch)))
            self._dag_models.update((dag_model.dag_id, dag_model) for dag_model in dag_models)
            query = select(DagRun).where(DagRun.dag_id.in_(batch), DagRun.state.in_(ACTIVE_RUN_STATES))
            for dag_run in sorted(self.session.scalars(query), key=get_run_order):
                self._active_runs[dag_run.dag_id].append(self.add_run(dag_run))

    def load_task_instances(self, runs: Iterable[Run]) -> None:
        """Fill `Run.task_instances` of many runs with few queries."""
        for batch in batched((run for run in runs if "task_instances" not in vars(run)), BATCH_SIZE, strict=False):
            for run in batch:
                run.task_instances = {}
            run_ids = [run.dag_run.id for run in batch]
            tis = self.session.scalars(_INSTANCES_OF_RUNS, {"run_ids": run_ids}).all()
            self._load_triggers([ti for ti in tis if ti.trigger_id is not None])
            for ti in tis:
                run = self.get_run_of(ti)
                set_committed_value(ti, "dag_run", run.dag_run)
                run.task_instances.setdefault(ti.task_id, []).append(ti)

    def _load_triggers(self, tis: Iterable[TaskInstance]) -> None:
        # `selectinload` would cost time for every task instance, and few have a trigger.
        for batch in batched(tis, BATCH_SIZE, strict=False):
            query = select(Trigger).where(Trigger.id.in_([ti.trigger_id for ti in batch]))
            query = query.options(lazyload(Trigger.task_instance))
            triggers: dict[int | None, Trigger] = {trigger.id: trigger for trigger in self.session.scalars(query)}
            for ti in batch:
                set_committed_value(ti, "trigger", triggers.get(ti.trigger_id))

    def describe_instance(self, ti: TaskInstance) -> Instance:
        region_id, region_index = get_public_region(ti.region_id, ti.region_index)
        loop = self.resolver.get_loop_iteration(ti)
        return Instance(
            dag_id=ti.dag_id,
            run_id=ti.run_id,
            task_id=ti.task_id,
            map_index=self.resolver.public_map_index(ti),
            iteration=loop[1] if loop else None,
            region_id=str(region_id) if region_id else None,
            region_index=region_index,
            state=ti.state,
            run_state=ti.dag_run.state,
            logical_date=ti.dag_run.logical_date,
        )

    def format_labels(self, tis: Iterable[TaskInstance]) -> str:
        return format_list([repr(self.describe_instance(ti).label) for ti in tis])

    def format_states(self, tis: Iterable[TaskInstance]) -> str:
        return format_list([f"{self.describe_instance(ti).label!r} is {ti.state or 'waiting'}" for ti in tis])


class Run:
    """A `DagRun`, with its stored DAG and its current task instances, both loaded on first use."""

    def __init__(self, database: Database, dag_run: DagRun) -> None:
        self.database = database
        self.dag_run = dag_run

    @cached_property
    def task_instances(self) -> dict[str, list[TaskInstance]]:
        """Return the instances by task id, including those of tasks that the DAG no longer has."""
        self.database.load_task_instances([self])
        return self.task_instances

    @cached_property
    def dag(self) -> SerializedDAG:
        dag = self.dag_run.dag = self.database.load_dag(self.dag_run)
        for task_id, tis in self.task_instances.items():
            for ti in tis:
                ti.task = dag.task_dict.get(task_id)
        return dag

    @cached_property
    def sorted_task_ids(self) -> list[str]:
        upstream_ids = {task_id: sorted(task.upstream_task_ids) for task_id, task in self.dag.task_dict.items()}
        return list(TopologicalSorter(upstream_ids).static_order())

    @cached_property
    def has_setups(self) -> bool:
        return any(task.is_setup for task in self.dag.tasks)

    @cached_property
    def dep_context(self) -> DepContext:
        """Return a read-only context with the states in the database."""
        return DepContext(
            ignore_unmapped_tasks=True,
            finished_tis=[ti for ti in self.get_instances(self.dag.task_dict) if ti.state in State.finished],
            coordinate_resolvers={self.database.session: self.database.resolver},
        )

    @cached_property
    def check_cache(self) -> RunCache:
        """Return what the scheduler's history check shares among the tasks of this run."""
        return RunCache(self.dag_run, self.dep_context, self.database.session)

    @property
    def is_active(self) -> bool:
        return self.dag_run.state in ACTIVE_RUN_STATES

    @cached_property
    def backfill(self) -> Backfill | None:
        return self.database.session.get(Backfill, self.dag_run.backfill_id) if self.dag_run.backfill_id else None

    @property
    def max_active_runs(self) -> int | None:
        owner = self.backfill or self.database.get_dag_model(self.dag_run.dag_id)
        return owner.max_active_runs if owner else None

    def get_pause_reason(self) -> str | None:
        """Return why the scheduler does not examine this run, as a sentence."""
        if self.backfill and self.backfill.is_paused and self.dag_run.state != DagRunState.RUNNING:
            return f"The backfill of run {self.dag_run.run_id!r} is paused or cancelled."
        return self.database.get_pause_reason(self.dag_run.dag_id)

    def describe(self) -> Instance:
        dag_run = self.dag_run
        return Instance(
            dag_id=dag_run.dag_id,
            run_id=dag_run.run_id,
            state=dag_run.state,
            run_state=dag_run.state,
            logical_date=dag_run.logical_date,
        )

    def get_task(self, ti: TaskInstance) -> Operator:
        if (task := self.dag.task_dict.get(ti.task_id)) is None:
            raise HistoryError(f"DAG {ti.dag_id!r} no longer has task {ti.task_id!r}.")
        return task

    def get_instances(self, task_ids: Iterable[str]) -> list[TaskInstance]:
        return [ti for task_id in task_ids for ti in self.task_instances.get(task_id, ())]

    def sort_instances(self, tis: Iterable[TaskInstance]) -> list[TaskInstance]:
        """Return `tis` with upstream tasks first, without those of tasks that the DAG no longer has."""
        selected = set(tis)
        return [ti for ti in self.get_instances(self.sorted_task_ids) if ti in selected]

    def is_unexpanded(self, ti: TaskInstance) -> bool:
        return ti.region_index < 0 and self.get_task(ti).get_needs_expansion()

    def get_mapped_count(self, ti: TaskInstance) -> int | None:
        """Return the number of instances to which the mapped task of `ti` expands, or None if it is not yet known."""
        task = self.get_task(ti)
        contexts = self.database.resolver.producer_contexts(ti)
        with suppress(NotFullyPopulated):
            return get_mapped_ti_count(task, ti.run_id, session=self.database.session, producer_contexts=contexts)
        return None

    def get_upstream_instances(self, ti: TaskInstance, task_ids: Iterable[str]) -> list[TaskInstance]:
        """Return the instances of the upstream `task_ids` that Airflow matches to the index and iteration of `ti`."""
        session, task = self.database.session, self.get_task(ti)
        has_loops = self.dep_context.has_regions(ti, session=session)
        is_in_mapped_group = ti.region_index >= 0 and task.get_closest_mapped_task_group() is not None
        mapped_count = self.get_mapped_count(ti) if is_in_mapped_group else None
        result: list[TaskInstance] = []
        for task_id in sorted(task_ids):
            tis: Collection[TaskInstance] = self.task_instances.get(task_id, ())
            if has_loops and tis:
                tis = self.dep_context.upstream_tis(ti, task_id, session=session)
            if mapped_count:
                contexts = self.database.resolver.producer_contexts(ti)
                indexes = ti.get_relevant_upstream_map_indexes(
                    self.dag.task_dict[task_id], mapped_count, session=session, producer_contexts=contexts
                )
                if indexes is not None:
                    indexes = range(indexes, indexes + 1) if isinstance(indexes, int) else indexes
                    tis = [other for other in tis if other.region_index < 0 or other.region_index in indexes]
            result.extend(tis)
        return result

    def select_instances(self, selector: Selector) -> list[TaskInstance]:
        """Return the instances that `selector` names. An unexpanded mapped task matches every map index."""
        task_id = selector.task_id
        if task_id is None:
            raise HistoryError("task_id is required.")
        if task_id not in self.task_instances:
            location = f"run {selector.run_id!r} of DAG {selector.dag_id!r}"
            suggestion = format_suggestion(task_id, self.task_instances)
            raise NotFoundError(f"There is no task {task_id!r} in {location}.{suggestion}")
        tis = self.task_instances[task_id]
        if selector.region_id is not None:
            tis = [
                ti
                for ti in tis
                if ti.region_id == selector.region_id and selector.region_index in (None, ti.region_index)
            ]
            if not tis:
                raise NotFoundError(f"Task {task_id!r} has no current instance in region {selector.region_id}.")
        instances = {ti: self.database.describe_instance(ti) for ti in tis}
        if selector.iteration is not None:
            iterations = sorted({each.iteration for each in instances.values() if each.iteration is not None})
            if not iterations:
                raise NotFoundError(f"Task {task_id!r} is not in a task-group loop, so omit --iteration.")
            if not (tis := [ti for ti in tis if instances[ti].iteration == selector.iteration]):
                existing = format_list([str(iteration) for iteration in iterations])
                raise NotFoundError(f"Task {task_id!r} has no iteration {selector.iteration}. It has {existing}.")
        if selector.map_index is None or (selector.map_index >= 0 and all(map(self.is_unexpanded, tis))):
            return tis
        if selected := [ti for ti in tis if instances[ti].map_index == selector.map_index]:
            return selected
        if instances[tis[0]].map_index < 0:
            raise NotFoundError(f"Task {task_id!r} is not mapped, so omit --map-index.")
        existing = format_list([str(instances[ti].map_index) for ti in tis])
        raise NotFoundError(f"Task {task_id!r} has no map index {selector.map_index}. It has {existing}.")


def select_representatives(tis: Iterable[TaskInstance]) -> list[TaskInstance]:
    """Return one instance of each task, so that a wait between two mapped tasks does not grow quadratically."""
    by_task: dict[str, list[TaskInstance]] = defaultdict(list)
    for ti in tis:
        by_task[ti.task_id].append(ti)
    return [select_least_successful(instances) for instances in by_task.values()]
