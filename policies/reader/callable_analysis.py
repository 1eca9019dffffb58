"""Read from a function's source what it can return or raise. Nothing here calls the function."""

import ast
import contextlib
import dis
import functools
import inspect
import itertools
import linecache
from collections import ChainMap
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType
from typing import NamedTuple

type FunctionNode = ast.FunctionDef | ast.Lambda

#: Operators enable these by default, as BashOperator does for exit code 99, so only an explicit value counts.
EXIT_CODE_OPTIONS = ("skip_on_exit_code", "skip_exit_code")
#: The options through which an operator skips itself.
SKIP_OPTIONS = ("soft_fail", "never_fail", "skipped_states", "skip_when_already_exists", *EXIT_CODE_OPTIONS)

_HOOK_OPTIONS = ("pre_execute", "_pre_execute_hook", "on_execute_callback")
_RAISE_OPCODE = dis.opmap["RAISE_VARARGS"]
_SKIP_EXCEPTION = "AirflowSkipException"
#: The maximum number of values of one list display whose elements are conditional.
_MAX_COMBINATIONS = 64
_CONSTANT_TYPES = (bool, int, str, type(None), dict, list, tuple, set, frozenset)
_NESTED_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


class ReturnedIds(NamedTuple):
    """The values that a function is seen to return, each as a set of ids."""

    options: tuple[frozenset[str], ...] = ()
    #: True if it provably returns nothing else, except possibly None.
    is_complete: bool = False


