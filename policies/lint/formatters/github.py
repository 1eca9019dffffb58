"""Render a report as the workflow commands that GitHub Actions shows as annotations."""

from collections import Counter

from policies.lint.formatters.messages import format_full_message, format_unchecked
from policies.lint.formatters.paths import format_repository_path
from policies.lint.formatters.report import Report
from policies.model.findings import Level
from policies.model.formatting import format_count

#: GitHub shows this many annotations for each level and step.
MAX_ANNOTATIONS = 10

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def render_report(report: Report) -> str:
    commands = []
    counts = Counter[Level]()
    for finding in report.findings:
        counts[finding.level] += 1
        message = format_full_message(finding)
        if counts[finding.level] > MAX_ANNOTATIONS:  # The log shows a command's message, but not its properties.
            message = f"{finding.location.format()}: [{finding.rule}] {message}"
        file, line = format_repository_path(finding.location.file), finding.location.line
        commands.append(
            _format_command(finding.level.value, message, file=file, line=line, title=f"skipguard {finding.rule}")
        )
    notices = [
        f"GitHub annotates only {MAX_ANNOTATIONS} of {format_count(count, level.value)}. This step's log has all."
        for level, count in counts.items()
        if count > MAX_ANNOTATIONS
    ]
    commands += [_format_command("notice", text, title="skipguard") for text in (*notices, *format_unchecked(report))]
    return "".join(commands)


def _format_command(name: str, message: str, **properties: str | int | None) -> str:
    listed = ",".join(f"{key}={str(value).translate(_PROPERTY_ESCAPES)}" for key, value in properties.items() if value)
    return f"::{name} {listed}::{message.translate(_MESSAGE_ESCAPES)}\n"
