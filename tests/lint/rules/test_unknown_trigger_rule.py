import pytest

from policies.model.findings import Level
from tests.lint.rules.findings import get_fixable_finding, list_findings, list_task_ids
from tests.support.dag_specs import (
    MAPPED,
    SHORT_CIRCUIT,
    define_branch,
    define_dag,
    use_rule,
)

RULE = "unknown-trigger-rule"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("all_sucess", "all_success"),
        ("ALL_DONE", "all_done"),
        ("TriggerRule.ONE_FAILED", "one_failed"),
        ("none-failed", "none_failed"),
        ("none_failed_or_skipped", "none_failed_min_one_success"),
        ("?", "all_success"),
    ],
)
def test_offers_the_nearest_rule(value, expected):
    finding = get_fixable_finding(define_dag("a >> each >> end", each=MAPPED | use_rule(value)), RULE)
    assert f"`{value}`. The scheduler cannot evaluate it" in finding.message
    assert finding.fix.startswith(f'Set `trigger_rule="{expected}"` on `each`.')
    assert finding.counterexample.states["each"] == "pending"


def test_the_fix_keeps_a_gate_from_overriding_the_corrected_rule():
    spec = define_dag("g >> a >> each; x >> each", g=SHORT_CIRCUIT, each=MAPPED | use_rule("non_failed"))
    assert "`ignore_downstream_trigger_rules=False` on `g`" in get_fixable_finding(spec, RULE).fix


def test_a_root_task_fails_on_the_worker():
    spec = define_dag("each", each=MAPPED | use_rule("bogus"))
    assert get_fixable_finding(spec, RULE).message.endswith("so the task fails.")


def test_is_silent_on_a_known_rule():
    assert list_task_ids(define_dag("a >> each", each=MAPPED | use_rule("one_done")), RULE) == []


@pytest.mark.parametrize(("choices", "expected"), [(("other", "each"), Level.ERROR), (("other",), Level.WARNING)])
def test_is_an_error_only_if_a_branch_can_choose_the_task(choices, expected):
    spec = define_dag("pick >> each other", pick=define_branch(*choices), each=MAPPED | use_rule("all_sucess"))
    (finding,) = list_findings(spec, RULE)
    assert finding.level is expected
    assert expected is Level.WARNING or finding.counterexample.scenario.choices == {"pick": {"each"}}
