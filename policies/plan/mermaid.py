"""Render a diagram as a Mermaid flowchart."""

import json
import re

from policies.plan import PlanError
from policies.plan.diagram import Diagram

#: Mermaid's default limits, which a diagram cannot raise.
MAX_EDGES = 500
MAX_CHARACTERS = 50_000


def render_mermaid(diagram: Diagram) -> str:
    if len(diagram.edges) > MAX_EDGES:
        raise PlanError(
            f"the diagram has {len(diagram.edges):,} edges, and Mermaid's limit is {MAX_EDGES}. Try --format svg."
        )
    lines = []
    for index, node in enumerate(diagram.nodes):
        label = "<br>".join([f"<b>{_escape_label(node.task_id)}</b>", *map(_escape_label, node.notes)])
        shape = f'{{{{"{label}"}}}}' if node.is_gate else f'("{label}")'
        lines.append(f"t{index}{shape}:::{node.style.name}")
    lines += [f"t{tail} --> t{head}" for tail, head in diagram.edges]
    styles = sorted({node.style for node in diagram.nodes})
    lines += [f"classDef {style.name} fill:{style.fill},stroke:{style.stroke},color:#1f2328" for style in styles]
    text = f"---\ntitle: {json.dumps(diagram.title)}\n---\nflowchart LR\n" + "".join(f"  {line}\n" for line in lines)
    if len(text) > MAX_CHARACTERS:
        raise PlanError(f"the diagram exceeds Mermaid's limit of {MAX_CHARACTERS:,} characters. Try --format svg.")
    return text


def _escape_label(text: str) -> str:
    """Escape what Markdown or HTML would interpret. An underscore inside a word means nothing in either."""
    return re.sub(r"[^\w ,-]|(?<![^\W_])_|_(?![^\W_])", lambda match: f"#{ord(match[0])};", text)
