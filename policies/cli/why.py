"""`skipguard why`: explain one task instance, or list what is blocked, grouped by root cause."""

import argparse
import sys

from policies.cli import UsageError
from policies.cli.history_client import (
    add_client_options,
    add_instance_options,
    create_client,
    format_age,
    format_remedies,
    format_table,
    parse_duration,
    parse_text,
    print_lines,
    report_history_errors,
)
from policies.history.results import Explanation, Instance, RootCause, RootCauseQuery, Selector
from policies.model.formatting import format_count, format_list

#: Text shows this many elements at each end of a long chain.
_CHAIN_END_LENGTH = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dag_id", nargs="?", type=parse_text, metavar="DAG", help="alone, list what blocks this DAG")
    parser.add_argument(
        "run_id", nargs="?", type=parse_text, metavar="RUN", help="a run id; with no TASK, list what blocks this run"
    )
    parser.add_argument("task_id", nargs="?", type=parse_text, metavar="TASK", help="explain this task")
    add_instance_options(parser)
    parser.add_argument(
        "--older-than",
        type=parse_duration,
        metavar="AGE",
        help="list only the root causes of at least this age, such as 2h, and exit with 1 if there is one",
    )
    add_client_options(parser)


def run_command(arguments: argparse.Namespace) -> int:
    with report_history_errors():
        return _list_root_causes(arguments) if arguments.task_id is None else _explain_task(arguments)


def _explain_task(arguments: argparse.Namespace) -> int:
    if arguments.older_than is not None:
        raise UsageError("--older-than filters the list of root causes, so omit TASK.")
    explanation = create_client(arguments).explain_task_instance(Selector.model_validate(vars(arguments)))
    if arguments.format == "json":
        print(explanation.model_dump_json(indent=2, ensure_ascii=True))
    else:
        print_lines(_format_explanation(explanation))
    return 0


def _format_explanation(explanation: Explanation) -> list[str]:
    lines = [
        f"Task {explanation.label!r} of DAG {explanation.dag_id!r}, run {explanation.run_id!r}",
        explanation.message,
    ]
    if explanation.chain:
        header, *rows = format_table(("DAG", "RUN", "TASK", "STATE"), map(_format_cells, explanation.chain))
        if (hidden_count := len(rows) - 2 * _CHAIN_END_LENGTH) > 1:
            rows[_CHAIN_END_LENGTH:-_CHAIN_END_LENGTH] = [f"... {hidden_count} more"]
        rows[-1] += "  <- root cause"
        lines += ["", "It waits for:", *(f"  {row}" for row in (header, *rows))]
    if explanation.notes:
        lines += ["", *explanation.notes]
    return lines + format_remedies(explanation.remedies)


def _format_cells(instance: Instance) -> list[str]:
    run = instance.run_id or (instance.logical_date.isoformat() if instance.logical_date else "-")
    return [instance.dag_id, run, instance.label or "-", instance.state or "waiting"]


def _list_root_causes(arguments: argparse.Namespace) -> int:
    if arguments.map_index is not None or arguments.iteration is not None:
        raise UsageError("--map-index and --iteration need DAG, RUN and TASK.")
    page = create_client(arguments).list_root_causes(RootCauseQuery.model_validate(vars(arguments)))
    is_alert = arguments.older_than is not None
    if arguments.format == "json":
        print(page.model_dump_json(indent=2, ensure_ascii=True))
    elif page.root_causes:
        print_lines(_format_root_causes(page.root_causes))
    elif not page.errors:
        print("Nothing has been blocked for that long." if is_alert else "Nothing is blocked.")
    print_lines((f"skipguard why: {error}" for error in page.errors), sys.stderr)
    if page.root_causes and is_alert:
        return 1
    return 2 if page.errors else 0


def _format_root_causes(root_causes: list[RootCause]) -> list[str]:
    rows = [
        [str(number), format_age(each.age_seconds), str(each.blocked_count), each.kind, *_format_cells(each.instance)]
        for number, each in enumerate(root_causes, 1)
    ]
    lines = format_table(("#", "AGE", "BLOCKED", "CAUSE", "DAG", "RUN", "TASK", "STATE"), rows)
    for number, each in enumerate(root_causes, 1):
        counts = f"{format_count(each.blocked_count, 'task instance')} in {format_count(each.blocked_run_count, 'run')}"
        examples = format_list(
            [" ".join(filter(None, (one.dag_id, one.run_id, one.label))) for one in each.blocked[:3]]
        )
        details = [f"It blocks {counts}, starting with: {examples}", *filter(None, format_remedies(each.remedies))]
        lines += ["", f"{number}. {each.message}", *(f"   {line}" for line in details)]
    return lines
