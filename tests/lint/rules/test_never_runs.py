import pytest

from policies.lint.rules import _satisfiability
from policies.lint.rules._graph_rule import MAX_PROBLEMS
from policies.model.findings import Level, Scenario
from policies.model.trigger_rules import SKIPPED
from tests.lint.rules.findings import get_fixable_finding, list_findings, list_task_ids, simulate_states
from tests.support.dag_imports import Asset, BranchPythonOperator
from tests.support.dag_specs import (
    EMPTY,
    IN_MAPPED_GROUP,
    MAPPED,
    PAST,
    SETUP,
    SHORT_CIRCUIT,
    TEARDOWN,
    UNREADABLE_BRANCH,
    define_branch,
    define_dag,
    use_rule,
)

RULE = "never-runs"
JOIN = "pick >> a b >> join"
PICK = define_branch("a", "b")
HANDLERS = "load >> ok bad >> join"


def test_names_each_choice_and_the_path_of_its_skip():
    finding = get_fixable_finding(define_dag("pick >> a b; b >> b2; a b2 >> join", pick=PICK), RULE)
    assert finding.message == (
        "`join` never runs: under `all_success` it needs paths from `pick` that exclude each other. "
        "When `pick` chooses `a`: `b` is skipped -> `b2` is skipped -> `join` is skipped. "
        "When `pick` chooses `b`: `a` is skipped -> `join` is skipped."
    )
    assert finding.fix.startswith('Set `trigger_rule="none_failed_min_one_success"` on `join`. `join` then runs once')


def test_names_both_outcomes_of_a_contradiction():
    finding = get_fixable_finding(define_dag(HANDLERS, bad=use_rule("all_failed")), RULE)
    assert finding.message.endswith(
        "When `load` succeeds: `bad` is skipped -> `join` is skipped. "
        "When `load` fails: `ok` is `upstream_failed` -> `join` is `upstream_failed`."
    )


UNREACHABLE = {
    "lists that never hold both": define_dag("pick >> a b c; a c >> join", pick=define_branch("a b", "c")),
    "a hard-coded choice": define_dag(JOIN, pick=define_branch("a")),
    "all_done_min_one_success": define_dag(
        "pick >> a b; b >> b2; a b2 >> join", pick=PICK, join=use_rule("all_done_min_one_success")
    ),
    "nested branches": define_dag("top >> pick c; pick >> a b >> join", top=define_branch("c", "pick"), pick=PICK),
    "paths at two levels": define_dag(
        "top >> pick c; pick >> a b; a c >> join", top=define_branch("c", "pick"), pick=PICK
    ),
    "a fixed inner join": define_dag(
        "top >> pick c; pick >> a b >> inner; inner c >> join",
        top=define_branch("pick", "c"),
        pick=UNREADABLE_BRANCH,
        inner=use_rule("none_failed_min_one_success"),
    ),
    "a mapped task inside a path": define_dag("pick >> a b; a >> each; each b >> join", pick=PICK, each=MAPPED),
    "a branch in a failure handler": define_dag(f"load >> bad >> {JOIN}", bad=use_rule("one_failed"), pick=PICK),
    "a join that is also directly downstream": define_dag(
        "pick >> a b c join; a b >> join", pick=define_branch("a", "b", "c")
    ),
    "a gate on one path": define_dag("pick >> a b; a >> g; g b x >> join", pick=PICK, g=SHORT_CIRCUIT),
    "an ordered join": define_dag(JOIN, pick=PICK, join=PAST),
    "below a setup": define_dag(f"{JOIN}; up >> join", pick=PICK, up=SETUP),
    "fail-fast": define_dag(JOIN, dag={"fail_fast": True}, pick=PICK),
    "one_failed over several": define_dag("x y >> ok bad >> join", bad=use_rule("one_failed")),
    "one_failed over a chain": define_dag("x >> y >> ok; x y >> bad; ok bad >> join", bad=use_rule("one_failed")),
    "a handler in line": define_dag("load >> bad >> join; load >> join", bad=use_rule("one_failed")),
    "one_success and all_failed": define_dag(
        "x y >> ok bad >> join", ok=use_rule("one_success"), bad=use_rule("all_failed")
    ),
    "all_skipped and none_skipped": define_dag(HANDLERS, ok=use_rule("none_skipped"), bad=use_rule("all_skipped")),
    "all and one of a mapped task": define_dag(HANDLERS, load=MAPPED, bad=use_rule("one_failed")),
}


