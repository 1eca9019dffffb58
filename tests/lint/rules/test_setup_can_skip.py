import pytest

from policies.model.trigger_rules import SUCCESS
from tests.lint.rules.findings import list_findings, list_task_ids, simulate_states
from tests.support.dag_specs import (
    SETUP,
    SHORT_CIRCUIT,
    SKIPPING,
    TEARDOWN,
    UNREADABLE_BRANCH,
    define_branch,
    define_dag,
    use_rule,
)

RULE = "setup-can-skip"


SCOPE = "up >> ready >> work >> down; up >> down"
TOLERANT = use_rule("none_failed")
ONE_PATH = "pick >> up b; up >> a >> join; b >> join"


def test_reports_a_setup_that_skips_itself():
    spec = define_dag(SCOPE, up=SETUP | SKIPPING, work=TOLERANT, down=TEARDOWN)
    (finding,) = list_findings(spec)
    assert (finding.rule, finding.counterexample.path) == (RULE, ("up", "work"))
    assert list_findings(spec.update_task("up", python_callable=bool)) == []


def test_reports_a_join_in_the_scope_of_a_setup_on_one_path():
    spec = define_dag(ONE_PATH, pick=define_branch("up", "b"), up=SETUP, join=TOLERANT)
    (finding,) = list_findings(spec)
    assert finding.message.endswith("When `pick` chooses `b`: `up` is skipped -> `join` is skipped.")
    fixed = spec.update_task("down", ["up", "a"], **TEARDOWN)
    assert list_findings(fixed) == []
    assert simulate_states(fixed, finding.counterexample.scenario)["join"] == SUCCESS


@pytest.mark.parametrize(
    "spec",
    [
        define_dag(SCOPE, up=SETUP | SKIPPING, down=TEARDOWN),
        define_dag(SCOPE, up=SETUP, work=TOLERANT, down=TEARDOWN),
        define_dag(f"g >> {SCOPE}", g=SHORT_CIRCUIT, up=SETUP, work=TOLERANT, down=TEARDOWN),
        define_dag("up >> pick >> a b >> join", up=SETUP | SKIPPING, pick=UNREADABLE_BRANCH, join=TOLERANT),
        define_dag(f"{SCOPE}; down >> after", up=SETUP | SKIPPING, down=TEARDOWN, after=TOLERANT),
    ],
)
def test_is_silent_when_the_skip_is_intended(spec):
    assert list_task_ids(spec, RULE) == []
