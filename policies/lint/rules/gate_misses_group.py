"""Define the rule `gate-misses-group`."""

from collections.abc import Iterable, Iterator

from policies.lint.rule import DagContext, Rule
from policies.lint.rules._gate_overrides import (
    index_gates,
)
from policies.lint.rules._graph_rule import limit_problems
from policies.model.findings import Problem, Scenario
from policies.model.formatting import format_ids
from policies.model.graph import GateKind
from policies.model.scenario_search import find_run
from policies.reader.dag_features import DagFeatures
from policies.reader.dag_graph import (
    list_enclosing_groups,
)


class GateMissesGroup(Rule):
    """A gate that precedes a `@task_group` controls only the task that the group returns.

    If the function returns a task, `gate >> group()` sets a dependency on that task alone. The group's earlier tasks
    run whatever the gate decides.
    """

    name = "gate-misses-group"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_branch or features.has_short_circuit

    def check_dag(self, context: DagContext) -> Iterable[Problem]:
        # If the DAG has no task group, its root group contains exactly its tasks.
        if context.dag.task_group.children.keys() == context.dag.task_dict.keys():
            return ()
        return limit_problems(context.graph, _find_problems(context))


def _find_problems(context: DagContext) -> Iterator[Problem]:
    graph, operators = context.graph, context.dag.task_dict
    for gate in graph.gates:
        own_group_ids = {group.group_id for group in list_enclosing_groups(operators[gate.id].task_group)}
        entries = {
            group.group_id: (group, task_id)
            for task_id in graph.downstream_ids[gate.id]
            if len(graph.tasks[task_id].upstream_ids) > 1
            for group in list_enclosing_groups(operators[task_id].task_group)
            # Airflow's decorator sets this option. With a plain TaskGroup, the author named the task deliberately.
            if group.add_suffix_on_collision and group.group_id not in own_group_ids
        }
        index = index_gates(graph)
        # Report the outermost group of each task.
        for task_id, group in {task_id: group for group, task_id in entries.values()}.items():
            root_ids = sorted(root.task_id for root in group.get_roots())
            bit = index.bits.get(gate.id, 0)
            if any((index.upstream[each] | index.downstream[each]) & bit for each in root_ids):
                continue
            if all(graph.tasks[each.task_id].is_empty for each in group.iter_tasks() if each.task_id != task_id):
                continue
            is_branch = gate.gate_kind is GateKind.BRANCH
            event = (
                Scenario(choices={gate.id: frozenset()}) if is_branch else Scenario(false_gate_ids=frozenset({gate.id}))
            )
            run = find_run(graph, event)
            yield Problem(
                gate.id,
                f"`{gate.id}` is upstream of `{task_id}`, but not of the rest of the task group `{group.group_id}`. "
                f"When `{gate.id}` skips `{task_id}`: {format_ids(root_ids)} will still run.",
                f"Return nothing from the function of `{group.group_id}`, so that `>>` applies to the whole group"
                f"{', and choose the group by its id' if is_branch else ''}. Its first tasks then wait for "
                f"`{gate.id}`. A task that uses the returned value must take it from `{task_id}` instead.",
                run.build_counterexample(task_id) if run else None,
            )