def get_referenced_names(code: CodeType) -> set[str]:
    """Return the global and attribute names that `code`, or a function nested in it, refers to."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= get_referenced_names(constant)
    return names


def can_raise_skip(target: object) -> bool:
    """Return whether a callable, or one that it wraps, refers to AirflowSkipException, an alias or a subclass."""
    for function in _iter_wrapped_functions(target):
        names = get_referenced_names(function.__code__)
        # Operator code often raises it only under one of these options, which are read from the task instead.
        if names.isdisjoint(SKIP_OPTIONS) and (
            _SKIP_EXCEPTION in names
            or any(_is_skip_exception(function.__globals__.get(name)) for name in names)
            or (function.__closure__ and any(map(_is_skip_exception, read_closure(function).values())))
        ):
            return True
    return False


def read_returned_ids(target: object) -> ReturnedIds:
    """Return the strings, or collections of strings, that a branch callable returns."""
    function = next(_iter_wrapped_functions(target), None)
    if function is None or inspect.isgeneratorfunction(function) or (node := parse_function(function)) is None:
        return ReturnedIds()
    reader = _ReturnReader(node, function)
    options = tuple(dict.fromkeys(ids for value in reader.returned_values for ids in reader.evaluate(value)))
    return ReturnedIds(options, reader.is_complete)


def has_constant_condition(target: object) -> bool:
    """Return whether a callable tests only global or enclosed constants in an `if`, as with `if IS_PRODUCTION`."""
    function = next(_iter_wrapped_functions(target), None)
    if function is None or (node := parse_function(function)) is None:
        return False
    local_names = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
    values = ChainMap(read_closure(function), function.__globals__)
    conditions = (each.test for each in ast.walk(node) if isinstance(each, ast.If | ast.IfExp))
    name_sets = ({each.id for each in ast.walk(test) if isinstance(each, ast.Name)} for test in conditions)
    return any(
        names and all(name not in local_names and type(values.get(name, ...)) in _CONSTANT_TYPES for name in names)
        for names in name_sets
    )


def has_raise_statement(target: object) -> bool:
    """Return whether the source of a callable, or of one that it wraps, contains `raise`."""
    # Reading the source costs more than the rest of a small DAG's lint. The instruction is also part of `assert`.
    functions = (each for each in _iter_wrapped_functions(target) if _RAISE_OPCODE in each.__code__.co_code[::2])
    nodes = filter(None, map(parse_function, functions))
    return any(isinstance(statement, ast.Raise) for node in nodes for statement in _iter_statements(node))


def iter_hook_functions(options: Mapping[str, object]) -> Iterator[FunctionType]:
    """Yield the author's functions that run before a task's `execute`, and so can change the task."""
    for value in filter(None, map(options.get, _HOOK_OPTIONS)):
        for hook in value if isinstance(value, list) else [value]:
            yield from (
                each for each in _iter_wrapped_functions(hook) if not str(each.__module__).startswith("airflow.")
            )


def has_effect(function: FunctionType) -> bool:
    """Return whether `function` refers to any name, unlike a body of `pass` or a constant."""
    return bool(get_referenced_names(function.__code__))


def parse_function(function: FunctionType) -> FunctionNode | None:
    """Return the syntax tree of `function`, or None if its source is unavailable or ambiguous."""
    code = function.__code__
    # The lines are cached by file name, and a long-lived process can import an edited file again.
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    if code.co_name == "<lambda>":
        candidates = _index_lambdas("".join(lines)).get(code.co_firstlineno, [])
        return candidates[0] if len(candidates) == 1 else None
    # `inspect.getsource` tokenizes in Python, which costs more than loading a small DAG.
    last_line = max((end for _, end, _, _ in code.co_positions() if end), default=code.co_firstlineno)
    # The compiler records no position for a closing parenthesis or for unreachable code.
    for end in range(last_line, min(last_line + 4, len(lines) + 1)):
        node = _parse_definition("".join(lines[code.co_firstlineno - 1 : end]))
        if node is not None:
            return node if node.name == code.co_name else None
    return None


@functools.lru_cache(maxsize=256)
def _parse_definition(source: str) -> ast.FunctionDef | None:
    is_indented = source[:1].isspace()
    try:
        # `textwrap.dedent` fails on a multi-line string that is indented less than the function.
        statements = ast.parse(f"if True:\n{source}" if is_indented else source).body
    except SyntaxError, ValueError, RecursionError:
        return None
    match statements:
        case [ast.FunctionDef() as node] | [ast.If(body=[ast.FunctionDef() as node])]:
            return node
    return None


@functools.lru_cache(maxsize=1)
def _index_lambdas(source: str) -> dict[int, list[ast.Lambda]]:
    """Index a module's lambdas by first line. A lambda's own lines are rarely a complete statement."""
    lambdas: dict[int, list[ast.Lambda]] = {}
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Lambda):
                lambdas.setdefault(node.lineno, []).append(node)
    return lambdas


class _ReturnReader:
    """Evaluate the expressions that one function returns, as far as they consist of strings."""

    def __init__(self, node: FunctionNode, function: FunctionType) -> None:
        self.is_complete = True
        self._node, self._function = node, function
        self._local_names = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        self._assigned_values: dict[str, list[ast.expr]] = {}
        self.returned_values: list[ast.expr] = [node.body] if isinstance(node, ast.Lambda) else []
        for statement in _iter_statements(node):
            match statement:
                case ast.Return(value=value):
                    self.returned_values.append(value or ast.Constant(None))
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._assigned_values.setdefault(name, []).append(value)

    def evaluate(self, node: ast.expr) -> list[frozenset[str]]:
        """Return the known values of `node`, and reset `is_complete` if it can have another."""
        match node:
            case ast.Constant(value=None):
                return [frozenset()]
            case ast.Constant(value=str(value)):
                return [frozenset({value})]
            case ast.IfExp(body=body, orelse=orelse):
                return [*self.evaluate(body), *self.evaluate(orelse)]
            case ast.List(elts=elements) | ast.Tuple(elts=elements) | ast.Set(elts=elements):
                combinations = itertools.product(*map(self.evaluate, elements))
                values = [frozenset[str]().union(*each) for each in itertools.islice(combinations, _MAX_COMBINATIONS)]
                self.is_complete &= len(values) < _MAX_COMBINATIONS
                return values
        # A variable can be rebound or mutated before the task runs.
        self.is_complete = False
        match node:
            case ast.Name(id=name) if name in self._local_names:
                # Popping the name ends the recursion of `x = y; y = x`.
                assigned = self._assigned_values.pop(name, [])
                if not assigned or self._is_recomputed(name, assigned):
                    return []
                # None and the empty string are placeholders.
                return [ids for value in assigned for ids in self.evaluate(value) if any(ids)]
            case ast.Name(id=name):
                return _convert_to_ids(ChainMap(read_closure(self._function), self._function.__globals__).get(name))
        return []

    def _is_recomputed(self, name: str, assigned: list[ast.expr]) -> bool:
        """Return whether `assigned` may be only intermediate values of a variable, as with `name += suffix`."""
        store_count = sum(isinstance(each.ctx, ast.Store) for each in _find_uses(name, self._node))
        return store_count > len(assigned) or any(_find_uses(name, value) for value in assigned)


def _find_uses(name: str, node: ast.AST) -> list[ast.Name]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Name) and each.id == name]


def _iter_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the statements of a function at any depth, except those of nested functions and classes."""
    for name in ("body", "handlers", "cases", "orelse", "finalbody"):
        children = getattr(node, name, None)
        for child in children if isinstance(children, list) else ():
            if not isinstance(child, _NESTED_SCOPES):
                yield child
                yield from _iter_statements(child)
            if isinstance(child, ast.Return | ast.Raise):
                break  # The rest of the block is unreachable.


def _convert_to_ids(value: object) -> list[frozenset[str]]:
    # `isinstance` would ask a lazy proxy for its class, and so make it fetch its value during the parse.
    if type(value) is str:
        return [frozenset({value})]
    if type(value) in (list, tuple, set, frozenset) and isinstance(value, list | tuple | set | frozenset):
        return [frozenset(value)] if value and all(type(item) is str for item in value) else []
    return []


def _is_skip_exception(value: object) -> bool:
    return type(value) is type and any(base.__name__ == _SKIP_EXCEPTION for base in value.__mro__)


def read_closure(function: FunctionType) -> dict[str, object]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The enclosing function has not assigned it.
            values[name] = cell.cell_contents
    return values


def _iter_wrapped_functions(target: object) -> Iterator[FunctionType]:
    """Yield the function itself and those that it closes over, as decorators and `skip_if` do."""
    stack = [target if _is_function(target) else inspect.getattr_static(type(target), "__call__", None)]
    seen = set()
    while stack:
        item = stack.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if type(item) is FunctionType:
            yield item
            for value in read_closure(item).values() if item.__closure__ else ():
                stack.extend(filter(_is_function, value if type(value) is tuple else (value,)))
        elif type(item) is MethodType:
            stack.append(item.__func__)
        elif type(item) is functools.partial:
            stack.append(item.func)


def _is_function(value: object) -> bool:
    return type(value) in (FunctionType, MethodType, functools.partial)
