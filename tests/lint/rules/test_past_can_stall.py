from datetime import timedelta

import pytest

from tests.lint.rules.findings import get_fixable_finding, list_task_ids
from tests.support.dag_imports import Asset
from tests.support.dag_specs import (
    EMPTY,
    PAST,
    SHORT_CIRCUIT,
    define_dag,
)

RULE = "past-can-stall"


ONE_RUN = {"max_active_runs": 1}
WAITS = {"wait_for_downstream": True}


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("extract >> load", ONE_RUN, load=PAST),
        define_dag("extract >> load", ONE_RUN, extract=PAST, load=PAST),
        define_dag("extract >> g >> load", ONE_RUN, g=SHORT_CIRCUIT, load=PAST),
        define_dag("extract; load", ONE_RUN, load=PAST),
        define_dag("extract >> load", ONE_RUN, load=EMPTY | PAST),
        define_dag("extract >> x >> load", ONE_RUN, extract=WAITS, x=WAITS, load=WAITS),
        define_dag("extract >> load", ONE_RUN | {"schedule": [Asset("orders")]}, load=PAST),
    ],
)
def test_reports_work_that_runs_before_the_wait(spec):
    finding = get_fixable_finding(spec, RULE)
    assert finding.task_id == "load"
    assert finding.message.endswith("because `extract` has run in it.")


def test_the_fix_is_valid_on_a_continuous_schedule():
    spec = define_dag("extract >> load", ONE_RUN | {"schedule": "@continuous"}, load=PAST)
    assert get_fixable_finding(spec, RULE).fix.startswith("Set `depends_on_past=False` on `load`.")


def test_reports_any_wait_if_requeuing_is_disabled(configure_overrides):
    configure_overrides("runtime: guard")
    assert "`runtime` is not `on`" in get_fixable_finding(define_dag("load", ONE_RUN, load=PAST), RULE).message


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("extract >> load", load=PAST),
        define_dag("extract >> load", ONE_RUN),
        define_dag("start >> g >> load >> report", ONE_RUN, start=EMPTY, g=SHORT_CIRCUIT, load=PAST),
        define_dag("extract >> load", ONE_RUN, extract=WAITS, load=PAST),
        define_dag("load >> end", ONE_RUN, load=PAST, end=EMPTY | PAST),
        define_dag("extract >> load", ONE_RUN | {"schedule": "@once"}, load=PAST),
        define_dag("extract >> load", ONE_RUN | {"dagrun_timeout": timedelta(hours=1)}, load=PAST),
    ],
)
def test_is_silent_when_the_stall_ends_or_cannot_begin(spec):
    assert list_task_ids(spec, RULE) == []
