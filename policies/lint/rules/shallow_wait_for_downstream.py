"""Define the rule `shallow-wait-for-downstream`."""

from collections.abc import Iterator
from itertools import islice

from policies.lint.rule import DagContext, Rule
from policies.lint.rules._graph_rule import assign_all_bits
from policies.lint.rules._previous_runs import list_ordered_tasks
from policies.model.bitmasks import iter_bit_indexes
from policies.model.findings import Level, Problem
from policies.model.formatting import format_ids
from policies.reader.dag_features import DagFeatures

_MAX_LISTED_LEAVES = 8


class ShallowWaitForDownstream(Rule):
    """`wait_for_downstream` is set on a task that has indirect downstream tasks.

    The task waits only for its direct downstream tasks in the previous run. That is often enough, so this rule is off
    by default.
    """

    name = "shallow-wait-for-downstream"
    level = Level.OFF

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_wait_for_downstream

    def check_dag(self, context: DagContext) -> Iterator[Problem]:
        waiting = [task for task in list_ordered_tasks(context) if task.wait_for_downstream]
        if not waiting:
            return
        graph = context.graph
        # Waiting for a leaf implies waiting for its ancestors, so only the leaves matter.
        leaf_ids = [task_id for task_id, downstream_ids in graph.downstream_ids.items() if not downstream_ids]
        bits = assign_all_bits(leaf_ids, "leaf tasks")
        reachable = graph.propagate_upstream(bits)
        for task in waiting:
            awaited = sum(bits.get(task_id, 0) for task_id in (task.id, *graph.downstream_ids[task.id]))
            indexes = islice(iter_bit_indexes(reachable[task.id] & ~awaited), _MAX_LISTED_LEAVES)
            if missed_ids := [leaf_ids[index] for index in indexes]:
                yield Problem(
                    task.id,
                    f"`wait_for_downstream` makes `{task.id}` wait only for its direct downstream tasks, not for "
                    f"{format_ids(missed_ids)}. When `{missed_ids[0]}` fails or is still running: the next run's "
                    f"`{task.id}` starts.",
                    f'Add an EmptyOperator with `trigger_rule="none_failed"` after both `{task.id}` and '
                    f"{'each of ' if len(missed_ids) > 1 else ''}{format_ids(missed_ids)}. A failure there then blocks "
                    "later runs until it is cleared.",
                )
