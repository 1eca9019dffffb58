"""Simulate one run of a graph, to prove that an outcome is possible and to show its cause."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from policies.model.bitmasks import assign_bits
from policies.model.findings import Counterexample, Scenario
from policies.model.formatting import format_choice
from policies.model.graph import GateKind, Graph, Task
from policies.model.skip_propagation import can_gate_skip
from policies.model.trigger_rules import (
    FAILED,
    FAILED_STATES,
    PENDING,
    SKIPPED,
    SUCCESS,
    UPSTREAM_FAILED,
    Action,
    evaluate_trigger_rule,
)

_STATE_PHRASES = {
    SUCCESS: "succeeds",
    FAILED: "fails",
    SKIPPED: "is skipped",
    UPSTREAM_FAILED: "is `upstream_failed`",
    PENDING: "never starts",
}


@dataclass(frozen=True)
class SimulatedRun:
    graph: Graph
    scenario: Scenario
    #: The final state of every task.
    states: Mapping[str, str]
    #: For each task that did not run, the gate that skipped it or the upstream task whose state prevented it.
    causes: Mapping[str, str]
    #: The tasks that a gate's decision named.
    gate_skipped_ids: frozenset[str]

    def trace_cause(self, task_id: str) -> list[str]:
        """Return the tasks from the root cause to `task_id`, each the cause of the next one's state."""
        path = [task_id]
        while path[-1] in self.causes:
            path.append(self.causes[path[-1]])
        return path[::-1]

    def build_counterexample(self, *path: str) -> Counterexample:
        """Build the counterexample that leads from the root cause of the state of `path[0]` along `path`."""
        full_path = (*self.trace_cause(path[0]), *path[1:])
        scenario = self.scenario
        involved_ids = {*full_path, *self.graph.tasks[path[-1]].upstream_ids, *scenario.choices}
        involved_ids |= scenario.false_gate_ids | scenario.skipping_ids | scenario.failing_ids
        states = {task_id: self.states[task_id] for task_id in self.graph.sort_topologically(involved_ids)}
        return Counterexample(scenario, states, full_path)


def format_counterexample(counterexample: Counterexample) -> str:
    """Return "When `pick` chooses `a`: `b` is skipped -> `join` is skipped."."""
    scenario, states, (cause_id, *affected_ids) = counterexample
    if states[cause_id] == SKIPPED:
        event = f"`{cause_id}` skips itself"
    elif states[cause_id] == SUCCESS and cause_id in scenario.false_gate_ids:
        event = f"`{cause_id}` is false"
    elif states[cause_id] == SUCCESS and cause_id in scenario.choices:
        event = format_choice(cause_id, scenario.choices[cause_id])
    else:
        event = f"`{cause_id}` {_STATE_PHRASES[states[cause_id]]}"
    steps = [f"`{task_id}` {_STATE_PHRASES[states[task_id]]}" for task_id in affected_ids]
    return f"When {event}: {' -> '.join(steps if len(steps) <= 5 else [*steps[:2], '...', *steps[-2:]])}."


def list_likely_choices(graph: Graph, branch: Task) -> tuple[frozenset[str], ...]:
    """List the choices to simulate. A branch whose code is unreadable is assumed to choose one task at a time."""
    options, downstream_ids = branch.choices.options, graph.downstream_ids[branch.id]
    if len(downstream_ids) < 2:
        return tuple(dict.fromkeys((*options, frozenset())))
    if branch.choices.is_complete and options:
        return options
    return tuple(dict.fromkeys((*options, *(frozenset({task_id}) for task_id in downstream_ids))))


def list_skip_scenarios(graph: Graph, task_id: str) -> list[Scenario]:
    """List each way in which one task can cause a skip."""
    task, task_ids = graph.tasks[task_id], frozenset({task_id})
    if task.gate_kind is GateKind.BRANCH:
        scenarios = [Scenario(choices={task_id: chosen_ids}) for chosen_ids in list_likely_choices(graph, task)]
    else:
        scenarios = [Scenario(false_gate_ids=task_ids)] if task.gate_kind else []
    return [*scenarios, Scenario(skipping_ids=task_ids)] if task.self_skip_cause else scenarios


def merge_scenarios(scenarios: Iterable[Scenario]) -> Scenario:
    """Combine `scenarios` into one. A later choice of a branch replaces an earlier one."""
    parts = list(scenarios)
    return Scenario(
        false_gate_ids=frozenset(task_id for part in parts for task_id in part.false_gate_ids),
        choices={branch_id: chosen_ids for part in parts for branch_id, chosen_ids in part.choices.items()},
        skipping_ids=frozenset(task_id for part in parts for task_id in part.skipping_ids),
        failing_ids=frozenset(task_id for part in parts for task_id in part.failing_ids),
    )


