"""Import the API server's authentication, authorization, database session and stored DAGs."""

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.common.dagbag import DagBagDep
from airflow.api_fastapi.common.db.common import SessionDep
from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from airflow.models.dag import DagModel
from airflow.models.dag_version import DagVersion
from airflow.models.dagbag import CachedDBDagBag
from airflow.models.errors import ParseImportError
from airflow.models.serialized_dag import SerializedDagModel

__all__ = [
    "CachedDBDagBag",
    "DagAccessEntity",
    "DagBagDep",
    "DagDetails",
    "DagModel",
    "DagVersion",
    "GetUserDep",
    "ParseImportError",
    "SerializedDagModel",
    "SessionDep",
    "get_auth_manager",
    "get_user",
]
