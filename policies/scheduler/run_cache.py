"""Share what the checks read among the task instances of one run, for one scheduler pass."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from uuid import UUID

    from airflow.models.dagrun import DagRun
    from airflow.models.taskinstance import TaskInstance
    from airflow.ti_deps.dep_context import DepContext
    from sqlalchemy.orm import Session

_SESSION_KEY = "skipguard_run_cache"


@dataclass(slots=True)
class RunCache:
    dag_run: DagRun
    dep_context: DepContext
    session: Session
    #: The task instances that fail only the past dependency.
    past_waiting_ids: set[UUID] = field(default_factory=set)
    #: The number of task instances that wait for a cleared gate.
    gate_waiting_count: int = 0
    _values: dict[Hashable, object] = field(default_factory=dict)

    def get_value[T](self, key: Hashable, load: Callable[[], T]) -> T:
        """Return the result of `load`, which is called once for each `key`."""
        if key not in self._values:
            self._values[key] = load()
        return cast("T", self._values[key])


def get_run_cache(ti: TaskInstance, dep_context: DepContext, session: Session) -> RunCache:
    """Return the cache of the current pass. `finished_tis` identifies the pass, because Airflow copies the context."""
    cache: RunCache | None = session.info.get(_SESSION_KEY)
    if (
        cache is None
        or cache.dep_context.finished_tis is not dep_context.finished_tis
        or cache.dag_run.run_id != ti.run_id
    ):
        dag_run = ti.get_dagrun(session=session)
        dep_context.ensure_finished_tis(dag_run, session)
        cache = session.info[_SESSION_KEY] = RunCache(dag_run, dep_context, session)
    return cache


def pop_run_cache(session: Session) -> RunCache | None:
    return cast("RunCache | None", session.info.pop(_SESSION_KEY, None))
