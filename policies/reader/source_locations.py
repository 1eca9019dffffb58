"""Find a task's line by parsing its DAG file. The policies run after the import, when its stack frames are gone."""

import ast
import functools
import os
import re
import zipfile
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple


class _Definition(NamedTuple):
    """A call or decorator that creates a task."""

    line: int
    #: The task id, or a pattern for an f-string.
    name: str | re.Pattern[str]
    #: The literal ids of the enclosing DAGs and task groups.
    container_ids: frozenset[str]


class SourceIndex:
    """The lines at which one file defines its DAGs and tasks."""

    def __init__(self, source: str) -> None:
        self._dag_lines: dict[str, int] = {}
        definitions: list[_Definition] = []
        try:
            stack: list[tuple[ast.AST, frozenset[str]]] = [(ast.parse(source), frozenset())]
        except SyntaxError, ValueError, RecursionError:
            stack = []
        while stack:
            node, container_ids = stack.pop()
            container_ids = self._visit_node(node, container_ids, definitions)
            stack += [(child, container_ids) for child in ast.iter_child_nodes(node)]
        #: By enclosing DAG id. The definitions under None can belong to any DAG.
        self._definitions: dict[str | None, list[_Definition]] = {None: []}
        for definition in definitions:
            dag_ids: list[str | None] = [each for each in definition.container_ids if each in self._dag_lines]
            for dag_id in dag_ids or [None]:
                self._definitions.setdefault(dag_id, []).append(definition)

    def find_line(self, dag_id: str, task_id: str | None) -> int | None:
        """Return the line that creates a task, or the DAG if `task_id` is None, unless that is ambiguous."""
        if task_id is None:
            return self._dag_lines.get(dag_id)
        *group_ids, label = task_id.split(".")
        # Airflow appends a number to the repeated calls of a decorated function.
        names = (task_id, label, re.sub(r"__\d+$", "", label))
        candidates = [*self._definitions.get(dag_id, ()), *self._definitions[None]]
        literal_matches = ([each for each in candidates if each.name == name] for name in names)
        matches = next(filter(None, literal_matches), None) or [
            each for each in candidates if isinstance(each.name, re.Pattern) and any(map(each.name.fullmatch, names))
        ]
        container_ids = {dag_id, *group_ids}
        matches = [each for each in matches if each.container_ids <= container_ids] or matches
        depth = max((len(each.container_ids & container_ids) for each in matches), default=0)
        lines = {each.line for each in matches if len(each.container_ids & container_ids) == depth}
        return lines.pop() if len(lines) == 1 else None

    def _visit_node(
        self, node: ast.AST, container_ids: frozenset[str], definitions: list[_Definition]
    ) -> frozenset[str]:
        """Record what `node` defines, and return the ids of the containers around its children."""
        if isinstance(node, ast.With):
            return container_ids | {name for item in node.items if (name := _get_container_id(item.context_expr))}
        if isinstance(node, ast.FunctionDef):
            for decorator in node.decorator_list:
                callee = _get_callee_name(decorator)
                if callee in ("dag", "task_group"):
                    container_ids |= {name := _get_container_id(decorator) or node.name}
                    if callee == "dag":
                        self._dag_lines[name] = decorator.lineno
                elif callee.partition(".")[0] in ("task", "setup", "teardown") and not _get_keyword(
                    decorator, "task_id"
                ):
                    definitions.append(_Definition(decorator.lineno, node.name, container_ids))
        elif isinstance(node, ast.Call):
            if _get_callee_name(node).endswith("DAG") and (dag_id := _get_container_id(node)):
                self._dag_lines[dag_id] = node.lineno
            elif (value := _get_keyword(node, "task_id")) and (pattern := _parse_task_id(value)):
                definitions.append(_Definition(node.lineno, pattern, container_ids))
        return container_ids


def read_source(file: str) -> str:
    """Return the text of a Python file, which may be in a zip archive, or an empty string if it is unreadable."""
    archive, separator, member = file.partition(".zip" + os.sep)
    try:
        if separator and not os.path.exists(file):
            with zipfile.ZipFile(archive + ".zip") as opened:
                return decode_source(opened.read(member))
        return decode_source(Path(file).read_bytes())
    except OSError, KeyError, ValueError, SyntaxError, zipfile.BadZipFile:
        return ""


def find_line(file: str, dag_id: str, task_id: str | None) -> int | None:
    """Return the line of `file` that creates a task, or the DAG if `task_id` is None, unless that is ambiguous."""
    return _index_source(read_source(file)).find_line(dag_id, task_id)


_index_source = functools.lru_cache(maxsize=1)(SourceIndex)


def _get_callee_name(node: ast.expr) -> str:
    node = node.func if isinstance(node, ast.Call) else node
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _get_keyword(node: ast.expr, *names: str) -> ast.expr | None:
    return next((each.value for each in getattr(node, "keywords", ()) if each.arg in names), None)


def _get_container_id(node: ast.expr) -> str | None:
    if not (isinstance(node, ast.Call) and _get_callee_name(node).endswith(("DAG", "dag", "TaskGroup", "task_group"))):
        return None
    value = node.args[0] if node.args else _get_keyword(node, "dag_id", "group_id")
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else None


def _parse_task_id(value: ast.expr) -> str | re.Pattern[str] | None:
    if isinstance(value, ast.Constant):
        return str(value.value)
    if isinstance(value, ast.JoinedStr) and any(isinstance(part, ast.Constant) for part in value.values):
        parts = (re.escape(str(part.value)) if isinstance(part, ast.Constant) else ".*" for part in value.values)
        return re.compile("".join(parts))
    return None