@pytest.mark.parametrize("case", UNREACHABLE)
def test_reports_with_a_working_fix_and_a_counterexample(case):
    finding = get_fixable_finding(UNREACHABLE[case], RULE)
    scenario, states, path = finding.counterexample
    assert (finding.level, finding.task_id, path[-1], states["join"]) == (Level.ERROR, "join", "join", SKIPPED)
    assert states.items() <= simulate_states(UNREACHABLE[case], scenario).items()


REACHABLE = {
    "an unreadable branch": define_dag(JOIN, pick=UNREADABLE_BRANCH),
    "one return that is not literal": define_dag(JOIN, pick=define_branch("a", "b", is_complete=False)),
    "an id that is no task": define_dag(JOIN, pick=define_branch("a", "b", "typo")),
    "a list of both": define_dag(JOIN, pick=define_branch("a", "b", "a b")),
    "a choice above the branch": define_dag(f"start >> {JOIN}", pick=define_branch("a", "start")),
    "a path below the other": define_dag(f"{JOIN}; a >> b", pick=PICK),
    "a join below the chosen path": define_dag("pick >> a >> join; pick >> join", pick=define_branch("a", "join")),
    "a path that is switched off": define_dag("pick >> a b; b >> b1 b2 >> join", pick=define_branch("a")),
    "a branch that only follows nothing": define_dag(JOIN, pick=define_branch("")),
    "a tolerant join": define_dag(JOIN, pick=PICK, join=use_rule("none_failed")),
    "a tolerant step in one path": define_dag(
        "pick >> a b; a >> a2; a2 b >> join", pick=PICK, a2=use_rule("none_failed")
    ),
    "paths that run when the branch fails": define_dag(JOIN, pick=PICK, a=use_rule("all_done"), b=use_rule("all_done")),
    "paths that run when it is skipped": define_dag(
        JOIN, pick=PICK, a=use_rule("none_failed"), b=use_rule("none_failed")
    ),
    "a path that does not wait": define_dag(JOIN, pick=PICK, a=use_rule("always")),
    "a path that another upstream task starts": define_dag(f"{JOIN}; x >> a", pick=PICK, a=use_rule("one_success")),
    "an alert for both paths": define_dag(JOIN, pick=PICK, join=use_rule("all_failed")),
    "a teardown as the join": define_dag(JOIN, pick=PICK, join=TEARDOWN),
    "a teardown as a path": define_dag(JOIN, pick=PICK, a=TEARDOWN),
    "a mapped branch": define_dag(JOIN, pick=PICK | MAPPED),
    "a mapped path": define_dag(JOIN, pick=PICK, a=MAPPED),
    "a branch in a mapped group": define_dag(
        JOIN, pick=PICK | IN_MAPPED_GROUP, a=IN_MAPPED_GROUP, b=IN_MAPPED_GROUP, join=IN_MAPPED_GROUP
    ),
    "two branches": define_dag("p >> a b; q >> c d; a d >> join", p=PICK, q=define_branch("c", "d")),
    "a handler for another task": define_dag("x y >> bad; x >> ok; ok bad >> join", bad=use_rule("one_failed")),
    "one succeeds and one fails": define_dag(
        "x y >> ok bad >> join", ok=use_rule("one_success"), bad=use_rule("one_failed")
    ),
    "instances of a mapped task": define_dag(
        HANDLERS, load=MAPPED, ok=use_rule("one_success"), bad=use_rule("one_failed")
    ),
    "indexes of a mapped group": define_dag(
        "load >> ok bad; ok >> any_ok >> join; bad >> any_bad >> join",
        load=IN_MAPPED_GROUP,
        ok=IN_MAPPED_GROUP,
        bad=IN_MAPPED_GROUP | use_rule("all_failed"),
        any_ok=use_rule("one_success"),
        any_bad=use_rule("one_success"),
    ),
    "a handler that succeeds after a failure": define_dag("load >> bad >> after >> join", bad=use_rule("all_failed")),
}


