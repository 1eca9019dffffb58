"""Define the rule `ineffective-trigger-rule`."""

from collections.abc import Iterator

from policies.lint.rules._fixes import format_rule_fix
from policies.lint.rules._gate_overrides import index_gates
from policies.lint.rules._graph_rule import GraphRule, assign_all_bits, limit_problems, limit_scenarios
from policies.lint.rules._satisfiability import analyse_satisfiability
from policies.lint.rules._unreachable_tasks import find_unreachable_without_failure
from policies.model.bitmasks import iter_bit_indexes
from policies.model.findings import Counterexample, Problem, Scenario
from policies.model.formatting import format_choice, format_ids
from policies.model.graph import GateKind, Graph, Task
from policies.model.scenario_search import find_run
from policies.model.simulation import format_counterexample, list_likely_choices, list_skip_scenarios
from policies.model.skip_propagation import SkipPropagation
from policies.model.trigger_rules import RUNNING, SKIPPED, SUCCESS
from policies.reader.dag_features import DagFeatures

_ONE_SUCCESS_RULES = frozenset({"none_failed_min_one_success", "one_success"})
_RULES = _ONE_SUCCESS_RULES | {"all_done_min_one_success"}


class IneffectiveTriggerRule(GraphRule):
    """A trigger rule that asks for one success does not do what its name suggests in this position.

    With one upstream task, `none_failed_min_one_success` behaves as `all_success`. `all_done_min_one_success` passes
    on any skip. Directly after a branch, the branch's own success meets the rule.
    """

    name = "ineffective-trigger-rule"

    def can_apply(self, features: DagFeatures) -> bool:
        return not _RULES.isdisjoint(features.trigger_rules)

    def check_graph(self, graph: Graph) -> Iterator[Problem]:
        tasks = [task for task in graph.tasks.values() if task.trigger_rule in _RULES and not task.has_inherited_rule]
        yield from _find_single_upstream_problems(graph, tasks)
        yield from _find_propagated_skips(graph, tasks)
        yield from _find_joins_met_by_branch(graph, tasks)


def _find_single_upstream_problems(graph: Graph, tasks: list[Task]) -> Iterator[Problem]:
    for task in tasks:
        if len(task.upstream_ids) != 1 or task.trigger_rule not in _ONE_SUCCESS_RULES:
            continue
        upstream = graph.tasks[task.upstream_ids[0]]
        has_many_instances = upstream.is_mapped or upstream.mapped_group_ids != task.mapped_group_ids
        # After a gate, authors often copy the rule to tasks that are meant to be skipped with their path.
        if has_many_instances or upstream.is_in_loop or not upstream.self_skip_cause or task.expansion_source_ids:
            continue
        if run := find_run(graph, Scenario(skipping_ids=frozenset({upstream.id}))):
            counterexample = run.build_counterexample(task.id)
            yield Problem(
                task.id,
                f"`{task.id}` has one upstream task, so `{task.trigger_rule}` behaves as `all_success`. "
                f"{format_counterexample(counterexample)}",
                f"{format_rule_fix(graph, task, 'none_failed')} If it needs `{upstream.id}`, use `all_success`.",
                counterexample,
            )


def _find_propagated_skips(graph: Graph, tasks: list[Task]) -> Iterator[Problem]:
    propagation = SkipPropagation(graph)
    suspects = [
        task
        for task in tasks
        if task.trigger_rule == "all_done_min_one_success" and any(map(propagation.can_be_skipped, task.upstream_ids))
    ]
    for task in limit_problems(graph, suspects):
        if counterexample := _find_propagated_skip(graph, propagation, task):
            yield Problem(
                task.id,
                f"`{task.id}` has `all_done_min_one_success`, which skips it if any upstream task is skipped, even if "
                f"another succeeds. {format_counterexample(counterexample)}",
                f"{format_rule_fix(graph, task, 'none_failed_min_one_success')} It no longer runs after a failure.",
                counterexample,
            )


