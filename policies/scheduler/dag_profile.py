"""What the checks need to know about a stored DAG, computed once for each version that a process loads."""

from typing import TYPE_CHECKING, cast
from weakref import WeakKeyDictionary

from policies.airflow_compat.run_order import is_asset_scheduled
from policies.config.settings import load_settings
from policies.model.runtime_modes import RuntimeMode, RuntimeOverrides
from policies.model.stored_formats import get_author_trigger_rule

if TYPE_CHECKING:
    from airflow.serialization.definitions.dag import SerializedDAG
    from airflow.serialization.definitions.mappedoperator import Operator


class DagProfile:
    """Task ids only: a reference to the DAG would keep it in `_profiles` for ever."""

    def __init__(self, dag: SerializedDAG) -> None:
        tasks = dag.task_dict
        self._overrides = RuntimeOverrides.from_default_args(dag.default_args)
        self._default_mode = load_settings().runtime
        self._downstream_ids: dict[str, frozenset[str]] = {}
        self.is_asset_scheduled = is_asset_scheduled(dag.timetable)
        self.gate_ids = frozenset(
            task_id for task_id, task in tasks.items() if task.inherits_from_skipmixin and task.downstream_task_ids
        )
        #: The tasks that get the skip check.
        self.gated_ids = frozenset(
            task_id for task_id in _find_downstream_ids(dag, self.gate_ids) if self.get_mode(task_id) != "off"
        )
        past_tasks = [task for task in tasks.values() if task.depends_on_past]
        #: The tasks that get the history check.
        self.ordered_ids = frozenset(task.task_id for task in past_tasks if self.get_mode(task.task_id) == "on")
        #: The tasks whose states in an earlier run can make a task wait.
        self.history_ids = sorted({task_id for task in past_tasks for task_id in get_awaited_ids(task)})

    def get_mode(self, task_id: str) -> RuntimeMode:
        return self._overrides.get_mode(task_id, self._default_mode)

    def get_downstream_ids(self, dag: SerializedDAG, gate_id: str) -> frozenset[str]:
        if gate_id not in self._downstream_ids:
            self._downstream_ids[gate_id] = frozenset(_find_downstream_ids(dag, frozenset({gate_id})))
        return self._downstream_ids[gate_id]


_profiles: WeakKeyDictionary[SerializedDAG, DagProfile] = WeakKeyDictionary()


def get_dag_profile(dag: SerializedDAG) -> DagProfile:
    """Return the profile of `dag`. The first call also restores the trigger rules that release 0.1 relaxed in it."""
    if (profile := _profiles.get(dag)) is None:
        _restore_trigger_rules(dag)
        profile = _profiles[dag] = DagProfile(dag)
    return profile


def get_dag(task: Operator) -> SerializedDAG:
    return cast("SerializedDAG", task.dag)


def get_runtime_mode(task: Operator) -> RuntimeMode:
    """Return the `runtime` setting in effect for a stored task."""
    return get_dag_profile(get_dag(task)).get_mode(task.task_id)


def get_awaited_ids(task: Operator) -> list[str]:
    """Return the tasks of an earlier run that a `depends_on_past` task waits for, itself first."""
    return [task.task_id, *sorted(task.downstream_task_ids)] if task.wait_for_downstream else [task.task_id]


def _find_downstream_ids(dag: SerializedDAG, task_ids: frozenset[str]) -> set[str]:
    found_ids: set[str] = set()
    stack = list(task_ids)
    while stack:
        new_ids = dag.task_dict[stack.pop()].downstream_task_ids - found_ids
        found_ids |= new_ids
        stack += new_ids
    return found_ids


def _restore_trigger_rules(dag: SerializedDAG) -> None:
    # No worker applies the author's rule any more, so this is needed whatever `runtime` says.
    for task in dag.task_dict.values():
        if (
            task.depends_on_past
            and (rule := get_author_trigger_rule(task.trigger_rule, task.doc_md)) != task.trigger_rule
        ):
            options = getattr(task, "partial_kwargs", vars(task))
            options["trigger_rule"] = type(task.trigger_rule)(rule)
