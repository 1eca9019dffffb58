"""The Airflow internals that the scheduler checks use. Importing this module is their self-check."""

from airflow.models.backfill import Backfill, BackfillDagRun
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.models.task_coordinates import enclosing_loop
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel, build_xcom_read_query, xcom_entity
from airflow.sdk import timezone
from airflow.ti_deps.dep_context import DepContext
from airflow.ti_deps.dependencies_states import SCHEDULEABLE_STATES
from airflow.ti_deps.deps.base_ti_dep import TIDepStatus
from airflow.ti_deps.deps.prev_dagrun_dep import PrevDagrunDep
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState, State, TaskInstanceState
from airflow.utils.types import DagRunTriggeredByType, DagRunType

__all__ = [
    "SCHEDULEABLE_STATES",
    "Backfill",
    "BackfillDagRun",
    "DagModel",
    "DagRun",
    "DagRunState",
    "DagRunTriggeredByType",
    "DagRunType",
    "DepContext",
    "Log",
    "PrevDagrunDep",
    "State",
    "TIDepStatus",
    "TaskInstance",
    "TaskInstanceState",
    "XComModel",
    "build_xcom_read_query",
    "create_session",
    "enclosing_loop",
    "timezone",
    "xcom_entity",
]

_REQUIRED_ATTRIBUTES = {
    DagRun: ("update_state",),
    DepContext: (
        "ensure_finished_tis",
        "finished_tis",
        "flag_upstream_failed",
        "have_changed_ti_states",
        "ignore_all_deps",
        "ignore_depends_on_past",
        "ignore_in_retry_period",
        "ignore_task_deps",
        "upstream_tis",
    ),
    PrevDagrunDep: ("get_dep_statuses",),
    TaskInstance: ("get_dagrun", "get_failed_dep_statuses", "set_state"),
    XComModel: ("deserialize_value_primitives",),
}

for _owner, _names in _REQUIRED_ATTRIBUTES.items():
    for _name in _names:
        if not hasattr(_owner, _name):
            raise ImportError(f"{_owner.__name__} has no attribute {_name!r}")
