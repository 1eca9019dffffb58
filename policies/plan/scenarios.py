"""Parse the `--close` options, and simulate the run that they describe."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from policies.model.findings import Scenario
from policies.model.formatting import format_choice, format_list, format_suggestion
from policies.model.graph import GateKind, Graph
from policies.model.simulation import simulate_run
from policies.model.trigger_rules import SKIPPED, SUCCESS
from policies.plan import PlanError


class Outcome(StrEnum):
    RUNS = "runs"
    SKIPPED = "skipped"
    NEVER_STARTS = "never starts"


class ScenarioResult(NamedTuple):
    #: What each gate of the scenario does.
    description: str
    outcomes: Mapping[str, Outcome]


def parse_scenario(graph: Graph, root_ids_by_group: Mapping[str, Sequence[str]], options: Iterable[str]) -> Scenario:
    """Return the scenario of `options`, each of the form `GATE` or `BRANCH=TASK_OR_GROUP,...`."""
    gates = {gate.id: gate for gate in graph.gates}
    false_gate_ids = set()
    choices: dict[str, frozenset[str]] = {}
    for option in options:
        gate_id, separator, targets = map(str.strip, option.partition("="))
        if gate_id not in gates:
            hint = format_suggestion(gate_id, gates) or f" Its gates: {format_list(list(gates)) or 'none'}."
            raise PlanError(f"`{graph.id}` has no gate `{gate_id}`.{hint}")
        if gates[gate_id].gate_kind is not GateKind.BRANCH:
            if separator:
                raise PlanError(f"`{gate_id}` is a short-circuit, which chooses no task. Use --close {gate_id}.")
            false_gate_ids.add(gate_id)
            continue
        choices.setdefault(gate_id, frozenset())
        descendant_ids = graph.find_descendants(gate_id)
        for target in filter(None, map(str.strip, targets.split(","))):
            target_ids = root_ids_by_group.get(target, [target])
            if descendant_ids.isdisjoint(target_ids):
                raise PlanError(
                    f"`{target}` is not downstream of `{gate_id}`. "
                    f"Its direct downstream tasks: {format_list(graph.downstream_ids[gate_id])}."
                )
            choices[gate_id] = choices[gate_id].union(target_ids)
    return Scenario(false_gate_ids=frozenset(false_gate_ids), choices=choices)


def simulate_scenario(graph: Graph, scenario: Scenario) -> ScenarioResult:
    states = simulate_run(graph, scenario).states
    events = []
    for gate_id in graph.sort_topologically({*scenario.false_gate_ids, *scenario.choices}):
        if states[gate_id] != SUCCESS:
            events.append(f"`{gate_id}` does not run")
        elif gate_id in scenario.choices:
            events.append(format_choice(gate_id, scenario.choices[gate_id]))
        else:
            events.append(f"`{gate_id}` is false")
    outcome_by_state = {SUCCESS: Outcome.RUNS, SKIPPED: Outcome.SKIPPED}
    outcomes = {task_id: outcome_by_state.get(state, Outcome.NEVER_STARTS) for task_id, state in states.items()}
    return ScenarioResult("; ".join(events), outcomes)
