import pytest

from tests.lint.rules.findings import get_fixable_finding, list_task_ids
from tests.support.dag_specs import (
    SETUP,
    TEARDOWN,
    define_dag,
    use_rule,
)

RULE = "teardown-hides-failure"
EDGES = "up >> work >> down; up >> down"
COUNTED = TEARDOWN | {"on_failure_fail_dagrun": True}


@pytest.mark.parametrize("edges", [EDGES, f"{EDGES}; unrelated", f"{EDGES}; down >> after"])
def test_names_the_work_that_no_longer_counts(edges):
    finding = get_fixable_finding(define_dag(edges, up=SETUP, down=COUNTED), RULE)
    assert finding.message.endswith("When `work` fails: `down` and the run succeed.")
    assert finding.fix == (
        "Add an EmptyOperator as a new leaf after `work`. A failure of the work or of `down` then fails the run."
    )


@pytest.mark.parametrize(
    "spec",
    [
        define_dag(EDGES, up=SETUP, down=TEARDOWN),
        define_dag(f"{EDGES}; work >> report", up=SETUP, down=COUNTED),
        define_dag(f"{EDGES}; work down >> watcher", up=SETUP, down=COUNTED, watcher=use_rule("one_failed")),
        define_dag("up >> down", up=SETUP, down=COUNTED),
    ],
)
def test_is_silent_when_the_work_still_counts(spec):
    assert list_task_ids(spec, RULE) == []
