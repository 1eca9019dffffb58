"""Report a reference to a DAG that is not in the collection."""

from typing import TYPE_CHECKING

from policies.model.findings import Level, Problem

if TYPE_CHECKING:
    from policies.sensors.dag_collection import DagCollection


def check_dag_id(
    collection: DagCollection, own_id: str, task_id: str, target_id: str | None, action: str, consequence: str
) -> Problem | None:
    """Return a problem if `target_id` is missing from a complete collection, or a warning if it looks misspelled."""
    if target_id is None or target_id in collection.id_counts:
        return None
    nearest_id = next((each for each in collection.id_index.find_misspelled(target_id) if each != own_id), None)
    message = f"`{task_id}` {action} the DAG `{target_id}`, which is not among the checked DAGs."
    if collection.complete:
        message += f" It {consequence}."
        nearest_id = nearest_id or collection.id_index.find_nearest(target_id)
    elif nearest_id:
        message += f" Unless that DAG is deployed from other files, the task {consequence}."
    else:
        return None
    if nearest_id is None or nearest_id == own_id:
        return Problem(task_id, message, f"Change `{target_id}` to the id of an existing DAG, or deploy that DAG.")
    return Problem(
        task_id,
        message,
        f"If you meant `{nearest_id}`, the nearest name, change `{target_id}` to that.",
        level=None if collection.complete else Level.WARNING,
        related_dag_ids=(nearest_id,),
    )
