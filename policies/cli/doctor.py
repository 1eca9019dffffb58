"""`skipguard doctor`: check the installation, the configuration and the running schedulers."""

import argparse
import json
import os
import sys

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from policies.cli import add_format_option
from policies.config.module_conflicts import PACKAGE_DIRECTORY
from policies.doctor import diagnose_installation
from policies.doctor.results import Diagnosis, Status
from policies.loader.isolation import redirect_stdout_to_stderr
from policies.model.formatting import format_count
from policies.model.version import __version__

_STATUS_STYLES = {Status.OK: "green", Status.WARNING: "yellow", Status.PROBLEM: "red"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_format_option(parser)
    parser.epilog = "Exit status: 1 if there is a problem, and 0 if there are only warnings."


def run_command(arguments: argparse.Namespace) -> int:
    _remove_working_directory_from_path()
    # The report repeats every error that Airflow or skipguard would log.
    os.environ["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "CRITICAL"
    with redirect_stdout_to_stderr():
        diagnosis = diagnose_installation()
    if arguments.format == "json":
        _print_json(diagnosis)
    else:
        _print_text(diagnosis)
    return 1 if diagnosis.count_problems() else 0


def _remove_working_directory_from_path() -> None:
    """Undo what `python -m` adds to `sys.path`: Airflow's own processes do not search the working directory."""
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    if spec and spec.name == "policies.__main__" and not sys.flags.safe_path:
        del sys.path[0]


def _print_json(diagnosis: Diagnosis) -> None:
    fields = {**vars(diagnosis), "checks": [check._asdict() for check in diagnosis.checks]}
    print(json.dumps({"ok": not diagnosis.count_problems(), "version": __version__, **fields}, indent=2))


def _print_text(diagnosis: Diagnosis) -> None:
    table = Table.grid(Column(no_wrap=True), Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, status, message, fix in diagnosis.checks:
        table.add_row(Text(status, _STATUS_STYLES[status]), name, Text(f"{message}\nFix: {fix}" if fix else message))
    problem_count = diagnosis.count_problems()
    console = Console()
    console.print(Text(f"skipguard {__version__} in {PACKAGE_DIRECTORY}\n"), soft_wrap=True)
    console.print(table)
    console.print(Text(f"\n{format_count(problem_count, 'problem') if problem_count else 'No problem'}.", "bold"))
