import pytest

from policies.lint.engine import run_collection_rules
from policies.model.findings import Level
from tests.support.sensors import build_collection, build_consumer, parse_offers


def list_findings(**options):
    findings = run_collection_rules(build_collection(build_consumer("@daily", **options)))
    return [finding for finding in findings if finding.rule == "sensor-ignores-failure"]


@pytest.mark.parametrize(
    ("options", "expected_states"),
    [
        ({}, ["failed"]),
        ({"external_task_id": "done"}, ["failed", "upstream_failed"]),
        ({"external_task_id": "done", "failed_states": ["skipped"]}, ["failed", "skipped", "upstream_failed"]),
        ({"external_task_id": "done", "skipped_states": ["upstream_failed"]}, ["failed"]),
    ],
)
def test_off_by_default_with_a_fix_that_airflow_accepts(options, expected_states):
    (finding,) = list_findings(**options)
    assert finding.level is Level.OFF
    assert parse_offers(finding) == [{"failed_states": expected_states}]
    assert list_findings(**{**options, "failed_states": expected_states}) == []


@pytest.mark.parametrize("option", ["allowed_states", "skipped_states"])
def test_silent_if_another_list_has_the_state(option):
    assert list_findings(**{option: ["failed"]}) == []
