import pytest
from airflow.sdk import CronPartitionTimetable, PartitionedAssetTimetable

from policies.model.findings import Level
from tests.lint.rules.findings import get_fixable_finding, list_findings, list_task_ids
from tests.support.dag_imports import Asset
from tests.support.dag_specs import (
    MAPPED,
    PAST,
    SETUP,
    SHORT_CIRCUIT,
    SKIPPING,
    define_dag,
    use_rule,
)

RULE = "past-ignored"


ASSETS = {"schedule": [Asset("orders")]}
BEFORE_SKIPPING = {"wait_for_past_depends_before_skipping": True}


@pytest.mark.parametrize(
    "schedule",
    [None, CronPartitionTimetable("@daily", timezone="UTC"), PartitionedAssetTimetable(assets=Asset("orders"))],
)
def test_reports_runs_without_a_logical_date_once_and_as_a_warning(schedule):
    spec = define_dag("a >> b", {"schedule": schedule}, a=PAST, b=PAST)
    (finding,) = list_findings(spec)
    assert (finding.rule, finding.level) == (RULE, Level.WARNING)
    assert "`a` and `b`" in finding.message


def test_reports_an_asset_schedule_only_without_the_history_check(configure_overrides):
    spec = define_dag("a", ASSETS, a=PAST)
    assert list_findings(spec) == []
    configure_overrides("runtime: guard")
    assert list_task_ids(spec, RULE) == ["a"]


@pytest.mark.parametrize("options", [MAPPED | {"wait_for_downstream": True}, BEFORE_SKIPPING])
def test_reports_an_option_that_the_scheduler_does_not_read(options):
    assert get_fixable_finding(define_dag("a >> b", a=options), RULE).task_id == "a"


@pytest.mark.parametrize(
    "spec",
    [
        define_dag("g >> a b >> load", g=SHORT_CIRCUIT, load=PAST | use_rule("one_success")),
        define_dag("g >> up >> load", g=SHORT_CIRCUIT, up=SETUP, load=PAST),
        define_dag("source >> load", source=SKIPPING, load=PAST | {"expand": "source"}),
        define_dag("g >> load", {"schedule": "@once"}, g=SHORT_CIRCUIT, load=PAST),
        define_dag("g >> load", g=SHORT_CIRCUIT, load=PAST | BEFORE_SKIPPING),
    ],
)
def test_a_dag_whose_order_is_kept_has_no_finding(spec):
    assert list_findings(spec) == []
