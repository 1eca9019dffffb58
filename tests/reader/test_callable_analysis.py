import functools
import textwrap

import pytest

from policies.reader.callable_analysis import can_raise_skip, get_referenced_names, read_returned_ids
from tests.support.dag_specs import compile_function


class AirflowSkipException(Exception):
    pass


class NothingToDo(AirflowSkipException):
    pass


Skip = AirflowSkipException


class Lazy:
    """Like a proxy that fetches its value on any access."""

    def __getattribute__(self, name):
        raise AssertionError(f"asked for {name}")


def read_body(body):
    scope = {"ONE": "a", "BOTH": ["a", "b"], "UNSET": None, "LAZY": Lazy()}
    function = compile_function(f"def choose(x=None, y=None):\n{textwrap.indent(body, ' ')}\n", **scope)
    options, is_complete = read_returned_ids(function)
    return {" ".join(sorted(ids)) for ids in options}, is_complete


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("return 'a'", {"a"}),
        ("'A docstring.'\nif x: return 'a'\nreturn 'b'", {"a", "b"}),
        ("return 'a' if x else 'b'", {"a", "b"}),
        ("return 'a' if x else 'b' if y else 'c'", {"a", "b", "c"}),
        ("if x == 1: return 'a'\nelif x == 2: return 'b'", {"a", "b"}),
        ("if x: return 'a'\nraise ValueError('b')", {"a"}),
        ("return ['a', 'b'] if x else ['c']", {"a b", "c"}),
        ("return ['a', 'b', 'c']", {"a b c"}),
        ("return {'a', 'b', 'c'} if x else ('a', 'b')", {"a b c", "a b"}),
        ("return [] if x else 'a'", {"", "a"}),
        ("try:\n x()\n return 'a'\nexcept OSError:\n return 'b'\nfinally:\n y()", {"a", "b"}),
        ("with x:\n return 'a'\nreturn 'b'", {"a", "b"}),
        ("for each in x:\n if each: return 'a'\nreturn 'b'", {"a", "b"}),
        ("for each in x:\n if each: return ['a', 'b']\nreturn 'c'", {"a b", "c"}),
        ("with x:\n try:\n  return ['a', 'b']\n except OSError:\n  return ['c']", {"a b", "c"}),
        ("return [\n 'a' if x else 'b',\n 'c',\n]", {"a c", "b c"}),
        ("return ('a'\n if x else\n 'b'\n)", {"a", "b"}),
        ("return 'a'\nreturn 'b'", {"a"}),
        ("match x:\n case 1: return 'a'\n case _: return 'b'", {"a", "b"}),
        ("def inner(): return 'c'\nreturn 'a' if inner() else 'b'", {"a", "b"}),
        ("".join(f"if x == {n}: return 't{n}'\n" for n in range(300)), {f"t{n}" for n in range(300)}),
    ],
    ids=lambda value: str(value)[:40] if isinstance(value, str) else "",
)
def test_reads_literal_returns_completely(body, options):
    assert read_body(body) == (options, True)


@pytest.mark.parametrize(
    "body",
    [
        "return x",
        "return x or 'a'",
        "return x and 'a'",
        "return x if y else 'a'",
        "return 'a' if y else x",
        "return (x or 'a') if y else 'b'",
        "return ('a' if x else y) if y else 'b'",
        "return [x, 'a']",
        "return [x if y else 'a']",
        "return [x or 'a', 'b']",
        "return [*x, 'a']",
        "return [x, *('a', 'b', 'c')]",
        "return [*(x or ('a', 'b'))]",
        "return x + ['a']",
        "return f'{x}a'",
        "return x['a']",
        "return x('a')",
        "return [each for each in ('a', 'b')]",
        "return 1",
        "yield 'a'\nyield 'b'",
        "try:\n return 'a'\nfinally:\n return x",
        "chosen = ['a']\nchosen.append('b')\nreturn chosen",
    ],
)
def test_anything_else_is_not_complete(body):
    assert not read_body(body)[1]


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("return BOTH if x else ONE", {"a b", "a"}),
        ("return [ONE, 'c']", {"a c"}),
        ("chosen = 'c'\nif x:\n chosen = ['a', 'b']\nreturn chosen", {"a b", "c"}),
        ("return x(BOTH)", set()),
        ("chosen = 'load_'\nchosen += x\nreturn chosen", set()),
        ("chosen = 'a' if x else 'b'\nchosen = f'group.{chosen}'\nreturn chosen", set()),
        ("chosen = 'unset'\nfor chosen in x: pass\nreturn chosen", set()),
        ("chosen = ''\nif x: chosen = 'a'\nelse: chosen = 'b'\nreturn chosen", {"a", "b"}),
        ("return UNSET if x else MISSING if y else LAZY", set()),
    ],
)
def test_variables_show_choices_but_prove_nothing(body, options):
    assert read_body(body) == (options, False)


def test_an_explicit_none_is_a_choice():
    assert read_body("if x == 1: return None\nreturn 'a'") == ({"", "a"}, True)


def test_reads_enclosed_variables_of_each_function():
    def build_function(ids):
        return lambda: ids

    assert [read_returned_ids(build_function(ids)).options for ids in ("a", ["b"])] == [({"a"},), ({"b"},)]


def wrap_function(function):
    @functools.wraps(function)
    def wrapper():
        return function()

    return wrapper


def test_sees_through_partials_and_methods_but_not_decorators():
    class Picker:
        def pick(self, x):
            return "a"

    assert read_returned_ids(functools.partial(Picker().pick, 1)) == (({"a"},), True)
    assert read_returned_ids(wrap_function(lambda: "a")) == ((), False)
    assert read_returned_ids(len) == ((), False)


def test_reads_a_callable_object():
    class Chooser:
        def __call__(self, x):
            """A docstring
            that is indented less than its function."""
            return "a" if x else "b"

    assert read_returned_ids(Chooser()) == (({"a"}, {"b"}), True)


def test_a_function_without_unambiguous_source_proves_nothing():
    first, second = lambda: "a", lambda: "b"
    assert (
        read_returned_ids(first) == read_returned_ids(second) == read_returned_ids(eval("lambda: 'a'")) == ((), False)
    )


def raise_skip():
    raise AirflowSkipException


def raise_skip_by_alias():
    raise Skip


def raise_skip_by_subclass():
    raise NothingToDo


def raise_skip_inside():
    def inner():
        raise AirflowSkipException

    inner()


class Skipper:
    def __call__(self):
        raise AirflowSkipException

    def poke(self):
        if self.soft_fail:
            raise AirflowSkipException

    def check_exit_code(self, code):
        if code == self.skip_exit_code:
            raise AirflowSkipException


def enclose_value(value):
    return lambda: value


@pytest.mark.parametrize(
    "target",
    [
        raise_skip,
        raise_skip_by_alias,
        raise_skip_by_subclass,
        raise_skip_inside,
        Skipper(),
        Skipper().__call__,
        functools.partial(raise_skip),
        wrap_function(raise_skip),
        enclose_value(NothingToDo),
        enclose_value((len, raise_skip)),
    ],
)
def test_finds_a_skip(target):
    assert can_raise_skip(target)


def test_finds_no_skip_and_touches_no_value():
    def recursive():
        return recursive(), assigned_later

    assert not any(
        map(
            can_raise_skip,
            (
                recursive,
                len,
                Skipper().poke,
                Skipper().check_exit_code,
                enclose_value(Lazy()),
                enclose_value(ValueError),
            ),
        )
    )
    assigned_later = None


def test_names_include_those_of_inner_functions():
    assert get_referenced_names(raise_skip_inside.__code__) == {"AirflowSkipException"}
