"""Define the rule `past-times-out`."""

from collections.abc import Iterator

from policies.lint.rule import DagContext, Rule
from policies.lint.rules._previous_runs import list_ordered_tasks
from policies.model.findings import Problem
from policies.model.formatting import format_ids
from policies.reader.dag_features import DagFeatures


class PastTimesOut(Rule):
    """With `dagrun_timeout` and `depends_on_past`, one failure makes every later run time out.

    A timeout marks the waiting task skipped, and a skip does not release the next run. Each later run waits for the
    same failure, times out, and must be cleared too.
    """

    name = "past-times-out"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_past_option

    def check_dag(self, context: DagContext) -> Iterator[Problem]:
        if context.dag.dagrun_timeout is None:
            return
        # Without the history check, the skip releases the next run, as on stock Airflow.
        task_ids = [task.id for task in list_ordered_tasks(context) if context.scope.get_runtime_mode(task.id) == "on"]
        if task_ids:
            yield Problem(
                task_ids[0],
                f"The DAG has `dagrun_timeout`, and `depends_on_past` on {format_ids(task_ids)}. When `{task_ids[0]}` "
                "fails: every later run waits for it -> times out and fails, until the failure is cleared.",
                "Set `dagrun_timeout=None` on the DAG. Later runs then wait, and resume once the failure is cleared. "
                "To limit a task's duration, use `execution_timeout`.",
            )
