"""Render a report as text for a terminal or a log."""

import functools
import re
from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from policies.lint.formatters.messages import RULES_HINT, format_related_locations, format_subject, format_unchecked
from policies.lint.formatters.report import Report, ReportedFinding
from policies.lint.registry import RULE_CRASH
from policies.model.findings import Level
from policies.model.formatting import format_count, format_list
from policies.reader.source_locations import read_source

LEVEL_STYLES = {Level.ERROR: "bold red", Level.WARNING: "bold yellow", Level.OFF: "dim"}

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MAX_EXCERPT_LENGTH = 200


def print_report(report: Report, console: Console) -> None:
    """Print one paragraph for each rule and source line, so that the repeats of a loop or a factory share one.

    The DAGs on which a rule crashes for the same cause also share one.
    """
    groups: dict[object, list[ReportedFinding]] = {}
    for index, finding in enumerate(report.findings):
        key = (finding.rule, finding.level, finding.location) if finding.dag_id and finding.location.line else index
        groups.setdefault(finding.message if finding.rule == RULE_CRASH else key, []).append(finding)
    read_lines = functools.cache(lambda file: read_source(file).split("\n"))
    for first, *repeats in groups.values():
        file, line = first.location
        source_line = "".join(read_lines(file)[line - 1 : line]).strip() if line else ""
        _print_finding(first, repeats, report.mask_secrets(source_line)[:_MAX_EXCERPT_LENGTH], console)
    _print_summary(report, console)


def highlight_code(text: str) -> Text:
    """Color the code spans of `text`, and let nothing in it act as markup or as a terminal command."""
    result = Text(_CONTROL_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", text))
    result.highlight_regex(r"`[^`\n]+`", "cyan")
    return result


def _print_finding(
    finding: ReportedFinding, repeats: Sequence[ReportedFinding], excerpt: str, console: Console
) -> None:
    heading = highlight_code(f"{finding.location.format()}: ")
    heading.stylize("bold")
    heading.append(f"{finding.level.value} [{finding.rule}]", LEVEL_STYLES[finding.level])
    console.print(heading + highlight_code(f" {format_subject(finding)}".rstrip()), soft_wrap=True)
    if excerpt:
        console.print(highlight_code(f"  {finding.location.line} | {excerpt}"), style="dim", soft_wrap=True)
    paragraphs = [highlight_code(text) for text in (finding.message, format_related_locations(finding)) if text]
    paragraphs.append(Text.assemble(("Fix: ", "green"), highlight_code(finding.fix)))
    if repeats:
        names = [f"`{'.'.join(filter(None, (repeat.dag_id, repeat.task_id)))}`" for repeat in repeats]
        origin = "with this cause" if finding.rule == RULE_CRASH else "from this line"
        paragraphs.append(highlight_code(f"{len(repeats):,} more {origin}: {format_list(names)}"))
    for paragraph in paragraphs:
        # A log or a pipe gets whole lines, which can be searched.
        for line in paragraph.wrap(console, console.width - 2) if console.is_terminal else paragraph.split():
            line.rstrip()
            console.print(Text("  ") + line, soft_wrap=True)
    console.print()


def _print_summary(report: Report, console: Console) -> None:
    counts = Counter(finding.level for finding in report.findings)
    totals = [Text(format_count(counts[level], level.value), LEVEL_STYLES[level]) for level in Level if counts[level]]
    verdict = Text(" and ").join(totals) or Text("No findings", "bold green")
    scope = f" in {format_count(report.dag_count, 'DAG')} from {format_count(len(report.dag_files), 'file')}."
    console.print(Text.assemble(verdict, scope), soft_wrap=True)
    for sentence in format_unchecked(report):
        console.print(highlight_code(sentence), soft_wrap=True)
    if report.findings:
        console.print(highlight_code(RULES_HINT), soft_wrap=True)