def simulate_run(graph: Graph, scenario: Scenario, *, unfinished_id: str | None = None) -> SimulatedRun:
    """Compute the final states of a run that nobody clears, in one pass. A mapped task counts as one instance.

    The task `unfinished_id` never finishes once it has started.
    """
    tasks = graph.tasks
    states: dict[str, str] = {}
    causes: dict[str, str] = {}
    gate_skipped_ids = set()
    # For each task, the false ALL_DOWNSTREAM gates at or upstream of it: at most one for each mapped group.
    false_gates_by_task: dict[str, dict[tuple[str, ...], Task]] = {}
    # For each task, a direct upstream gate that skipped it.
    direct_gate_ids: dict[str, str] = {}
    # The setups that did not succeed, by state.
    setup_masks: dict[str, int] = {}
    branch_bits = assign_bits(scenario.choices)
    followed = _find_followed_tasks(graph, scenario.choices, branch_bits)
    # A task succeeds unless it is, or descends from, a task with an event or another trigger rule.
    affected_ids = {*scenario.false_gate_ids, *scenario.choices, *scenario.skipping_ids, *scenario.failing_ids}
    if unfinished_id:
        affected_ids.add(unfinished_id)
    for task in tasks.values():
        if (
            task.trigger_rule == "all_success"
            and task.id not in affected_ids
            and affected_ids.isdisjoint(task.upstream_ids)
        ):
            states[task.id] = SUCCESS
            continue
        affected_ids.add(task.id)
        false_gates: dict[tuple[str, ...], Task] = {}
        for upstream_id in task.upstream_ids if false_gates_by_task else ():
            false_gates |= false_gates_by_task.get(upstream_id, {})
        gate_id = direct_gate_ids.get(task.id)
        if false_gates and not gate_id:
            gate_id = next((gate.id for gate in false_gates.values() if can_gate_skip(gate, task)), None)
        if gate_id:
            gate_skipped_ids.add(task.id)
        state, cause_id = (SKIPPED, gate_id) if gate_id else _schedule_task(graph, task, states, setup_masks)
        if cause_id:
            causes[task.id] = cause_id
        elif task.id == unfinished_id:
            state = PENDING
        elif task.id in scenario.failing_ids:
            state = FAILED
        elif task.id in scenario.skipping_ids:
            state = SKIPPED
        elif task.id in scenario.false_gate_ids or task.id in scenario.choices:
            bit = branch_bits.get(task.id, 0)
            for downstream_id in graph.downstream_ids[task.id]:
                if not followed.get(downstream_id, 0) & bit and can_gate_skip(task, tasks[downstream_id]):
                    direct_gate_ids[downstream_id] = task.id
            if task.gate_kind is GateKind.ALL_DOWNSTREAM and not task.is_mapped:
                false_gates.setdefault(task.mapped_group_ids, task)
        states[task.id] = state
        if task.is_setup and state != SUCCESS:
            setup_masks[state] = setup_masks.get(state, 0) | graph.setup_bits[task.id]
        if false_gates:
            false_gates_by_task[task.id] = false_gates
    return SimulatedRun(graph, scenario, states, causes, frozenset(gate_skipped_ids))


def _find_followed_tasks(
    graph: Graph, choices: Mapping[str, frozenset[str]], branch_bits: Mapping[str, int]
) -> dict[str, int]:
    """Return, for each task, the bits of the branches that chose it or one of its ancestors."""
    masks: dict[str, int] = {}
    for branch_id, bit in branch_bits.items():
        for task_id in choices[branch_id]:
            masks[task_id] = masks.get(task_id, 0) | bit
    return graph.propagate_downstream(masks) if masks else {}


def _schedule_task(
    graph: Graph, task: Task, states: Mapping[str, str], setup_masks: Mapping[str, int]
) -> tuple[str, str | None]:
    """Return the state that the scheduler gives to `task` and the task that causes it, or success if it runs."""
    deciding_ids = task.upstream_ids
    action = evaluate_trigger_rule(
        task.trigger_rule,
        {states[each] for each in deciding_ids},
        {states[each] for each in deciding_ids if graph.tasks[each].is_setup} if task.is_teardown else frozenset(),
    )
    # One setup in each state is enough to decide, which keeps the pass linear.
    setup_ids = [each for mask in setup_masks.values() for each in islice(graph.iter_required_setups(task, mask), 1)]
    if required_ids := (*task.expansion_source_ids, *setup_ids):
        # A mapped source that failed after expanding has no output, which is an empty expansion and so a skip.
        required_states = {
            SKIPPED
            if states[each] == FAILED and each in task.expansion_source_ids and graph.tasks[each].is_mapped
            else states[each]
            for each in required_ids
        }
        required_action = evaluate_trigger_rule("all_success", required_states)
        if required_action is not Action.RUN and (
            action is Action.RUN
            or required_action is Action.FAIL
            or (required_action is Action.SKIP and action is not Action.FAIL)
        ):
            action, deciding_ids = required_action, required_ids
    if action is Action.RUN:
        return SUCCESS, None
    state = PENDING if action is Action.WAIT else action.value
    causing_states = FAILED_STATES if action is Action.FAIL else {state}
    return state, next((each for each in deciding_ids if states[each] in causing_states), deciding_ids[0])
