import pytest

from tests.lint.rules.findings import get_fixable_finding, list_task_ids
from tests.support.dag_specs import (
    MAPPED,
    PAST,
    define_dag,
)

RULE = "shallow-wait-for-downstream"
WAITS = PAST | {"wait_for_downstream": True}


def test_names_the_leaves_that_are_not_waited_for():
    finding = get_fixable_finding(define_dag("a >> b near; b >> c >> d e; x >> y", a=WAITS), RULE)
    assert "not for `d` and `e`. When `d` fails or is still running" in finding.message


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("a >> b c", a=WAITS),
        define_dag("x >> a", a=WAITS),
        define_dag("a >> b >> c >> d; a >> d", a=WAITS),
        define_dag("a >> b >> c", a=PAST),
        define_dag("a >> b >> c", a=MAPPED | {"wait_for_downstream": True}),
        define_dag("a >> b >> c", {"schedule": "@once"}, a=WAITS),
    ],
)
def test_is_silent_when_every_descendant_is_waited_for_or_nothing_is(spec):
    assert list_task_ids(spec, RULE) == []


@pytest.fixture(autouse=True)
def enable_rule(configure_overrides):
    configure_overrides(f"rules: {{{RULE}: warning}}")
