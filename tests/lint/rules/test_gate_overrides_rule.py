import pytest

from policies.model.findings import Scenario
from policies.model.trigger_rules import SKIPPED, SUCCESS
from tests.lint.rules.findings import apply_fix, get_fixable_finding, list_findings, list_task_ids, simulate_states
from tests.support.dag_specs import (
    DIRECT_SHORT_CIRCUIT,
    EMPTY,
    MAPPED,
    SENSOR,
    SHORT_CIRCUIT,
    TEARDOWN,
    UNREADABLE_BRANCH,
    define_dag,
    use_rule,
)

RULE = "gate-overrides-rule"
BESIDE = "g >> a >> end; x >> end >> after"
TOLERANT = use_rule("none_failed")


def test_names_every_gate_upstream_of_a_shared_clean_up():
    edges = "start >> week month year; week >> w >> end; month >> m >> end; year >> y >> end"
    finding = get_fixable_finding(
        define_dag(edges, week=SHORT_CIRCUIT, month=SHORT_CIRCUIT, year=SHORT_CIRCUIT, end=TOLERANT), RULE
    )
    assert finding.message == (
        "`end` has `none_failed`, but runs only if `week`, `month` and `year` are all true. When `week` is false: "
        "`end` is skipped, whatever `m` does."
    )
    assert "`ignore_downstream_trigger_rules=False` on `week`, `month` and `year`." in finding.fix


@pytest.mark.parametrize("name", ["all_done", "one_success", "one_failed", "none_failed_min_one_success"])
def test_a_tolerant_rule_can_stay(name):
    assert "trigger_rule=" not in get_fixable_finding(define_dag(BESIDE, g=SHORT_CIRCUIT, end=use_rule(name)), RULE).fix


@pytest.mark.parametrize(
    ("name", "tolerant"), [("none_skipped", "all_done"), ("all_done_min_one_success", "none_failed_min_one_success")]
)
def test_a_rule_that_a_skip_passes_through_must_change_too(name, tolerant):
    assert get_fixable_finding(define_dag(BESIDE, g=SHORT_CIRCUIT, end=use_rule(name)), RULE).fix.startswith(
        f'Set `trigger_rule="{tolerant}"` on `end`; set `ignore_downstream_trigger_rules=False` on `g`.'
    )


def test_a_direct_downstream_task_must_also_move_away_from_the_gate():
    finding = get_fixable_finding(define_dag("g x >> end", g=SHORT_CIRCUIT, end=TOLERANT), RULE)
    assert finding.fix.startswith(
        "Set `ignore_downstream_trigger_rules=False` on `g`; put an EmptyOperator between `g` and `end`."
    )


@pytest.mark.parametrize(
    "spec",
    [
        define_dag(BESIDE, g=SHORT_CIRCUIT),
        define_dag(BESIDE, g=DIRECT_SHORT_CIRCUIT, end=TOLERANT),
        define_dag(BESIDE, g=SHORT_CIRCUIT, end=TEARDOWN),
        define_dag(BESIDE, g=SHORT_CIRCUIT | MAPPED, end=TOLERANT),
        define_dag(f"{BESIDE}; x >> g", g=SHORT_CIRCUIT, end=TOLERANT),
        define_dag("g >> a b >> end", g=SHORT_CIRCUIT, end=TOLERANT),
        define_dag("g >> a >> down >> end; a >> end", g=SHORT_CIRCUIT, down=TEARDOWN, end=TOLERANT),
        define_dag(f"pick >> g x; {BESIDE}", pick=UNREADABLE_BRANCH, g=SHORT_CIRCUIT, end=TOLERANT),
        define_dag("x y >> g >> a", g=SHORT_CIRCUIT | TOLERANT),
    ],
)
def test_is_silent_when_no_other_upstream_task_is_overridden(spec):
    assert list_task_ids(spec, RULE) == []


TWO_GATES = "week >> w >> upload; month >> m >> upload; upload >> announce"
ALL_FALSE = Scenario(false_gate_ids=frozenset({"week", "month"}))


def test_the_fix_starts_no_task_when_every_gate_is_false():
    spec = define_dag(TWO_GATES, week=SHORT_CIRCUIT, month=SHORT_CIRCUIT, upload=TOLERANT, announce=TOLERANT)
    fixed = apply_fix(spec, get_fixable_finding(spec, RULE).fix)
    assert simulate_states(fixed, ALL_FALSE) == simulate_states(spec, ALL_FALSE)
    assert simulate_states(fixed, Scenario(false_gate_ids=frozenset({"week"})))["announce"] == SUCCESS


def test_the_fix_names_the_tasks_that_it_cannot_keep_skipped():
    spec = define_dag(
        TWO_GATES, week=SHORT_CIRCUIT, month=SHORT_CIRCUIT, upload=TOLERANT, announce=use_rule("all_done")
    )
    assert get_fixable_finding(spec, RULE).fix.endswith(
        "`announce` will then also run when `week` and `month` are all false."
    )


@pytest.mark.parametrize(
    "edges",
    ["lock >> g >> load >> release", "lock >> g >> release; lock >> release", "lock >> x >> g >> load >> release"],
)
def test_reports_a_clean_up_of_work_before_the_gate(edges):
    spec = define_dag(edges, g=SHORT_CIRCUIT, release=use_rule("all_done"))
    finding = get_fixable_finding(spec, RULE)
    assert finding.counterexample.states["release"] == SKIPPED
    assert simulate_states(apply_fix(spec, finding.fix), finding.counterexample.scenario)["release"] == SUCCESS


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("g >> a >> end", g=SHORT_CIRCUIT, end=use_rule("all_done")),
        define_dag("wait >> g >> a >> end", wait=SENSOR, g=SHORT_CIRCUIT, end=use_rule("all_done")),
        define_dag("x >> g >> a >> end", g=SHORT_CIRCUIT, end=EMPTY | use_rule("all_done")),
        define_dag("x >> g >> a >> end", {"default_args": use_rule("all_done")}, g=SHORT_CIRCUIT),
        define_dag(
            "extract >> g >> create_cluster >> job >> delete_cluster",
            g=SHORT_CIRCUIT,
            delete_cluster=use_rule("all_done"),
        ),
    ],
)
def test_is_silent_on_a_clean_up_with_nothing_to_clean(spec):
    assert list_task_ids(spec, RULE) == []


@pytest.mark.parametrize(("suffix", "is_leaf"), [("", True), (" >> notify", False)])
def test_the_teardown_fix_mentions_the_run_state_only_for_a_leaf(suffix, is_leaf):
    spec = define_dag(f"create >> gate >> work >> drop{suffix}", gate=SHORT_CIRCUIT, drop=use_rule("all_done"))
    (finding,) = list_findings(spec, RULE)
    assert finding.fix.startswith("Call `.as_teardown()` on `drop`.")
    assert ("a failure of `drop` no longer fails it" in finding.fix) is is_leaf
