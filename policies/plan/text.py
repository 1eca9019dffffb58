"""Print changes on a terminal."""

import os
from collections.abc import Iterator, Mapping

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from policies.airflow_compat.dag_loading.masker import mask_secrets
from policies.model.formatting import format_count, format_list
from policies.plan.changes import Changes
from policies.plan.scenarios import Outcome, ScenarioResult

#: The number of ids that a row shows, unless a single DAG was requested.
DEFAULT_ID_LIMIT = 12


def print_changes(
    console: Console, changes: Changes, result: ScenarioResult | None = None, *, limit: int | None = DEFAULT_ID_LIMIT
) -> None:
    file = changes.file.removeprefix(os.path.join(os.getcwd(), ""))
    heading = Text.assemble(
        (mask_secrets(changes.dag_id), "bold"), (f"  {file}, {format_count(changes.tasks, 'task')}", "dim")
    )
    console.print(heading, soft_wrap=True)
    table = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, value in (*_list_change_rows(changes, limit), *(_list_result_rows(result) if result else ())):
        if value:
            table.add_row(Text(f"  {label}", "red" if label == "refused" else "cyan"), Text(mask_secrets(value)))
    console.print(table)


def print_totals(console: Console, totals: Mapping[str, int]) -> None:
    refusals = f", and {totals['refused']} of those would be refused at import" if totals["refused"] else ""
    summary = Text.assemble(
        (f"{totals['changed']} of {format_count(totals['dags'], 'DAG')} would change{refusals}.\n", "bold"),
        f"{format_count(totals['tasks'], 'task')}: {format_count(totals['gates'], 'gate')}, "
        f"{totals['guarded']} guarded, {totals['ordered']} ordered.",
    )
    console.print(summary, soft_wrap=True)


def _list_change_rows(changes: Changes, limit: int | None) -> Iterator[tuple[str, str]]:
    if changes.is_empty:
        yield "unchanged", "no task is guarded or ordered"
    if changes.refused_by:
        yield "refused", f"at import, by {', '.join(changes.refused_by)}; `skipguard check` gives the fix"
    if changes.runtime != "on":
        yield "runtime", changes.runtime
    yield "gates", format_list([f"{task_id} ({kind})" for task_id, kind in changes.gates.items()], limit)
    yield "guarded", format_list(changes.guarded, limit)
    ordered = [f"{task_id} (below {source})" if source else task_id for task_id, source in changes.ordered.items()]
    yield "ordered", format_list(ordered, limit)


def _list_result_rows(result: ScenarioResult) -> Iterator[tuple[str, str]]:
    yield "when", result.description
    for outcome in Outcome:
        yield outcome, ", ".join(task_id for task_id, actual in result.outcomes.items() if actual is outcome)
