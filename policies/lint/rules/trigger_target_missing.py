from collections.abc import Iterator
from typing import TYPE_CHECKING

from policies.lint.rule import Rule
from policies.lint.rules._missing_dags import check_dag_id
from policies.model.findings import Level, Problem

if TYPE_CHECKING:
    from policies.sensors.dag_collection import DagCollection


class TriggerTargetMissing(Rule):
    """A TriggerDagRunOperator names a DAG that does not exist.

    The task fails in every run. A DAG that is not among the checked files may be deployed from others, so it is an
    error only with `--complete`, and otherwise a warning if a checked DAG has almost that id.
    """

    name = "trigger-target-missing"
    level = Level.ERROR

    def check_collection(self, collection: DagCollection) -> Iterator[tuple[str, Problem]]:
        for dag in collection.summaries:
            for trigger in {(each.task_id, each.dag_id): each for each in dag.triggers}.values():
                if problem := check_dag_id(
                    collection, dag.id, trigger.task_id, trigger.dag_id, "triggers", "fails whenever it runs"
                ):
                    # A subclass may handle a missing target on purpose.
                    yield dag.id, problem._replace(level=Level.WARNING) if trigger.is_wrapped else problem
