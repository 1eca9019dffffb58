"""The source lines that constructed each DAG and task, recorded while a file is imported."""

import os
import sys
from bisect import bisect_right
from operator import itemgetter
from types import CodeType, FrameType

from policies.lint.formatters.report import Location
from policies.loader.isolation import is_library_file

_LOADER_DIRECTORY = os.path.dirname(__file__) + os.sep

#: By object id: the object, which keeps that id taken, and the user's frames, innermost first. A frame is its code
#: and bytecode offset, because `f_lineno` scans the line table from its start, which is quadratic in a long file.
_stacks: dict[int, tuple[object, list[tuple[CodeType, int]]]] = {}
_line_tables: dict[int, list[tuple[int, int, int | None]]] = {}


def record_stack(bundle_root: str, instance: object) -> None:
    """Record the frames of the user's code that are constructing `instance`."""
    stack = []
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001
    while frame and not (file := frame.f_code.co_filename).startswith(_LOADER_DIRECTORY):
        if not is_library_file(file, bundle_root):
            stack.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    _stacks[id(instance)] = instance, stack


def get_locations(instance: object, dag: object) -> tuple[Location, ...]:
    """Return the innermost line that constructed `instance` in each of the user's files.

    The file that constructed `dag` comes first: a helper in another file usually gets its arguments from there.
    """
    lines: dict[str, int | None] = {}
    for code, offset in _get_stack(instance):
        lines.setdefault(code.co_filename, _get_line(code, offset))
    dag_file = next((code.co_filename for code, _ in _get_stack(dag)), None)
    return tuple(Location(file, lines[file]) for file in sorted(lines, key=lambda file: file != dag_file))


def _get_stack(instance: object) -> list[tuple[CodeType, int]]:
    return _stacks.get(id(instance), (None, []))[1]


def _get_line(code: CodeType, offset: int) -> int | None:
    if id(code) not in _line_tables:
        _line_tables[id(code)] = list(code.co_lines())
    table = _line_tables[id(code)]
    return table[bisect_right(table, offset, key=itemgetter(0)) - 1][2]
