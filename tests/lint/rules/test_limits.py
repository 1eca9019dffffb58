"""A rule that reaches a size limit reports that, instead of passing in silence."""

import pytest

from policies.lint.rules import _graph_rule
from policies.model import bitmasks
from tests.lint.rules.findings import list_findings
from tests.support.dag_specs import PAST, SHORT_CIRCUIT, define_dag, use_rule


@pytest.mark.parametrize(
    ("rule", "spec", "noun"),
    [
        ("past-can-stall", define_dag("a >> b", {"max_active_runs": 1}, b=PAST), "`depends_on_past` tasks"),
        ("gate-overrides-rule", define_dag("gate a >> end", gate=SHORT_CIRCUIT, end=use_rule("none_failed")), "gates"),
        ("failure-hidden", define_dag("a >> end", end=use_rule("all_done")), "scenarios for one task"),
    ],
)
def test_reports_unchecked_remainder(monkeypatch, rule, spec, noun):
    assert "stopped after" not in list_findings(spec, rule)[0].message
    monkeypatch.setattr(bitmasks, "MAX_BITS", 0)
    monkeypatch.setattr(_graph_rule, "MAX_SCENARIOS", 0)

    (finding,) = list_findings(spec, rule)

    assert finding.message == f"The rule stopped after 0 {noun}, so the rest of the DAG is unchecked."
