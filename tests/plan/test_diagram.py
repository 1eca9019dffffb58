import re
from itertools import pairwise, product
from xml.etree import ElementTree

import pytest

from policies.plan import PlanError
from policies.plan.diagram import Diagram, Node, Style
from policies.plan.dot import MAX_SVG_TASKS, render_dot, render_svg
from policies.plan.mermaid import render_mermaid
from tests.support.programs import require_program


def build_diagram(task_ids, edges=(), title="dag"):
    nodes = [Node(task_id, [], Style("unchanged", "#ffffff", "#000000"), is_gate=False) for task_id in task_ids]
    indexes = {task_id: index for index, task_id in enumerate(task_ids)}
    return Diagram(title, nodes, [(indexes[tail], indexes[head]) for tail, head in edges])


def list_ids(count):
    return [f"t{index}" for index in range(count)]


def test_ids_stay_text_in_svg():
    require_program("dot")
    task_ids = ["graph", '<b>&amp;"x"</b>', "a\\N\\", "größe.a-b"]
    root = ElementTree.fromstring(render_svg(build_diagram(task_ids, pairwise(task_ids), title="<i>t</i>")))
    assert [element.text for element in root.iterfind(".//{*}text")] == ["<i>t</i>", *task_ids]
    assert len(root.findall(".//{*}g[@class='edge']")) == 3


def test_ids_stay_text_in_mermaid():
    labels = re.findall(r'"<b>(.*?)</b>', render_mermaid(build_diagram(["end", '<b>&"x"', "__init__", "snake_case"])))
    assert labels == ["end", "#60;b#62;#38;#34;x#34;", "#95;#95;init#95;#95;", "snake_case"]


@pytest.mark.parametrize("task_count", [0, MAX_SVG_TASKS])
def test_renders_smallest_and_largest_dag(task_count):
    require_program("dot")
    task_ids = list_ids(task_count)
    assert render_svg(build_diagram(task_ids, pairwise(task_ids))).count('class="node"') == task_count


def test_missing_dot_program_is_named_and_dot_source_still_works(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    diagram = build_diagram("ab", [("a", "b")])
    assert "t0 -> t1" in render_dot(diagram)
    with pytest.raises(PlanError, match="`dot` program is not on PATH"):
        render_svg(diagram)


@pytest.mark.parametrize(
    ("render", "task_ids", "edges", "message"),
    [
        (render_svg, list_ids(1001), [], "1,001 tasks"),
        (render_svg, list_ids(142), product(list_ids(71), list_ids(142)[71:]), "5,041 edges"),
        (render_svg, list_ids(300), [*pairwise(list_ids(300)), *product(list_ids(298), ["t299"])], "columns"),
        (render_mermaid, list_ids(502), pairwise(list_ids(502)), "501 edges"),
        (render_mermaid, [task_id * 100 for task_id in list_ids(300)], [], "50,000 characters"),
    ],
)
def test_rejects_dag_above_a_limit(render, task_ids, edges, message):
    with pytest.raises(PlanError, match=message):
        render(build_diagram(task_ids, edges))
