"""The operations behind the commands and the REST endpoints. Each ends the transaction of the session that it gets.

`readable_dag_ids` limits what a result discloses; None permits every DAG. `dag_bag` caches stored DAGs between calls.
"""

from collections.abc import Collection
from contextlib import closing
from typing import TYPE_CHECKING

from sqlalchemy import update

from policies.airflow_compat.metadata.orm import DagRun, DBDagBag
from policies.history import explanation
from policies.history.actions.action import Action, ActionRefused
from policies.history.actions.clear import clear_instance
from policies.history.actions.force import force_instance
from policies.history.actions.requeue import requeue_run
from policies.history.results import ActionRequest, ActionResult, Explanation, RootCausePage, RootCauseQuery, Selector
from policies.history.runs import Database, select_least_successful
from policies.history.waits import listing
from policies.history.waits.graph import Traversal, WaitGraph
from policies.history.waits.root_causes import describe_root
from policies.scheduler.database import disable_savepoints

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

_ACTIONS = {"clear": clear_instance, "force": force_instance, "requeue": requeue_run}


def explain_task_instance(
    session: Session,
    selector: Selector,
    *,
    readable_dag_ids: Collection[str] | None = None,
    dag_bag: DBDagBag | None = None,
) -> Explanation:
    try:
        return explanation.explain_task_instance(Database(session, dag_bag, readable_dag_ids), selector)
    finally:
        session.rollback()


def list_root_causes(
    session: Session,
    query: RootCauseQuery,
    *,
    readable_dag_ids: Collection[str] | None = None,
    dag_bag: DBDagBag | None = None,
) -> RootCausePage:
    try:
        with closing(Database(session, dag_bag, readable_dag_ids)) as database, disable_savepoints(session):
            return listing.list_root_causes(database, query)
    finally:
        session.rollback()


def apply_action(
    session: Session,
    request: ActionRequest,
    *,
    user: str,
    readable_dag_ids: Collection[str] | None = None,
    dag_bag: DBDagBag | None = None,
) -> ActionResult:
    """Apply or preview `request` in one transaction. Airflow's audit log names `user`."""
    try:
        if not request.dry_run:
            _lock_run(session, request)
        run = Database(session, dag_bag, readable_dag_ids).get_run(request.dag_id, request.run_id)
        action = Action(run, request, user)
        try:
            result = _ACTIONS[request.action](action)
        except ActionRefused as refusal:
            return action.build_result(f"Nothing was changed: {refusal}", done=False, remedies=refusal.remedies)
        if not request.dry_run:
            session.flush()
            if request.action != "requeue":
                _add_remaining_waits(Database(session, dag_bag, readable_dag_ids), request, result)
            session.commit()
        return result
    finally:
        session.rollback()


def _lock_run(session: Session, request: ActionRequest) -> None:
    """Exclude the scheduler and other actions from the run. This is an UPDATE because SQLite has no row locks."""
    query = update(DagRun).where(DagRun.dag_id == request.dag_id, DagRun.run_id == request.run_id)
    session.execute(query.values(updated_at=DagRun.updated_at).execution_options(synchronize_session=False))


def _add_remaining_waits(database: Database, request: ActionRequest, result: ActionResult) -> None:
    """Add to `result` what still needs a person before the cleared task instance can start."""
    run = database.get_run(request.dag_id, request.run_id)
    graph = WaitGraph(database, on_error=lambda _: None)
    traversal = Traversal(graph, [select_least_successful(run.select_instances(request))])
    for root in traversal.roots:
        description = describe_root(graph, traversal, root)
        if description.remedies:
            result.message += f" It cannot start yet. {description.message}"
            result.remedies = [*description.remedies, *result.remedies]
            return
