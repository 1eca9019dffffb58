"""The phrases that the formats share."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from policies.model.formatting import format_count, format_list

if TYPE_CHECKING:
    from policies.lint.formatters.report import Report, ReportedFinding
    from policies.model.findings import Finding

RULES_HINT = "`skipguard rules NAME` explains a rule and how to ignore it."

_MAX_LOCATIONS = 20


def format_subject(finding: Finding | ReportedFinding) -> str:
    parts = (("DAG", finding.dag_id), ("task", finding.task_id))
    return ", ".join(f"{kind} `{name}`" for kind, name in parts if name)


def format_related_locations(finding: ReportedFinding) -> str:
    if not finding.related_locations:
        return ""
    locations = format_list([location.format() for location in finding.related_locations], _MAX_LOCATIONS)
    if finding.dag_id:
        return f"See also: {locations}"
    return f"The same error in {format_count(len(finding.related_locations), 'more file')}: {locations}"


def format_full_message(finding: ReportedFinding) -> str:
    """Return all that a finding says, for a format that has one field for it."""
    lines = filter(None, (finding.message, format_related_locations(finding), f"Fix: {finding.fix}"))
    return ": ".join(filter(None, (format_subject(finding), "\n".join(lines))))


def format_findings(findings: Iterable[ReportedFinding]) -> str:
    """Return plain text for the message of a failed test."""
    return "\n\n".join(
        f"{finding.location.format()}: {finding.level.value} [{finding.rule}] {format_full_message(finding)}"
        for finding in findings
    )


def format_unchecked(report: Report) -> list[str]:
    """Return a sentence for the files, and one for the sensors, that were not checked, if there are any."""
    counts = {"file": Counter(report.unchecked_files.values()), "sensor": report.unchecked_sensors}
    return [_format_reasons(noun, by_reason) for noun, by_reason in counts.items() if by_reason]


def _format_reasons(noun: str, counts: Mapping[str, int]) -> str:
    reasons = "; ".join(f"{reason} ({count:,})" for reason, count in sorted(counts.items()))
    return f"{format_count(sum(counts.values()), noun)} not checked: {reasons}."
