"""`skipguard check`: lint DAG files or directories offline."""

import argparse
import os
import sys
from typing import TYPE_CHECKING

from rich.console import Console

from policies.cli import UsageError, add_format_option, dag_files
from policies.loader.masked_output import mask_output
from policies.model.findings import Finding, Level
from policies.model.formatting import format_count

if TYPE_CHECKING:
    from policies.lint.formatters.report import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    dag_files.add_loading_options(parser)
    add_format_option(parser, "github", "sarif")
    parser.add_argument("--strict", action="store_true", help="exit with 1 for warnings too")
    parser.add_argument("--complete", action="store_true", help="these are all the DAGs, so an unknown one is an error")
    parser.add_argument("--write-baseline", action="store_true", help="accept today's findings in the overrides file")
    parser.epilog = (
        "Exit status: 0 with no errors, 1 with errors, 2 for an invalid argument or setting, or if no DAG is found."
    )


def run_command(arguments: argparse.Namespace) -> int:
    with mask_output():
        report = _check_paths(arguments)
    from policies.lint.formatters import as_json, github, sarif, text

    if arguments.format == "text":
        text.print_report(report, Console())
    else:
        sys.stdout.write({"json": as_json, "github": github, "sarif": sarif}[arguments.format].render_report(report))
    return int(any(arguments.strict or finding.level is Level.ERROR for finding in report.findings))


def _check_paths(arguments: argparse.Namespace) -> Report:
    settings = dag_files.prepare(arguments)
    from policies.config.overrides.baseline import write_baseline
    from policies.lint.formatters.paths import format_path
    from policies.lint.registry import get_rules
    from policies.loader import checking

    path = settings.overrides_file
    if arguments.write_baseline and not path:
        raise UsageError("--write-baseline needs a file to write to: give --overrides FILE.")
    if arguments.write_baseline and not os.path.exists(path):
        write_baseline(path, [])
    loaded = dag_files.load_selected_dags(arguments, checking.inspect_dag)
    report = checking.build_report(loaded, settings, complete=arguments.complete)
    if arguments.write_baseline:
        accepted = [
            Finding(each.rule, each.level, each.dag_id, each.task_id, *each.location, each.message, each.fix)
            for each in report.findings
            if each.rule in get_rules()
        ]
        write_baseline(path, accepted)
        print(f"Accepted {format_count(len(accepted), 'finding')} in {format_path(path)}.", file=sys.stderr)
        report = checking.build_report(loaded, settings, complete=arguments.complete)
    return checking.mask_report(report)
