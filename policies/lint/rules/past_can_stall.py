"""Define the rule `past-can-stall`."""

from collections.abc import Iterator

from policies.lint.rule import DagContext, Rule
from policies.lint.rules._graph_rule import assign_all_bits
from policies.lint.rules._previous_runs import list_ordered_tasks
from policies.model.bitmasks import iter_bit_indexes
from policies.model.findings import Problem
from policies.model.formatting import format_ids
from policies.model.graph import Graph, Task
from policies.reader.dag_features import DagFeatures


class PastCanStall(Rule):
    """With `max_active_runs=1`, a run that waits for a failed run keeps that run from being retried.

    The waiting run holds the only slot, so the failed run stays queued after it is cleared. skipguard requeues a
    waiting run itself, but not once work has run in it: two runs would then interleave.
    """

    name = "past-can-stall"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_past_option

    def check_dag(self, context: DagContext) -> Iterator[Problem]:
        dag = context.dag
        # A timeout frees the slot. `past-times-out` reports what it costs.
        if dag.max_active_runs != 1 or dag.dagrun_timeout is not None or not (tasks := list_ordered_tasks(context)):
            return
        task_id = next((task.id for task in tasks if context.scope.get_runtime_mode(task.id) != "on"), None)
        if task_id:
            reason = "`runtime` is not `on`"
        elif stall := _find_work_before_wait(context.graph, tasks):
            task_id, reason = stall[0], f"`{stall[1]}` has run in it"
        else:
            return
        if dag.timetable.active_runs_limit == 1:
            task_ids = format_ids([task.id for task in tasks])
            fix = (
                f"Set `depends_on_past=False` on {task_ids}. Runs still never overlap, but one can follow a failed run."
            )
        else:
            fix = "Set `max_active_runs=2` on the DAG, if two runs can safely overlap."
        yield Problem(
            task_id,
            f"The DAG has `max_active_runs=1`, and `{task_id}` has `depends_on_past`. When `{task_id}` does not "
            "succeed: the next run waits in the only slot -> the failed run stays queued after it is cleared. The "
            f"waiting run is not requeued, because {reason}.",
            f"{fix} Otherwise, end each stall with `skipguard requeue`.",
        )


def _find_work_before_wait(graph: Graph, ordered: list[Task]) -> tuple[str, str] | None:
    """Return a task that can wait for the previous run, and work that runs meanwhile in the waiting run."""
    # An EmptyOperator is the first to wait only after the failure of an ancestor that does not wait itself.
    unordered_work = {task.id: 1 for task in graph.tasks.values() if not (task.is_empty or task.depends_on_past)}
    has_unordered_work = graph.propagate_downstream(unordered_work)
    bits = assign_all_bits(
        (task.id for task in ordered if not task.is_empty or has_unordered_work[task.id]), "`depends_on_past` tasks"
    )
    own_masks = dict(bits)
    for task in ordered:
        for downstream_id in graph.downstream_ids[task.id] if task.wait_for_downstream else ():
            own_masks[task.id] = own_masks.get(task.id, 0) | bits.get(downstream_id, 0)
    blocked_by, all_bits = graph.propagate_downstream(own_masks), (1 << len(bits)) - 1
    for task in graph.tasks.values():
        if not (task.is_empty or task.gate_kind) and blocked_by[task.id] != all_bits:
            return list(bits)[next(iter_bit_indexes(all_bits ^ blocked_by[task.id]))], task.id
    return None
