"""`skipguard audit`: list what ran out of order or against a gate, and what would begin to wait."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from policies.cli import add_format_option
from policies.cli.history_client import (
    format_age,
    format_table,
    parse_duration,
    parse_text,
    print_lines,
    report_history_errors,
)
from policies.history.audit.findings import Finding, NewWait
from policies.history.connection import open_session
from policies.history.results import Instance
from policies.model.formatting import format_count

if TYPE_CHECKING:
    from policies.history.audit.scan import Audit

_TOTAL_NAMES = ("dags", "runs", "task_instances", "out-of-order", "ran-against-gate", "forced", "unreadable")
_JSON_PREFIX = '{"findings": ['


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dag", action="append", type=parse_text, default=[], metavar="ID", help="only this DAG; may be repeated"
    )
    parser.add_argument(
        "--since",
        type=_parse_time,
        metavar="WHEN",
        help="only runs from this logical date (2026-01-31) or age (30d) on",
    )
    add_format_option(parser)


def _parse_time(text: str) -> datetime:
    try:
        if "-" not in text:
            return datetime.now(UTC) - parse_duration(text)
        time = datetime.fromisoformat(text.strip().upper())
    except ValueError, OverflowError, argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date such as 2026-01-31, or an age such as 30d") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def run_command(arguments: argparse.Namespace) -> int:
    stdout, is_json = sys.stdout, arguments.format == "json"
    separator = _JSON_PREFIX
    with report_history_errors(), open_session() as session:
        from policies.history.audit.scan import Audit

        audit = Audit(session, arguments.dag, arguments.since)
        for finding in _scan_with_progress(audit):
            if is_json:
                print(f"{separator}\n {json.dumps(_encode_finding(finding))}", end="", file=stdout)
                separator = ","
            else:
                print_lines([_format_finding(finding)], stdout)
    totals = audit.totals
    if is_json:
        remainder = {
            "would_wait": [wait.model_dump(mode="json") for wait in audit.new_waits],
            "totals": {name: totals[name] for name in _TOTAL_NAMES},
            "notes": audit.notes,
            "errors": audit.errors,
        }
        print("\n" if separator == "," else separator, "],", json.dumps(remainder, indent=2).removeprefix("{"), sep="")
    else:
        print_lines([*_format_new_waits(audit.new_waits), *audit.notes, _format_summary(totals, len(audit.new_waits))])
    print_lines((f"skipguard audit: {error}" for error in audit.errors), sys.stderr)
    if totals["out-of-order"] or totals["ran-against-gate"]:
        return 1
    return 2 if audit.errors else 0


def _scan_with_progress(audit: Audit) -> Iterator[Finding]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    is_terminal = sys.stderr.isatty()
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, disable=not is_terminal, redirect_stdout=False
    ) as progress:
        for findings in progress.track(audit.check_runs(), audit.run_count, description="Auditing runs"):
            if findings and is_terminal:
                # The findings may go to the terminal line that shows the bar.
                print("\r\x1b[K", end="", file=console.file, flush=True)
            yield from findings


def _encode_finding(finding: Finding) -> dict[str, object]:
    attempt = finding.attempt
    return {
        "kind": finding.kind,
        **{name: getattr(attempt, name) for name in ("dag_id", "run_id", "task_id")},
        **finding.position._asdict(),
        "try_number": attempt.try_number,
        "state": attempt.state,
        "started": attempt.start_date.isoformat() if attempt.start_date else None,
        **finding.details,
        "message": finding.message,
    }


def _format_finding(finding: Finding) -> str:
    attempt = finding.attempt
    label = Instance.model_validate(_encode_finding(finding)).label
    start = f"try {attempt.try_number} at {attempt.start_date:%Y-%m-%d %H:%M:%S} UTC"
    return f"{finding.kind:<16}  {attempt.dag_id}  {attempt.run_id}  {label}  {start}: {finding.message}"


def _format_new_waits(waits: list[NewWait]) -> list[str]:
    if not waits:
        return []
    rows = [
        [
            wait.dag_id,
            wait.task_id,
            wait.blocker.run_id or "",
            wait.blocker.label,
            wait.blocker.state or "waiting",
            format_age(wait.age_seconds),
        ]
        for wait in waits
    ]
    return [
        "",
        "With runtime = on, these tasks wait where stock Airflow does not:",
        *format_table(("DAG", "TASK", "BLOCKING RUN", "BLOCKING TASK", "STATE", "AGE"), rows),
        "To prevent a wait, clear the blocking task instance or mark it successful.",
        "",
    ]


def _format_summary(totals: Counter[str], new_wait_count: int) -> str:
    instances, runs = format_count(totals["task_instances"], "task instance"), format_count(totals["runs"], "run")
    summary = (
        f"Checked {instances} in {runs} of {format_count(totals['dags'], 'DAG')}: {totals['out-of-order']:,} out of "
        f"order, {totals['ran-against-gate']:,} against a gate, {totals['forced']:,} forced, "
        f"{new_wait_count:,} would wait."
    )
    if totals["unreadable"]:
        summary += f" In {format_count(totals['unreadable'], 'run')} a decision could not be read."
    return summary
