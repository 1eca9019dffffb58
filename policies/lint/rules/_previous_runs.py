"""Determine which tasks of a DAG wait for a previous run."""

from policies.airflow_compat.run_order import is_asset_scheduled, is_partitioned
from policies.lint.rule import DagContext
from policies.model.graph import Task


def is_past_ignored(context: DagContext, task_id: str) -> bool:
    """Return whether `depends_on_past` on a task has no effect in any run that the DAG's schedule creates."""
    timetable = context.dag.timetable
    if is_asset_scheduled(timetable):
        # Only the history check orders asset-triggered runs. A combined schedule also has runs with a logical date.
        return context.scope.get_runtime_mode(task_id) != "on" and not hasattr(timetable, "timetable")
    return is_partitioned(timetable)


def list_ordered_tasks(context: DagContext) -> list[Task]:
    """List the tasks that wait for their instance in a previous run, in topological order."""
    if type(context.dag.timetable).__name__ == "OnceTimetable":
        return []
    tasks = context.graph.tasks.values()
    return [task for task in tasks if task.depends_on_past and not is_past_ignored(context, task.id)]
