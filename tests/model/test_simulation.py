import pytest

from policies.model.findings import Scenario
from policies.model.simulation import format_counterexample, list_likely_choices, simulate_run
from tests.support.dag_specs import (
    DIRECT_SHORT_CIRCUIT,
    IN_MAPPED_GROUP,
    MAPPED,
    SETUP,
    SHORT_CIRCUIT,
    TEARDOWN,
    UNREADABLE_BRANCH,
    define_branch,
    define_dag,
    use_rule,
)

GATE_IS_FALSE = Scenario(false_gate_ids=frozenset({"g"}))
ALL_DONE = use_rule("all_done")


def simulate(spec, scenario):
    return simulate_run(spec.build_graph(), scenario)


def get_unsuccessful_states(spec, scenario):
    return {task_id: state for task_id, state in simulate(spec, scenario).states.items() if state != "success"}


def choose_tasks(*task_ids):
    return Scenario(choices={"pick": frozenset(task_ids)})


@pytest.mark.parametrize(
    ("gate", "skipped_ids"),
    [(SHORT_CIRCUIT, {"a", "b", "c"}), (DIRECT_SHORT_CIRCUIT, {"a"}), (SHORT_CIRCUIT | MAPPED, set())],
)
def test_a_false_short_circuit_skips_by_its_mode_and_never_a_teardown(gate, skipped_ids):
    spec = define_dag("g >> a >> b >> down >> c", g=gate, b=ALL_DONE, down=TEARDOWN)
    assert get_unsuccessful_states(spec, GATE_IS_FALSE) == dict.fromkeys(skipped_ids, "skipped")


def test_a_gate_in_a_mapped_group_skips_only_that_group():
    spec = define_dag(
        "g >> a >> b >> after",
        g=SHORT_CIRCUIT | IN_MAPPED_GROUP,
        a=IN_MAPPED_GROUP,
        b=IN_MAPPED_GROUP | ALL_DONE,
        after=ALL_DONE,
    )
    assert simulate(spec, GATE_IS_FALSE).gate_skipped_ids == {"a", "b"}


def test_a_gate_that_does_not_run_decides_nothing():
    spec = define_dag("x >> g >> a", g=SHORT_CIRCUIT, a=ALL_DONE)
    scenario = Scenario(false_gate_ids=frozenset({"g"}), failing_ids=frozenset({"x"}))
    assert get_unsuccessful_states(spec, scenario) == {"x": "failed", "g": "upstream_failed"}


@pytest.mark.parametrize(
    ("chosen_ids", "skipped_ids"),
    [(["a"], {"b"}), (["b"], {"a", "join"}), ([], {"a", "b", "join"}), (["start"], set())],
)
def test_a_branch_follows_the_descendants_of_its_choice(chosen_ids, skipped_ids):
    spec = define_dag(
        "start >> pick >> a b join; a >> mid >> join", pick=UNREADABLE_BRANCH, join=use_rule("none_failed")
    )
    assert simulate(spec, choose_tasks(*chosen_ids)).gate_skipped_ids == skipped_ids


@pytest.mark.parametrize("options", [{"x": SETUP}, {"b": ALL_DONE | {"expand": "x"}}])
def test_a_skipped_setup_or_expansion_source_skips_whatever_the_rule(options):
    run = simulate(define_dag("x >> a >> b", **{"b": ALL_DONE} | options), Scenario(skipping_ids=frozenset({"x"})))
    assert format_counterexample(run.build_counterexample("b")) == "When `x` skips itself: `b` is skipped."


def test_a_counterexample_leads_from_the_root_cause():
    spec = define_dag("pick >> a b; b >> c; a c >> join >> after", pick=UNREADABLE_BRANCH)
    _, states, path = simulate(spec, choose_tasks("a")).build_counterexample("join")
    assert path == ("pick", "b", "c", "join")
    assert states == {"pick": "success", "a": "success", "b": "skipped", "c": "skipped", "join": "skipped"}
    counterexample = simulate(spec, Scenario(failing_ids=frozenset({"c"}))).build_counterexample("join")
    assert format_counterexample(counterexample) == "When `c` fails: `join` is `upstream_failed`."


@pytest.mark.parametrize(
    ("edges", "pick", "expected"),
    [
        ("pick >> a b c", define_branch("b", "a c"), ["b", "ac"]),
        ("pick >> a b", define_branch("a b", is_complete=False), ["ab", "a", "b"]),
        ("pick >> a", define_branch("a"), ["a", ""]),
        ("pick >> a", UNREADABLE_BRANCH, [""]),
    ],
)
def test_likely_choices_have_a_fixed_order(edges, pick, expected):
    graph = define_dag(edges, pick=pick).build_graph()
    assert list_likely_choices(graph, graph.tasks["pick"]) == tuple(map(frozenset, expected))