@pytest.mark.parametrize("case", REACHABLE)
def test_is_silent_without_proof(case):
    assert list_task_ids(REACHABLE[case], RULE) == []


def test_reports_the_first_unreachable_task_of_each_cause():
    edges = f"{JOIN} >> after >> again >> c d >> second >> end; a >> after"
    assert list_task_ids(define_dag(edges, pick=PICK, again=define_branch("c", "d")), RULE) == ["join", "second"]


@pytest.mark.parametrize(
    ("edges", "options", "expected"),
    [
        (JOIN, {}, Level.WARNING),
        (f"{JOIN} >> end", {"end": EMPTY}, Level.WARNING),
        (f"{JOIN} >> clean", {"clean": TEARDOWN}, Level.WARNING),
        (f"{JOIN} >> report; a >> report", {"report": use_rule("none_failed_min_one_success")}, Level.WARNING),
        (f"{JOIN} >> end >> report", {"end": EMPTY}, Level.ERROR),
        (f"{JOIN} >> report", {"report": use_rule("none_failed_min_one_success")}, Level.ERROR),
        (JOIN, {"join": EMPTY | {"outlets": [Asset("orders")]}}, Level.ERROR),
        (JOIN, {"join": EMPTY | {"on_success_callback": print}}, Level.ERROR),
    ],
)
def test_is_an_error_only_if_work_is_lost(edges, options, expected):
    (finding,) = list_findings(define_dag(edges, pick=PICK, **{"join": EMPTY} | options), RULE)
    assert finding.level is expected


def test_the_counterexample_has_the_choices_and_failures_that_lead_to_the_branch():
    spec = define_dag(
        f"top >> load other; load >> bad >> {JOIN}",
        top=define_branch("other", "load"),
        bad=use_rule("one_failed"),
        pick=PICK,
    )
    (finding,) = list_findings(spec, RULE)
    assert finding.counterexample.scenario == Scenario(choices={"top": {"load"}, "pick": {"a"}}, failing_ids={"load"})


def test_a_long_path_needs_no_recursion_and_gives_a_short_message():
    path = " >> ".join(f"t{index}" for index in range(1500))
    (finding,) = list_findings(define_dag(f"pick >> a b; a >> {path} >> join; b >> join", pick=PICK))
    assert "`a` is skipped -> `t0` is skipped -> ... -> `t1499` is skipped -> `join` is skipped" in finding.message


def test_the_limit_is_reported_and_errors_come_first():
    end_ids = [f"end{index}" for index in range(MAX_PROBLEMS)]
    spec = define_dag(f"pick >> a b >> {' '.join(end_ids)} join", pick=PICK, **dict.fromkeys(end_ids, EMPTY))
    findings = list_findings(spec, RULE)
    assert len(findings) == MAX_PROBLEMS + 1
    assert (findings[0].task_id, findings[0].level) == (None, Level.WARNING)
    assert findings[0].message == "The rule stopped after 100 candidate tasks, so the rest of the DAG is unchecked."
    assert [finding.task_id for finding in findings if finding.level is Level.ERROR] == ["join"]


def test_reports_branches_that_it_cannot_analyse(monkeypatch):
    monkeypatch.setattr(_satisfiability, "MAX_BITS", 2)
    (finding,) = list_findings(define_dag(JOIN, pick=PICK))
    assert (finding.task_id, finding.level) == (None, Level.WARNING)
    assert "the rest of the DAG is unchecked" in finding.message


def choose_both(context):
    context["task"].python_callable = lambda: ["a", "b"]


class ReplacingBranch(BranchPythonOperator):
    def pre_execute(self, context):
        self.python_callable = lambda: ["a", "b"]


@pytest.mark.parametrize(
    "options", [{"pre_execute": choose_both}, {"on_execute_callback": choose_both}, {"operator": ReplacingBranch}]
)
def test_has_no_proof_if_other_code_can_replace_the_callable(options):
    assert list_task_ids(define_dag("pick >> a b >> join", pick=define_branch("a", "b") | options), RULE) == []
