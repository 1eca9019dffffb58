"""Expose `policies.history.service`: root causes, explanations and actions."""

from typing import Annotated

from fastapi import APIRouter, Query

from policies.airflow_compat.api_server.dependencies import DagAccessEntity, DagBagDep, SessionDep
from policies.history import service
from policies.history.results import ActionRequest, ActionResult, Explanation, RootCausePage, RootCauseQuery, Selector
from policies.web.access import PermissionsDep

router = APIRouter()

# Airflow's own endpoints require these entities to clear a task instance and to set a run's state.
_ACTION_ENTITIES = {
    "clear": DagAccessEntity.TASK_INSTANCE,
    "force": DagAccessEntity.TASK_INSTANCE,
    "requeue": DagAccessEntity.RUN,
}


class _StrictActionRequest(ActionRequest, extra="forbid"):
    """Rejects unknown fields: a misspelled `dry_run` would otherwise apply the action."""


@router.get("/root-causes")
def list_root_causes(
    query: Annotated[RootCauseQuery, Query()], permissions: PermissionsDep, session: SessionDep, dag_bag: DagBagDep
) -> RootCausePage:
    permissions.require("GET", query.dag_id, DagAccessEntity.TASK_INSTANCE)
    return service.list_root_causes(session, query, readable_dag_ids=permissions.readable_dag_ids, dag_bag=dag_bag)


@router.get("/explanation")
def explain_task_instance(
    selector: Annotated[Selector, Query()], permissions: PermissionsDep, session: SessionDep, dag_bag: DagBagDep
) -> Explanation:
    permissions.require("GET", selector.dag_id, DagAccessEntity.TASK_INSTANCE)
    return service.explain_task_instance(
        session, selector, readable_dag_ids=permissions.readable_dag_ids, dag_bag=dag_bag
    )


@router.get("/permitted-actions")
def list_permitted_actions(dag_id: str, permissions: PermissionsDep) -> list[str]:
    permissions.require("GET", dag_id)
    return [action for action, entity in _ACTION_ENTITIES.items() if permissions.is_authorized("PUT", dag_id, entity)]


@router.post("/actions")
def apply_action(
    request: _StrictActionRequest, permissions: PermissionsDep, session: SessionDep, dag_bag: DagBagDep
) -> ActionResult:
    permissions.require("GET", request.dag_id, DagAccessEntity.TASK_INSTANCE)
    permissions.require("PUT", request.dag_id, _ACTION_ENTITIES[request.action])
    return service.apply_action(
        session,
        request,
        user=permissions.user.get_name(),
        readable_dag_ids=permissions.readable_dag_ids,
        dag_bag=dag_bag,
    )
