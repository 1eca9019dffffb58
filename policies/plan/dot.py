"""Render a diagram as DOT source, or as SVG with Graphviz's `dot` program."""

import graphviz

from policies.plan import PlanError
from policies.plan.diagram import Diagram

MAX_SVG_TASKS = 1_000
MAX_SVG_EDGES = 5_000
#: `dot` adds a node for each rank that an edge crosses, and its run time grows faster than their number.
MAX_SVG_CROSSED_RANKS = 20_000

#: Above this number of crossed ranks, straight edges and fewer layout iterations keep the run time in seconds.
_FAST_LAYOUT_THRESHOLD = 2_000
_FAST_LAYOUT = {"splines": "line", "nslimit": "2", "mclimit": "0.2"}
_FONT = {"fontname": "Helvetica", "fontcolor": "#1f2328"}


def render_dot(diagram: Diagram) -> str:
    return str(_build_digraph(diagram).source)


def render_svg(diagram: Diagram) -> str:
    for count, limit, unit in (
        (len(diagram.nodes), MAX_SVG_TASKS, "tasks"),
        (len(diagram.edges), MAX_SVG_EDGES, "edges"),
        (_count_crossed_ranks(diagram), MAX_SVG_CROSSED_RANKS, "columns crossed by edges"),
    ):
        if count > limit:
            raise PlanError(f"the diagram has {count:,} {unit}, and the limit for SVG is {limit:,}. Try --format dot.")
    try:
        return str(_build_digraph(diagram).pipe(format="svg", encoding="utf-8", quiet=True))
    except graphviz.ExecutableNotFound:
        raise PlanError(
            "Graphviz's `dot` program is not on PATH. Install Graphviz, or use --format dot or --format mermaid."
        ) from None
    except graphviz.CalledProcessError as error:
        raise PlanError(f"`dot` exited with status {error.returncode}: {error.stderr}") from None


def _build_digraph(diagram: Diagram) -> graphviz.Digraph:
    digraph = graphviz.Digraph(
        "plan",
        graph_attr={"label": _format_label(diagram.title), "labelloc": "t", "rankdir": "LR", **_FONT},
        node_attr={"shape": "box", "style": "filled,rounded", "fontsize": "12", **_FONT},
        edge_attr={"color": "#57606a"},
    )
    if _count_crossed_ranks(diagram) > _FAST_LAYOUT_THRESHOLD:
        digraph.graph_attr.update(_FAST_LAYOUT)
    for index, node in enumerate(diagram.nodes):
        label = _format_label(node.task_id, *node.notes)
        shape = {"shape": "hexagon", "style": "filled"} if node.is_gate else {}
        digraph.node(f"t{index}", label, fillcolor=node.style.fill, color=node.style.stroke, **shape)
    digraph.edges((f"t{tail}", f"t{head}") for tail, head in diagram.edges)
    return digraph


def _format_label(*lines: str) -> str:
    # Graphviz expands character entities in plain labels too.
    label: str = graphviz.nohtml(r"\n".join(graphviz.escape(line.replace("&", "&amp;")) for line in lines))
    return label


def _count_crossed_ranks(diagram: Diagram) -> int:
    """Return an upper bound of the ranks that all edges cross, by ranking tasks as early and as late as possible."""
    earliest, latest = [0] * len(diagram.nodes), [0] * len(diagram.nodes)
    for tail, head in diagram.edges:
        earliest[head] = max(earliest[head], earliest[tail] + 1)
    for tail, head in reversed(diagram.edges):
        latest[tail] = min(latest[tail], latest[head] - 1)
    return min(sum(ranks[head] - ranks[tail] - 1 for tail, head in diagram.edges) for ranks in (earliest, latest))
