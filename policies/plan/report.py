"""Print plans in the requested format."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict

from rich.console import Console

from policies.airflow_compat.dag_loading.masker import mask_secrets
from policies.loader.import_errors import ImportFailure
from policies.plan import text
from policies.plan.changes import Changes, DagPlan, count_totals
from policies.plan.diagram import build_diagram
from policies.plan.dot import render_dot, render_svg
from policies.plan.mermaid import render_mermaid
from policies.plan.scenarios import parse_scenario, simulate_scenario

_DIAGRAM_RENDERERS = {"dot": render_dot, "mermaid": render_mermaid, "svg": render_svg}


def print_all_dags(dags: list[Changes], errors: Sequence[ImportFailure], output_format: str) -> None:
    changed_dags = sorted((changes for changes in dags if not changes.is_empty), key=lambda changes: changes.dag_id)
    if output_format == "json":
        _print_json([asdict(changes) for changes in changed_dags], count_totals(dags), errors)
        return
    console = Console()
    for changes in changed_dags:
        text.print_changes(console, changes)
        console.print()
    text.print_totals(console, count_totals(dags))


def print_one_dag(plan: DagPlan, close_options: list[str], errors: Sequence[ImportFailure], output_format: str) -> None:
    changes, graph, root_ids_by_group = plan
    result = None
    if close_options:
        result = simulate_scenario(graph, parse_scenario(graph, root_ids_by_group, close_options))
    if render := _DIAGRAM_RENDERERS.get(output_format):
        # All three formats are UTF-8, whatever the terminal's encoding.
        sys.stdout.buffer.write(render(build_diagram(graph, changes, result)).encode())
    elif output_format == "json":
        outcomes = {"fates": result.outcomes} if result else {}
        _print_json([asdict(changes) | outcomes], count_totals([changes]), errors)
    else:
        text.print_changes(Console(), changes, result, limit=None)


def _print_json(dags: list[dict[str, object]], totals: dict[str, int], errors: Sequence[ImportFailure]) -> None:
    import_errors = [{"file": error.file, "message": error.message} for error in errors]
    report = {"dags": dags, "totals": totals, "import_errors": import_errors}
    print(json.dumps(_mask_json(report), indent=2))


def _mask_json(value: object) -> object:
    """Mask the secrets in every string of `value`. Task ids are also keys."""
    if isinstance(value, dict):
        return {mask_secrets(key): _mask_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_mask_json, value))
    return mask_secrets(value) if isinstance(value, str) else value
