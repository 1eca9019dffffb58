"""The seeded short run, and the fixed cases. `make fuzz` is the long run."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.generated.generator import generate_case
from tests.generated.regression_cases import FAULT_CASES, RULE_CASES
from tests.generated.shrinking import shrink_case
from tests.generated.stock_process import get_final_state

SEEDS = range(100)
REQUIRED_FEATURES = (
    *("gate decision", "retry", "defer", "loop", "mapped task", "mapped group", "task runner"),
    *("manual run", "asset_triggered run", "backfill", "paused backfill", "cancelled backfill"),
    *("timeout", "max_active_runs reached", "clear", "marked task", "marked run", "commit between statements"),
    *("runtime guard", "compared with stock Airflow", "explained wait", "requeue", "replayed lint error: never-runs"),
)
_FIXED_CASES = RULE_CASES | FAULT_CASES


@pytest.mark.parametrize("case", _FIXED_CASES.values(), ids=_FIXED_CASES)
def test_fixed_case_keeps_promises(harness, case):
    assert "history" in harness.check_case(case)


def test_generated_histories_keep_promises(harness):
    counts = Counter(feature for seed in SEEDS for feature in harness.check_seed(seed))

    assert counts["history"] == len(SEEDS)
    assert [feature for feature in REQUIRED_FEATURES if not counts[feature]] == []


@pytest.mark.parametrize(
    "name", ["second iteration closes", "gate closes above a deferred task", "a map index is removed"]
)
def test_written_results_match_task_runner(harness, name):
    final_states = []
    for uses_task_runner in (False, True):
        runner = harness.environment.create_runner(replace(RULE_CASES[name], uses_task_runner=uses_task_runner))
        runner.run_steps()
        final_states.append(get_final_state(runner))

    assert final_states[0] == final_states[1]


def test_map_index_whose_input_is_cleared_fails_as_on_stock(harness):
    case = FAULT_CASES["the input of a scheduled map index is cleared"]
    runner = harness.environment.create_runner(case)
    runner.run_steps()

    task_states = get_final_state(runner).task_states

    assert task_states == harness.run_on_stock(case).task_states
    assert [str(instance) for instance, state in task_states.items() if state == "failed"] == ["b[0]@0"]


def test_shrinking_removes_irrelevant_steps():
    case = generate_case(0)

    shrunk_case = shrink_case(case, lambda candidate: case.steps[-1] in candidate.steps)

    assert (shrunk_case.steps, len(shrunk_case.dag.tasks), shrunk_case.outcomes) == (case.steps[-1:], 1, {})
