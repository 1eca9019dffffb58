import pytest

from policies.model.findings import Counterexample, Finding, Level, Scenario
from policies.model.stored_findings import decode_findings, encode_findings

VERSION_1 = (
    '{"findings": [{"counterexample": {"choices": {"pick": ["a"]}, "failing_ids": [], "false_gate_ids": ["g"], '
    '"path": ["pick", "b"], "skipping_ids": [], "states": {"b": "skipped", "pick": "success"}}, "fix": "Fix.", '
    '"level": "warning", "message": "Message.", "rule": "never-runs", "task_id": "b"}], "version": 1}'
)


def test_version_1_decodes_and_encodes():
    (finding,) = decode_findings(VERSION_1, "dag")
    assert finding == Finding("never-runs", Level.WARNING, "dag", "b", "", None, "Message.", "Fix.")
    scenario = Scenario(false_gate_ids={"g"}, choices={"pick": {"a"}})
    assert finding.counterexample == Counterexample(scenario, {"pick": "success", "b": "skipped"}, ("pick", "b"))
    assert encode_findings([finding]) == VERSION_1


@pytest.mark.parametrize("value", [None, 1, "", "[]", '{"version": 2}', '{"version": 1, "findings": [{}]}'])
def test_another_value_has_no_findings(value):
    assert decode_findings(value, "dag") == []
