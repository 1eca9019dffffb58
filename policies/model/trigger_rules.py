"""Evaluate Airflow's trigger rules on the states of a task's upstream tasks."""

from collections.abc import Callable, Set
from enum import Enum

SUCCESS = "success"
FAILED = "failed"
SKIPPED = "skipped"
UPSTREAM_FAILED = "upstream_failed"
RUNNING = "running"
REMOVED = "removed"
#: Represents every unfinished state.
PENDING = "pending"

FINISHED_STATES = frozenset({SUCCESS, FAILED, SKIPPED, UPSTREAM_FAILED})
#: As Airflow's `State.success_states` and `State.failed_states`.
SUCCESS_STATES = frozenset({SUCCESS, SKIPPED})
FAILED_STATES = frozenset({FAILED, UPSTREAM_FAILED})


class Action(Enum):
    """What the scheduler does with a task instance."""

    RUN = "run"
    WAIT = "wait"
    SKIP = SKIPPED
    FAIL = UPSTREAM_FAILED


def _build_rule(*cases: tuple[Set[str], Action], default: Action) -> Callable[[Set[str]], Action]:
    """Build a rule that returns the action of the first case that contains an upstream state."""
    return lambda upstream_states: next((action for states, action in cases if states & upstream_states), default)


_WAIT = ({PENDING}, Action.WAIT)
_FAIL = (FAILED_STATES, Action.FAIL)
_SKIP = ({SKIPPED}, Action.SKIP)
_RUN = ({SUCCESS}, Action.RUN)
_FAIL_IF_REMOVED = ({REMOVED}, Action.FAIL)

_RULES = {
    "all_success": _build_rule(_FAIL, _SKIP, _WAIT, default=Action.RUN),
    "all_failed": _build_rule((SUCCESS_STATES, Action.SKIP), _WAIT, default=Action.RUN),
    "all_done": _build_rule(_WAIT, default=Action.RUN),
    "all_done_setup_success": _build_rule(_WAIT, default=Action.RUN),
    "all_done_min_one_success": _build_rule(_SKIP, _WAIT, _RUN, default=Action.FAIL),
    "all_skipped": _build_rule(
        (FINISHED_STATES - {SKIPPED}, Action.SKIP), ({PENDING, REMOVED}, Action.WAIT), default=Action.RUN
    ),
    "one_success": _build_rule(_RUN, _WAIT, _FAIL, _FAIL_IF_REMOVED, default=Action.SKIP),
    "one_failed": _build_rule((FAILED_STATES, Action.RUN), _WAIT, default=Action.SKIP),
    "one_done": _build_rule(({SUCCESS, FAILED}, Action.RUN), _WAIT, default=Action.SKIP),
    "none_failed": _build_rule(_FAIL, _WAIT, default=Action.RUN),
    "none_failed_min_one_success": _build_rule(_FAIL, _WAIT, _RUN, _FAIL_IF_REMOVED, default=Action.SKIP),
    "none_skipped": _build_rule(_SKIP, _WAIT, default=Action.RUN),
    "always": _build_rule(default=Action.RUN),
}

TRIGGER_RULES = frozenset(_RULES)


def evaluate_trigger_rule(trigger_rule: str, upstream_states: Set[str], setup_states: Set[str] = frozenset()) -> Action:
    """Return the scheduler's action for a task whose direct upstream tasks are in `upstream_states`.

    `setup_states` are the states of the setups among them. Under an unknown rule, the task waits indefinitely.
    """
    if not upstream_states:
        return Action.RUN
    if trigger_rule == "all_done_setup_success" and setup_states and PENDING not in upstream_states:
        return _RULES["one_success"](setup_states)
    return _RULES[trigger_rule](upstream_states) if trigger_rule in _RULES else Action.WAIT


def _select_rules(action: Action, *state_sets: Set[str]) -> frozenset[str]:
    return frozenset(name for name, rule in _RULES.items() if any(rule(states) is action for states in state_sets))


#: The rules that skip a task whose upstream tasks were all skipped.
SKIPS_AFTER_ALL_SKIPPED = _select_rules(Action.SKIP, {SKIPPED})
#: Those for which one skipped upstream task can suffice.
SKIPS_AFTER_ONE_SKIPPED = SKIPS_AFTER_ALL_SKIPPED & _select_rules(
    Action.SKIP, {SKIPPED, SUCCESS}, {SKIPPED, UPSTREAM_FAILED}
)
#: The rules that can skip a task although no upstream task was skipped.
SKIPS_AFTER_NONE_SKIPPED = _select_rules(Action.SKIP, {SUCCESS}, {UPSTREAM_FAILED})
#: The rules of a failure handler: they run a task after an upstream failure, and not after success.
RUNS_ONLY_AFTER_FAILURE = _select_rules(Action.RUN, {FAILED}) - _select_rules(Action.RUN, {SUCCESS})
#: The rules that run a task whose upstream tasks were all skipped.
RUNS_AFTER_ALL_SKIPPED = _select_rules(Action.RUN, {SKIPPED})
#: The rules that can run a task although an upstream task was skipped.
RUNS_AFTER_ONE_SKIPPED = _select_rules(Action.RUN, {SKIPPED}, {SKIPPED, SUCCESS}, {SKIPPED, FAILED})
