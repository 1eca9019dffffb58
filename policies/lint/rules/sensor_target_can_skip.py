import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from policies.lint.rule import Rule
from policies.lint.rules._graph_rule import get_candidate_limit
from policies.model.findings import Counterexample, Problem, Scenario
from policies.model.graph import GateKind, Graph, cache_per_graph
from policies.model.simulation import format_counterexample, list_likely_choices, simulate_run
from policies.model.trigger_rules import SKIPPED

if TYPE_CHECKING:
    from policies.reader.external_sensors import SensorStates
    from policies.sensors.dag_collection import DagCollection, Sensor


class SensorTargetCanSkip(Rule):
    """A sensor's target can be skipped, and none of the sensor's state lists contains `skipped`.

    By default an ExternalTaskSensor waits for `success` alone. When its target is skipped, it waits until it times out.
    """

    name = "sensor-target-can-skip"

    def check_collection(self, collection: DagCollection) -> Iterator[tuple[str, Problem]]:
        causes: dict[object, str | None] = {}
        for dag, sensor in collection.iter_sensors():
            states, target = sensor.states, collection.get_dag(sensor.target.dag_id)
            if not (states and states.ignores_state(SKIPPED) and target and target.graph) or sensor.is_wrapped:
                continue
            if sensor.target not in causes:
                causes[sensor.target] = _describe_skip(target.graph, target.list_task_ids(sensor.target))
            if cause := causes[sensor.target]:
                message = (
                    f"`{sensor.task_id}` waits until it times out if its target in `{target.id}` is skipped. {cause}"
                )
                yield dag.id, Problem(sensor.task_id, message, _build_fix(sensor, states), related_dag_ids=(target.id,))
            elif not _find_unchecked_ids(target.graph).isdisjoint(target.list_task_ids(sensor.target)):
                message = (
                    f"The rule stopped after {get_candidate_limit(target.graph)} choices of a branch in `{target.id}`, "
                    f"so whether the target of `{sensor.task_id}` can be skipped is unchecked."
                )
                yield dag.id, Problem(sensor.task_id, message, _build_fix(sensor, states), related_dag_ids=(target.id,))


def _build_fix(sensor: Sensor, states: SensorStates) -> str:
    skip_option = f"`skipped_states={json.dumps(sorted({*states.skipped, SKIPPED}))}`"
    allow_option = f"`allowed_states={json.dumps([*sorted(states.allowed), SKIPPED])}`"
    fix = f"On `{sensor.task_id}`, set {skip_option}. It is then skipped, and so are the tasks that require it"
    if sensor.target.group_id or len(sensor.target.task_ids) > 1:
        fix += ", whenever even one of its target tasks is skipped"
    return f"{fix}. Only if those tasks need no output of a skipped task, set {allow_option} instead: they then run."


def _describe_skip(graph: Graph, task_ids: list[str]) -> str | None:
    for task_id in task_ids:
        if cause := graph.tasks[task_id].self_skip_cause:
            return f"`{task_id}` can skip itself (`{cause}`)."
        if counterexample := _find_skips(graph).get(task_id):
            return format_counterexample(counterexample)
    return None


@cache_per_graph
def _find_skips(graph: Graph) -> Mapping[str, Counterexample]:
    """Map each task to a run that skips it, if one is found. Its path holds only the root cause and the task.

    All skip sources of one kind act in the same simulation, so the number of simulations depends only on the widest
    branch.
    """
    counterexamples: dict[str, Counterexample] = {}
    for scenario in _iter_scenarios(graph):
        run, root_causes = simulate_run(graph, scenario), dict[str, str]()
        for task_id in graph.tasks:
            root_id = root_causes[task_id] = root_causes[run.causes[task_id]] if task_id in run.causes else task_id
            if run.states[task_id] == SKIPPED:
                counterexamples.setdefault(task_id, Counterexample(scenario, run.states, (root_id, task_id)))
    return counterexamples


@cache_per_graph
def _find_unchecked_ids(graph: Graph) -> set[str]:
    """Return the tasks below a branch that has more choices than are simulated."""
    branches = (gate for gate in graph.gates if gate.gate_kind is GateKind.BRANCH)
    limit = get_candidate_limit(graph)
    return graph.find_descendants(*(each.id for each in branches if len(list_likely_choices(graph, each)) > limit))


def _iter_scenarios(graph: Graph) -> Iterator[Scenario]:
    gates = {kind: [gate for gate in graph.gates if gate.gate_kind is kind] for kind in GateKind}
    choices = {branch.id: list_likely_choices(graph, branch) for branch in gates[GateKind.BRANCH]}
    direct_ids = frozenset(gate.id for gate in gates[GateKind.DIRECT_DOWNSTREAM])
    transitive_ids = frozenset(gate.id for gate in gates[GateKind.ALL_DOWNSTREAM])
    skipping_ids = frozenset(task.id for task in graph.tasks.values() if task.self_skip_cause)
    # One kind of source can skip another before it acts, so each kind also acts alone.
    no_ids = frozenset[str]()
    sources = [
        (no_ids, no_ids),
        (transitive_ids, no_ids),
        (direct_ids, no_ids),
        (direct_ids | transitive_ids, skipping_ids),
    ]
    for false_gate_ids, self_skipping_ids in dict.fromkeys(sources):
        for index in range(min(max(map(len, choices.values()), default=1), get_candidate_limit(graph))):
            chosen_ids = {branch_id: options[index % len(options)] for branch_id, options in choices.items()}
            yield Scenario(false_gate_ids=false_gate_ids, choices=chosen_ids, skipping_ids=self_skipping_ids)
