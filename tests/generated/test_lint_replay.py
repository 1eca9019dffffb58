"""Each lint error's counterexample replays on stock Airflow."""

from unittest import mock

import pytest

from policies.model import trigger_rules
from tests.generated.case_runner import InvariantViolation
from tests.generated.cases import Dag, Task
from tests.generated.lint_replay import replay_lint_errors
from tests.generated.regression_cases import LINT_ERROR_DAGS


@pytest.mark.parametrize(("rule", "dag"), LINT_ERROR_DAGS.values(), ids=LINT_ERROR_DAGS)
def test_counterexample_replays(harness, rule, dag):
    assert replay_lint_errors(dag, harness.run_on_stock) == {f"replayed lint error: {rule}"}


@pytest.mark.parametrize("trigger_rule", ["all_skipped", "all_failed"])
def test_counterexample_does_not_make_loop_gate_skip_or_fail(harness, trigger_rule):
    tasks = (
        Task("a", in_group=True),
        Task("b", "a", trigger_rule=trigger_rule),
        Task("c", "b", trigger_rule="all_sucess", expand="b"),
    )

    features = replay_lint_errors(Dag(tasks, group="loop"), harness.run_on_stock)

    # The failure of `a` reaches the loop's gate. Nothing is known to skip that gate, so that finding is no error.
    assert features == ({"replayed lint error: unknown-trigger-rule"} if trigger_rule == "all_failed" else set())


def test_wrong_counterexample_is_detected(harness):
    dag = Dag((Task("a"), Task("b", "a", trigger_rule="one_failed"), Task("c", "a b")))
    # The model now says that `b` is `upstream_failed` when `a` succeeds. Airflow skips it.
    wrong_rule = trigger_rules._build_rule(
        (trigger_rules.FAILED_STATES, trigger_rules.Action.RUN), default=trigger_rules.Action.FAIL
    )

    with mock.patch.dict(trigger_rules._RULES, one_failed=wrong_rule), pytest.raises(InvariantViolation) as raised:
        replay_lint_errors(dag, harness.run_on_stock)

    assert raised.value.kind == "counterexample"
