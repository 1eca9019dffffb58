"""Encode a DAG's warnings for its stored version, from which the UI reads them."""

import json
from collections.abc import Iterable, Mapping

from policies.model.findings import Counterexample, Finding, Level, Scenario

#: The key in `DAG.default_args`, present only if the DAG has a warning. Its value is one JSON string.
FINDINGS_KEY = "skipguard_findings"
_FORMAT_VERSION = 1


def encode_findings(findings: Iterable[Finding]) -> str:
    """Encode `findings` without file or line, which would create a DAG version for each checkout or edited comment."""
    rows = [
        {
            "rule": finding.rule,
            "level": finding.level.value,
            "task_id": finding.task_id,
            "message": finding.message,
            "fix": finding.fix,
            "counterexample": finding.counterexample and encode_counterexample(finding.counterexample),
        }
        for finding in findings
    ]
    return json.dumps({"version": _FORMAT_VERSION, "findings": rows}, sort_keys=True)


def encode_counterexample(counterexample: Counterexample) -> dict[str, object]:
    """Return `counterexample` as JSON-compatible data."""
    scenario = counterexample.scenario
    return {
        "false_gate_ids": sorted(scenario.false_gate_ids),
        "choices": {branch_id: sorted(chosen_ids) for branch_id, chosen_ids in scenario.choices.items()},
        "skipping_ids": sorted(scenario.skipping_ids),
        "failing_ids": sorted(scenario.failing_ids),
        "states": dict(counterexample.states),
        "path": list(counterexample.path),
    }


def decode_findings(value: object, dag_id: str, file: str = "") -> list[Finding]:
    """Decode the value of `FINDINGS_KEY`. Return no findings if it is None, malformed or of a later format."""
    try:
        document = json.loads(value) if isinstance(value, str) else {}
        if document["version"] != _FORMAT_VERSION:
            return []
        return [
            Finding(
                row["rule"],
                Level(row["level"]),
                dag_id,
                row["task_id"],
                file,
                None,
                row["message"],
                row["fix"],
                row["counterexample"] and _decode_counterexample(**row["counterexample"]),
            )
            for row in document["findings"]
        ]
    except AttributeError, KeyError, TypeError, ValueError:  # A DAG author can set any value in `default_args`.
        return []


def _decode_counterexample(
    states: Mapping[str, str], path: list[str], choices: Mapping[str, list[str]], **id_lists: list[str]
) -> Counterexample:
    scenario = Scenario(
        choices={branch_id: frozenset(chosen_ids) for branch_id, chosen_ids in choices.items()},
        **{name: frozenset(task_ids) for name, task_ids in id_lists.items()},
    )
    return Counterexample(scenario, states, tuple(path))
