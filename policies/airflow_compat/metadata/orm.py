"""Re-export the models, dependency classes and functions that `policies.history` uses."""

from airflow.models.backfill import Backfill, BackfillDagRun
from airflow.models.dag import DagModel
from airflow.models.dag_version import DagVersion
from airflow.models.dagbag import DBDagBag
from airflow.models.dagrun import DagRun
from airflow.models.expandinput import NotFullyPopulated
from airflow.models.log import Log
from airflow.models.renderedtifields import RenderedTaskInstanceFields
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.task_coordinates import (
    TaskCoordinateResolver,
    enclosing_loop,
    get_public_region,
)
from airflow.models.taskinstance import TaskInstance, clear_task_instances_for_runs, select_loop_clear_scope
from airflow.models.taskreschedule import TaskReschedule
from airflow.models.trigger import Trigger
from airflow.serialization.definitions.baseoperator import SerializedBaseOperator
from airflow.serialization.definitions.dag import SerializedDAG
from airflow.serialization.definitions.mappedoperator import SerializedMappedOperator, get_mapped_ti_count
from airflow.ti_deps.dep_context import DepContext
from airflow.ti_deps.dependencies_deps import SCHEDULER_QUEUED_DEPS
from airflow.ti_deps.dependencies_states import SCHEDULEABLE_STATES
from airflow.ti_deps.deps.mapped_task_upstream_dep import MappedTaskUpstreamDep
from airflow.ti_deps.deps.prev_dagrun_dep import PrevDagrunDep
from airflow.ti_deps.deps.trigger_rule_dep import TriggerRuleDep
from airflow.utils.state import DagRunState, State, TaskInstanceState
from airflow.utils.types import DagRunType

__all__ = [
    "SCHEDULEABLE_STATES",
    "SCHEDULER_QUEUED_DEPS",
    "Backfill",
    "BackfillDagRun",
    "DBDagBag",
    "DagModel",
    "DagRun",
    "DagRunState",
    "DagRunType",
    "DagVersion",
    "DepContext",
    "Log",
    "MappedTaskUpstreamDep",
    "NotFullyPopulated",
    "Operator",
    "PrevDagrunDep",
    "RenderedTaskInstanceFields",
    "SerializedDAG",
    "SerializedDagModel",
    "State",
    "TaskCoordinateResolver",
    "TaskInstance",
    "TaskInstanceState",
    "TaskReschedule",
    "Trigger",
    "TriggerRuleDep",
    "clear_task_instances_for_runs",
    "enclosing_loop",
    "get_mapped_ti_count",
    "get_public_region",
    "select_loop_clear_scope",
]

type Operator = SerializedBaseOperator | SerializedMappedOperator
