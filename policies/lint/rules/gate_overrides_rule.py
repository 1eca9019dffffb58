"""Define the rule `gate-overrides-rule`."""

import re
from collections.abc import Iterator

from policies.lint.rules._fixes import format_rule_fix, format_teardown_fix
from policies.lint.rules._gate_overrides import find_overriding_short_circuits, index_gates
from policies.lint.rules._graph_rule import GraphRule, limit_problems
from policies.model.findings import Problem, Scenario
from policies.model.formatting import format_ids
from policies.model.graph import Graph, Task
from policies.model.scenario_search import find_run
from policies.model.skip_propagation import can_gate_skip
from policies.model.trigger_rules import RUNS_AFTER_ONE_SKIPPED
from policies.reader.dag_features import DagFeatures

#: For each rule that is written for a join, one that runs the task after an upstream task is skipped.
_TOLERANT_RULES = {rule: rule for rule in RUNS_AFTER_ONE_SKIPPED - {"always"}} | {
    "none_skipped": "all_done",
    "all_done_min_one_success": "none_failed_min_one_success",
}
_WORD = re.compile(r"[a-z]+")


class GateOverridesRule(GraphRule):
    """A short-circuit skips a task whose trigger rule says that it should run for other work too.

    By default a false short-circuit skips everything downstream, whatever the trigger rules: a join that has another
    input, or an `all_done` clean-up of work that ran before the gate.
    """

    name = "gate-overrides-rule"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_short_circuit and not features.trigger_rules.isdisjoint(_TOLERANT_RULES)

    def check_graph(self, graph: Graph) -> Iterator[Problem]:
        clean_ups = []
        for task in graph.tasks.values():
            if task.trigger_rule not in _TOLERANT_RULES:
                continue
            if gates := find_overriding_short_circuits(graph, task):
                yield _report_join(graph, task, gates)
            elif _is_clean_up(task) and index_gates(graph).get_short_circuit_mask(task):
                clean_ups.append(task)
        yield from filter(None, (_check_clean_up(graph, task) for task in limit_problems(graph, clean_ups)))


def _report_join(graph: Graph, task: Task, gates: dict[str, str]) -> Problem:
    gate_id, upstream_id = next(iter(gates.items()))
    trigger_rule = _TOLERANT_RULES[task.trigger_rule]
    message = (
        f"`{task.id}` has `{task.trigger_rule}`, but runs only if {format_ids(list(gates))} "
        f"{'is' if len(gates) == 1 else 'are all'} true. When `{gate_id}` is false: `{task.id}` is skipped, whatever "
        f"`{upstream_id}` does."
    )
    if trigger_rule != task.trigger_rule:
        message += f" `{task.trigger_rule}` does not tolerate a skipped upstream task either."
    run = find_run(graph, Scenario(false_gate_ids=frozenset({gate_id})))
    counterexample = run.build_counterexample(task.id) if run else None
    return Problem(task.id, message, format_rule_fix(graph, task, trigger_rule), counterexample)


def _is_clean_up(task: Task) -> bool:
    return task.trigger_rule == "all_done" and not (task.is_empty or task.has_inherited_rule or task.gate_kind)


def _check_clean_up(graph: Graph, task: Task) -> Problem | None:
    index = index_gates(graph)
    # The most downstream gate has the most work before it.
    gate = graph.gates[index.get_short_circuit_mask(task).bit_length() - 1]
    ancestors = [graph.tasks[each] for each in graph.sort_topologically(graph.find_ancestors(task.id))]
    work = [each for each in ancestors if not (each.is_empty or each.is_sensor or each.gate_kind)]
    earlier_ids = [each.id for each in work if index.downstream[each.id] & index.bits[gate.id]]
    later_ids = [each.id for each in work if index.is_upstream(gate.id, each.id)]
    if not earlier_ids or not can_gate_skip(gate, task):
        return None
    # `delete_cluster` cleans up after `create_cluster`. If the gate skips that too, there is nothing to clean up.
    words = _split_words(task.id)
    work_id = max(reversed(earlier_ids), key=lambda each: len(words & _split_words(each)))
    if any(len(words & _split_words(each)) > len(words & _split_words(work_id)) for each in later_ids):
        return None
    if not (run := find_run(graph, Scenario(false_gate_ids=frozenset({gate.id})), work_id)):
        return None
    return Problem(
        task.id,
        f"`{task.id}` has `all_done`, but runs only if `{gate.id}` is true. When `{gate.id}` is false: `{task.id}` is "
        f"skipped, although `{work_id}` has run.",
        f"{format_teardown_fix(graph, task)} If it has nothing to do when `{gate.id}` is false, ignore this finding.",
        run.build_counterexample(task.id),
    )


def _split_words(task_id: str) -> set[str]:
    return set(_WORD.findall(task_id.rpartition(".")[2].lower()))
