"""Render a report as SARIF 2.1.0, with the properties that GitHub code scanning requires."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

from policies.lint.formatters.messages import format_full_message, format_unchecked
from policies.lint.formatters.paths import format_repository_path
from policies.lint.formatters.report import Location, Report, ReportedFinding
from policies.lint.registry import get_catalogue
from policies.lint.rule import Rule
from policies.model.findings import Level
from policies.model.version import __version__

# GitHub rejects a log that exceeds one of these.
MAX_RESULTS = 25_000
_MAX_RELATED_LOCATIONS = 999
_MAX_DESCRIPTION_LENGTH = 1024

_EMBEDDED_LINK = re.compile(r"\[([^\[\]]*)\](?=\()")


def render_report(report: Report) -> str:
    rules = get_catalogue()
    findings = sorted(report.findings, key=lambda finding: finding.level is not Level.ERROR)[:MAX_RESULTS]
    notifications = format_unchecked(report)
    if len(findings) < len(report.findings):
        notifications.append(f"Only {len(findings):,} of {len(report.findings):,} findings are listed, errors first.")
    driver = {"name": "skipguard", "semanticVersion": __version__, "rules": list(map(_encode_rule, rules.values()))}
    invocation = {
        "executionSuccessful": True,
        "toolExecutionNotifications": [{"level": "warning", "message": _encode_text(text)} for text in notifications],
    }
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": list(_encode_results(findings, rules))}
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2) + "\n"


def _encode_rule(rule: Rule) -> dict[str, object]:
    explanation = f"{rule.summary}\n\n{rule.details}".strip()
    description = _encode_text(" ".join(explanation.split()))["text"]
    if len(description) > _MAX_DESCRIPTION_LENGTH:  # Cut at a space, which splits no doubled brace.
        description = description[:_MAX_DESCRIPTION_LENGTH].rpartition(" ")[0]
    return {
        "id": rule.name,
        "shortDescription": _encode_text(rule.summary),
        "fullDescription": {"text": description},
        "help": {**_encode_text(explanation), "markdown": _double_braces(explanation)},
        "defaultConfiguration": {"enabled": False} if rule.level is Level.OFF else {"level": rule.level.value},
    }


def _encode_results(findings: Iterable[ReportedFinding], rule_names: Iterable[str]) -> Iterator[dict[str, object]]:
    rule_indexes = {name: index for index, name in enumerate(rule_names)}
    occurrences = Counter[str]()
    for finding in findings:
        # With neither the line nor the message, an alert keeps its identity when code moves or a text changes.
        identity = (finding.rule, finding.dag_id or format_repository_path(finding.location.file), finding.task_id)
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
        occurrences[digest] += 1
        yield {
            "ruleId": finding.rule,
            "ruleIndex": rule_indexes[finding.rule],
            "level": finding.level.value,
            "message": _encode_text(format_full_message(finding)),
            "locations": [_encode_location(finding.location)],
            "relatedLocations": [
                {"id": index, **_encode_location(location)}
                for index, location in enumerate(finding.related_locations[:_MAX_RELATED_LOCATIONS])
            ],
            # GitHub reads no other fingerprint.
            "partialFingerprints": {"primaryLocationLineHash": f"{digest}:{occurrences[digest]}"},
        }


def _encode_location(location: Location) -> dict[str, object]:
    file = format_repository_path(location.file)
    uri = Path(file).as_uri() if os.path.isabs(file) else quote(os.fsencode(file))
    # GitHub shows no result without a line.
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": location.line or 1}}}


def _encode_text(text: str) -> dict[str, str]:
    """Escape what SARIF would read as an embedded link (section 3.11.6) or a placeholder (3.11.5)."""
    return {"text": _double_braces(_EMBEDDED_LINK.sub(r"\\[\1\\]", text))}


def _double_braces(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
