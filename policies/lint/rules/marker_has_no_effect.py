from collections.abc import Iterator
from typing import TYPE_CHECKING

from policies.lint.rule import Rule
from policies.model.findings import Problem

if TYPE_CHECKING:
    from policies.sensors.dag_collection import DagCollection


class MarkerHasNoEffect(Rule):
    """An ExternalTaskMarker clears nothing on the installed Airflow.

    It needs `airflow.sdk.ExternalClearTarget`. Without that it is an EmptyOperator, so clearing the tasks upstream of
    it leaves the other DAG's results stale.
    """

    name = "marker-has-no-effect"

    def check_collection(self, collection: DagCollection) -> Iterator[tuple[str, Problem]]:
        from policies.airflow_compat.timetables import SUPPORTS_MARKERS

        for dag in () if SUPPORTS_MARKERS else collection.summaries:
            for task_id in dict.fromkeys(marker.task_id for marker in dag.markers):
                message = (
                    f"`{task_id}` has no effect, because this Airflow has no `airflow.sdk.ExternalClearTarget`. "
                    "When it is cleared, its target in the other DAG keeps its state."
                )
                fix = (
                    f"Remove `{task_id}`, and clear its target yourself. Or schedule the other DAG on an asset that "
                    "this one updates: each rerun then starts a new run of it, with no logical date."
                )
                yield dag.id, Problem(task_id, message, fix)
