"""Render a report as JSON."""

import json
from os.path import abspath

from policies.lint.formatters.paths import format_path
from policies.lint.formatters.report import Location, Report, ReportedFinding
from policies.model.findings import Level


def render_report(report: Report) -> str:
    summary = {
        "dag_count": report.dag_count,
        "dag_files": list(map(format_path, report.dag_files)),
        "unchecked_files": {format_path(file): reason for file, reason in report.unchecked_files.items()},
        "unchecked_sensors": dict(report.unchecked_sensors),
    }
    return json.dumps({"findings": list(map(_encode_finding, report.findings)), "summary": summary}, indent=2) + "\n"


def parse_report(text: str) -> Report:
    """Return the report that `render_report` rendered as `text` in the same working directory."""
    document = json.loads(text)
    findings = [
        ReportedFinding(
            item["rule"],
            Level(item["severity"]),
            item["dag_id"],
            item["task_id"],
            Location(abspath(item["file"]), item["line"]),
            item["message"],
            item["fix"],
            tuple(map(abspath, item["dag_files"])),
            tuple(Location(abspath(each["file"]), each["line"]) for each in item["related_locations"]),
        )
        for item in document["findings"]
    ]
    summary = document["summary"]
    dag_files = list(map(abspath, summary["dag_files"]))
    unchecked_files = {abspath(file): reason for file, reason in summary["unchecked_files"].items()}
    return Report(findings, summary["dag_count"], dag_files, unchecked_files, summary["unchecked_sensors"])


def _encode_finding(finding: ReportedFinding) -> dict[str, object]:
    return {
        "rule": finding.rule,
        "severity": finding.level.value,
        "dag_id": finding.dag_id,
        "task_id": finding.task_id,
        **_encode_location(finding.location),
        "message": finding.message,
        "fix": finding.fix,
        "dag_files": list(map(format_path, finding.dag_files)),
        "related_locations": list(map(_encode_location, finding.related_locations)),
    }


def _encode_location(location: Location) -> dict[str, object]:
    return {"file": format_path(location.file), "line": location.line}
