"""Read and write XComs outside a worker, with the same bytes and the same backend as a worker."""

import functools
from collections.abc import Collection
from types import SimpleNamespace
from typing import TYPE_CHECKING
from uuid import UUID

from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel, build_xcom_read_query, xcom_entity
from airflow.sdk.bases.xcom import XComCoordinate
from airflow.sdk.execution_time.xcom import XCom
from sqlalchemy import bindparam, select

from policies.model.decisions import SKIPMIXIN_KEY

if TYPE_CHECKING:
    from sqlalchemy import Executable
    from sqlalchemy.orm import Session


def read_stored_values(
    session: Session, dag_id: str, run_ids: Collection[str], keys: Collection[str]
) -> dict[UUID, dict[str, object]]:
    """Return the stored column values by attempt id and key. `load_value` passes one through the backend."""
    values: dict[UUID, dict[str, object]] = {}
    parameters = {"dag_id": dag_id, "run_ids": list(run_ids), "keys": list(keys)}
    for task_instance_id, key, value in session.execute(_build_values_statement(), parameters):
        values.setdefault(task_instance_id, {})[key] = value
    return values


@functools.cache
def _build_values_statement() -> Executable:
    """Build it once, because Airflow's query takes longer to build than to execute."""
    ti = TaskInstance.__table__.c
    is_in_runs = (ti.dag_id == bindparam("dag_id"), ti.run_id.in_(bindparam("run_ids", expanding=True)))
    query = build_xcom_read_query(producer_ids=select(ti.id).where(*is_in_runs).correlate(None))
    xcom = xcom_entity(query)
    return (
        query.with_only_columns(xcom.task_instance_id, xcom.key, xcom.value)
        .where(xcom.key.in_(bindparam("keys", expanding=True)))
        .execution_options(include_all_attempts=True)
    )


def load_value(key: str, stored: object) -> object:
    # Airflow keeps `skipmixin_key` out of the backend, although its earlier releases did not.
    if key == SKIPMIXIN_KEY and isinstance(stored, dict) and stored.keys() <= {"skipped", "followed"}:
        return stored
    return XCom._load(SimpleNamespace(key=key, value=stored))


def store_value(session: Session, ti: TaskInstance, map_index: int, key: str, value: object) -> None:
    if key != SKIPMIXIN_KEY:
        coordinate = XComCoordinate(ti.dag_id, ti.run_id, ti.task_id, ti.id, ti.region_id, ti.region_index)
        value = XCom._store(coordinate, map_index, key, value)
    XComModel.set_for_attempt(task_instance_id=ti.id, key=key, value=value, serialize=False, session=session)
