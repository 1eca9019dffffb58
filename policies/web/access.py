"""Authorize requests with Airflow's auth manager, and reject cross-site requests."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

from fastapi import Depends, HTTPException, Request, status

from policies.airflow_compat.api_server.dependencies import (
    DagAccessEntity,
    DagDetails,
    DagModel,
    GetUserDep,
    SessionDep,
    get_auth_manager,
)

type Method = Literal["GET", "PUT"]

_ENTITY_NAMES = {
    None: "",
    DagAccessEntity.RUN: "the runs of ",
    DagAccessEntity.TASK: "the tasks of ",
    DagAccessEntity.TASK_INSTANCE: "the task instances of ",
}


@dataclass
class Permissions:
    """Answer what the authenticated user of one request may do."""

    user: GetUserDep
    session: SessionDep

    @cached_property
    def readable_dag_ids(self) -> set[str]:
        return get_auth_manager().get_authorized_dag_ids(user=self.user, method="GET", session=self.session)

    def can_read_configuration(self) -> bool:
        return get_auth_manager().is_authorized_configuration(method="GET", user=self.user)

    def is_authorized(self, method: Method, dag_id: str | None, entity: DagAccessEntity | None = None) -> bool:
        team_name = DagModel.get_team_name(dag_id, session=self.session) if dag_id else None
        details = DagDetails(id=dag_id, team_name=team_name)
        return get_auth_manager().is_authorized_dag(
            method=method, access_entity=entity, details=details, user=self.user
        )

    def require(self, method: Method, dag_id: str | None, entity: DagAccessEntity | None = None) -> None:
        """Raise 403 unless authorized. With no `dag_id`, the caller must also filter by `readable_dag_ids`."""
        if not self.is_authorized(method, dag_id, entity):
            verb = "read" if method == "GET" else "edit"
            subject = "DAGs" if dag_id is None else f"DAG {dag_id!r}"
            message = f"User {self.user.get_name()!r} has no permission to {verb} {_ENTITY_NAMES[entity]}{subject}."
            raise HTTPException(status.HTTP_403_FORBIDDEN, message)


PermissionsDep = Annotated[Permissions, Depends(Permissions)]


async def reject_cross_site_request(request: Request) -> None:
    """Reject a state-changing request that a page of another origin could have sent with the user's cookie.

    A bearer token is no exemption: `simple_auth_manager_all_admins` adds one to every request.
    """
    if request.method == "GET":
        return
    if (fetch_site := request.headers.get("Sec-Fetch-Site", "same-origin")) != "same-origin":
        raise HTTPException(status.HTTP_403_FORBIDDEN, f"Cross-site request rejected: Sec-Fetch-Site is {fetch_site}.")
    # Browsers omit Sec-Fetch-Site over plain HTTP, but never send this type across origins without a CORS preflight.
    if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(status.HTTP_415_UNSUPPORTED_MEDIA_TYPE, "Content-Type must be application/json.")
