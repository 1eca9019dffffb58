"""The checks can fail: each rule of the mechanism is broken in turn."""

from dataclasses import replace

import pytest

from tests.generated.case_runner import InvariantViolation
from tests.generated.cases import Drain
from tests.generated.mutations import MUTATIONS, apply_mutation
from tests.generated.regression_cases import RULE_CASES


@pytest.mark.parametrize("mutation", MUTATIONS.values(), ids=MUTATIONS)
def test_mutation_is_detected(harness, mutation):
    with apply_mutation(mutation), pytest.raises(InvariantViolation) as raised:
        harness.check_case(RULE_CASES[mutation.case_name])

    assert raised.value.kind == mutation.violation_kind


@pytest.mark.parametrize(
    ("case_name", "violation_kind"), [("cleared below a gate", "skipped-task-ran"), ("skip after a failure", "order")]
)
def test_stock_airflow_breaks_promise(harness, case_name, violation_kind):
    case = RULE_CASES[case_name]

    final_state = harness.run_on_stock(replace(case, steps=(*case.steps, Drain(0))))

    assert violation_kind in final_state.violation_kinds
