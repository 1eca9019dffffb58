from datetime import timedelta

import pytest

from tests.lint.rules.findings import get_fixable_finding, list_task_ids
from tests.support.dag_specs import (
    PAST,
    define_dag,
)

RULE = "past-times-out"


TIMEOUT = {"dagrun_timeout": timedelta(hours=1)}


def test_reports_once_for_all_tasks():
    finding = get_fixable_finding(define_dag("a >> b", TIMEOUT, a=PAST, b=PAST), RULE)
    assert "`depends_on_past` on `a` and `b`" in finding.message


def test_is_silent_without_the_history_check(configure_overrides):
    configure_overrides("runtime: guard")
    assert list_task_ids(define_dag("a", TIMEOUT, a=PAST), RULE) == []


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("a", TIMEOUT),
        define_dag("a", a=PAST),
        define_dag("a", TIMEOUT | {"schedule": "@once"}, a=PAST),
    ],
)
def test_is_silent_when_no_run_waits(spec):
    assert list_task_ids(spec, RULE) == []