def _find_propagated_skip(graph: Graph, propagation: SkipPropagation, task: Task) -> Counterexample | None:
    if task.id in analyse_satisfiability(graph).unreachable or task.id in find_unreachable_without_failure(graph):
        return None  # `never-runs` or `join-after-branch` reports it.
    upstream = [graph.tasks[each] for each in task.upstream_ids if propagation.can_be_skipped(each)]
    source_ids = dict.fromkeys(
        each.id if each.self_skip_cause else propagation.source_by_task[each.id] for each in upstream
    )
    events = (event for source_id in source_ids for event in list_skip_scenarios(graph, source_id))
    for run in filter(None, (find_run(graph, event) for event in limit_scenarios(events))):
        if run.states[task.id] != SKIPPED or task.id in run.gate_skipped_ids:
            continue
        # Of a mapped task, one instance can skip itself while another succeeds.
        if any(
            run.states[each] == SUCCESS or (each in run.scenario.skipping_ids and graph.tasks[each].is_mapped)
            for each in task.upstream_ids
        ):
            return run.build_counterexample(task.id)
    return None


def _find_joins_met_by_branch(graph: Graph, tasks: list[Task]) -> Iterator[Problem]:
    joins = [
        (task, branch_id)
        for task in tasks
        if task.trigger_rule in _ONE_SUCCESS_RULES
        for branch_id in task.upstream_ids
        if graph.tasks[branch_id].gate_kind is GateKind.BRANCH
        and any(index_gates(graph).is_upstream(branch_id, each) for each in task.upstream_ids if each != branch_id)
    ]
    if not joins:
        return
    dead_ends = _find_dead_end_choices(graph, joins)
    for task, branch_id in limit_problems(
        graph, (join for join in joins if join[0].trigger_rule == "one_success" or join[0].id in dead_ends)
    ):
        other_ids = [each for each in task.upstream_ids if each != branch_id]
        if task.trigger_rule == "one_success":
            story = f"It starts as soon as `{branch_id}` finishes, without waiting for {format_ids(other_ids)}."
            states = {branch_id: SUCCESS, other_ids[0]: RUNNING, task.id: SUCCESS}
            counterexample = Counterexample(Scenario(), states, (branch_id, task.id))
        else:
            nested_id, chosen_ids = dead_ends[task.id]
            run = find_run(graph, Scenario(choices={nested_id: chosen_ids}), branch_id)
            if not run or run.states[task.id] != SUCCESS or any(run.states[each] == SUCCESS for each in other_ids):
                continue
            if task.id in run.scenario.choices.get(branch_id, ()):
                continue
            story = f"When {format_choice(nested_id, chosen_ids)}: `{task.id}` runs without {format_ids(other_ids)}."
            counterexample = run.build_counterexample(branch_id, task.id)
        yield Problem(
            task.id,
            f"`{task.id}` has `{task.trigger_rule}`, which the success of the branch `{branch_id}` meets. {story}",
            f"Put an EmptyOperator between `{branch_id}` and `{task.id}` (where `{branch_id}` chose `{task.id}`, "
            f"choose the new task). `{task.id}` is then skipped unless a path to it succeeds.",
            counterexample,
        )


def _find_dead_end_choices(graph: Graph, joins: list[tuple[Task, str]]) -> dict[str, tuple[str, frozenset[str]]]:
    """Map a join to a branch between its own branch and itself, and a choice of that branch that leads elsewhere."""
    bits = assign_all_bits(dict.fromkeys(task.id for task, _ in joins), "joins")
    join_ids = list(bits)
    own_masks: dict[str, int] = {}
    for task, branch_id in joins:
        own_masks[branch_id] = own_masks.get(branch_id, 0) | bits.get(task.id, 0)
    opened, leads_to = graph.propagate_downstream(own_masks), graph.propagate_upstream(bits)
    found: dict[str, tuple[str, frozenset[str]]] = {}
    for branch in graph.gates:
        candidates = opened[branch.id] & leads_to[branch.id] & ~own_masks.get(branch.id, 0) & ~bits.get(branch.id, 0)
        if not candidates or branch.gate_kind is not GateKind.BRANCH:
            continue
        for chosen_ids in filter(None, list_likely_choices(graph, branch)):
            missed = candidates
            for task_id in chosen_ids:
                missed &= ~leads_to[task_id]
            found.update((join_ids[index], (branch.id, chosen_ids)) for index in iter_bit_indexes(missed))
    return found
