"""List the lint rules, or explain one: `skipguard rules`."""

import argparse

from rich.console import Console
from rich.table import Table
from rich.text import Text

from policies.cli import UsageError
from policies.config.overrides import IGNORE_TAG
from policies.lint.formatters.text import LEVEL_STYLES, highlight_code
from policies.lint.registry import get_catalogue, get_rules
from policies.lint.rule import Rule
from policies.model.findings import Level
from policies.model.formatting import format_suggestion


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the rule to explain")


def run_command(arguments: argparse.Namespace) -> int:
    rules, console = get_catalogue(), Console()
    if arguments.name is None:
        table = Table(box=None, pad_edge=False)
        for title in ("rule", "level", "finds"):
            table.add_column(title, no_wrap=title != "finds")
        for rule in rules.values():
            table.add_row(rule.name, Text(rule.level.value, LEVEL_STYLES[rule.level]), highlight_code(rule.summary))
        console.print(table)
    elif (name := arguments.name.strip().lower().replace("_", "-")) in rules:
        _print_explanation(rules[name], console)
    else:
        raise UsageError(f"unknown rule `{arguments.name}`.{format_suggestion(name, rules)}")
    return 0


def _print_explanation(rule: Rule, console: Console) -> None:
    location = "at import and in `skipguard check`" if rule.runs_at_import else "in `skipguard check` only"
    level = "off by default" if rule.level is Level.OFF else rule.level.value
    console.print(
        Text.assemble((rule.name, "bold"), ": ", (level, LEVEL_STYLES[rule.level]), highlight_code(f", {location}"))
    )
    for paragraph in filter(None, (rule.summary, *rule.details.split("\n\n"))):
        console.print(highlight_code("\n" + " ".join(paragraph.split())))
    if rule.name not in get_rules():
        return
    if rule.level is Level.OFF:
        advice = f"To enable it, put this in the overrides file:\n\n  overrides:\n    - rules: {{{rule.name}: warning}}"
    else:
        advice = (
            f"To ignore it, give the DAG the tag `{IGNORE_TAG}{rule.name}`, or put this in the overrides file:\n\n"
            f"  overrides:\n    - dag: DAG_ID\n      task: TASK_ID\n      ignore: {rule.name}\n      reason: WHY"
        )
    console.print(highlight_code(f"\n{advice}"))
