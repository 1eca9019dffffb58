"""Evaluate an author's `execution_date_fn` or `logical_date` template on a sample of the runs of its DAG.

Only code that computes with dates alone is evaluated, so the result is deterministic and has no side effect.
"""

import ast
import builtins
import functools
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import islice
from types import FunctionType, ModuleType, SimpleNamespace

import pendulum
from dateutil.relativedelta import relativedelta

from policies.airflow_compat import timetables
from policies.airflow_compat.timetables import Run, convert_to_pendulum, convert_to_utc
from policies.reader.callable_analysis import parse_function, read_closure
from policies.sensors.dag_collection import DateSamples
from policies.sensors.search_windows import CALENDAR_CYCLE
from policies.sensors.timeline import REFERENCE_DATE, Timeline

_CONSECUTIVE_RUN_COUNT = 48
#: The other samples span more than a year, at a step that varies the weekday and the time of day.
_SPREAD_RUN_COUNT, _SPREAD_STEP = 72, timedelta(days=5, hours=7, minutes=11)

_DATE_PACKAGES = ("datetime", "pendulum", "dateutil", "calendar", "zoneinfo", "math")
_DATA_TYPES = (type(None), int, float, str, date, time, timedelta, tzinfo, relativedelta)
_PURE_BUILTINS = (
    *(abs, all, any, bool, dict, divmod, enumerate, float, int, isinstance, len, list, map, max, min),
    *(range, reversed, round, set, sorted, str, sum, tuple, zip, ValueError),
)
#: The names through which date libraries read the clock.
_CLOCK_PATTERN = re.compile(r"\b(now|utcnow|today|tomorrow|yesterday|is_future|is_past|age|diff|diff_for_humans)\b")


@functools.lru_cache(maxsize=256)
def list_sample_runs(timeline: Timeline) -> list[Run]:
    floor = REFERENCE_DATE - CALENDAR_CYCLE if timeline.is_finite else REFERENCE_DATE
    start = max(timeline.start or floor, floor)
    consecutive_runs = islice(timeline.iter_since(start), _CONSECUTIVE_RUN_COUNT)
    # On a common grid, DAGs with different start dates share the cached runs.
    grid_start = start + (REFERENCE_DATE - start) % _SPREAD_STEP
    spread_runs = (timeline.find_first(grid_start + index * _SPREAD_STEP) for index in range(_SPREAD_RUN_COUNT))
    return sorted({*consecutive_runs, *filter(None, spread_runs)})


def sample_function(function: object, timeline: Timeline) -> DateSamples | None:
    """Return None for a function that needs more than the dates of its run, or that returns no dates."""
    if not (callable(function) and _is_pure(function, set())):
        return None
    get_keywords = functools.cache(lambda: timetables.select_keywords(function, _CONTEXT_KEYS))

    def compute_dates(run: Run) -> list[object]:
        context = dict(_build_context(run))
        keywords = {key: context.get(key, context) for key in get_keywords()}  # The key `context` is the whole context.
        result = function(context["logical_date"], **keywords)
        return result if isinstance(result, list) else [result]

    return _sample_dates(compute_dates, timeline)


def sample_template(source: str, timeline: Timeline) -> DateSamples | None:
    """Return None for a template that needs more than the dates of its run, or that renders no date."""
    if _CLOCK_PATTERN.search(source) or re.search(r"\b(default|defined|undefined|random|d)\b", source):
        return None  # These Jinja tests and filters would hide a missing variable.
    get_template = functools.cache(lambda: timetables.compile_date_template(source))

    def compute_dates(run: Run) -> list[object]:
        context = _build_context(run)
        dag_run = SimpleNamespace(run_after=convert_to_pendulum(run.run_after), **context)
        return [pendulum.parse(get_template().render(context, dag_run=dag_run), tz=timetables.get_default_timezone())]

    return _sample_dates(compute_dates, timeline)


def _sample_dates(compute_dates: Callable[[Run], list[object]], timeline: Timeline) -> DateSamples | None:
    dates_by_run = []
    for run in list_sample_runs(timeline):
        try:
            values = compute_dates(run)
        except Exception:  # The author's code may need a key that only the real context has.
            return None
        dates = tuple(convert_to_utc(value) for value in values if isinstance(value, datetime) and value.tzinfo)
        if not dates or len(dates) < len(values):
            return None
        dates_by_run.append((run, dates))
    return DateSamples(tuple(dates_by_run)) if dates_by_run else None


@functools.lru_cache(maxsize=1024)
def _build_context(run: Run) -> Mapping[str, object]:
    logical_date = convert_to_pendulum(run.logical_date)
    return {
        "logical_date": logical_date,
        "data_interval_start": logical_date,
        "data_interval_end": convert_to_pendulum(run.data_interval_end),
        "ds": f"{run.logical_date:%Y-%m-%d}",
        "ds_nodash": f"{run.logical_date:%Y%m%d}",
        "ts": run.logical_date.isoformat(),
    }


_CONTEXT_KEYS = frozenset(_build_context(Run(REFERENCE_DATE, REFERENCE_DATE, REFERENCE_DATE)))
_MISSING_CONTEXT_KEYS = timetables.CONTEXT_KEYS - _CONTEXT_KEYS


def _is_pure(value: object, visited_ids: set[int]) -> bool:
    """Return whether `value` is data, part of a date library, or a function that uses only such values."""
    # `isinstance` would ask a lazy proxy for its class, and so make it fetch its value.
    if (
        id(value) in visited_ids
        or issubclass(type(value), _DATA_TYPES)
        or any(value is each for each in _PURE_BUILTINS)
    ):
        return True
    if type(value) not in (list, tuple, set, frozenset, dict, functools.partial, FunctionType, ModuleType, type):
        return False
    if isinstance(value, ModuleType | type | FunctionType):
        module_name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
        if module_name.partition(".")[0] in _DATE_PACKAGES:
            return not _CLOCK_PATTERN.fullmatch(value.__name__)
    match value:
        case list() | tuple() | set() | frozenset():
            parts = list(value)
        case dict():
            parts = [*value, *value.values()]
        case functools.partial():
            parts = [value.func, *value.args, *value.keywords.values()]
        case FunctionType() if (referenced_values := _list_referenced_values(value)) is not None:
            parts = referenced_values
        case _:
            return False
    visited_ids.add(id(value))
    return all(_is_pure(part, visited_ids) for part in parts)


def _list_referenced_values(function: FunctionType) -> list[object] | None:
    """List the outer values that `function` uses, or return None if its syntax shows another dependency."""
    tree = parse_function(function)
    parameter_count = function.__code__.co_argcount + function.__code__.co_kwonlyargcount
    if tree is None or not _MISSING_CONTEXT_KEYS.isdisjoint(function.__code__.co_varnames[:parameter_count]):
        return None
    body = tree.body if isinstance(tree.body, list) else [tree.body]
    loaded_names, local_names = set(), {*function.__code__.co_varnames, *function.__code__.co_cellvars}
    for node in (node for statement in body for node in ast.walk(statement)):
        match node:
            case ast.Import() | ast.ImportFrom() | ast.Global() | ast.Nonlocal() | ast.Try():
                return None
            case ast.Attribute(attr=name) if name.startswith("_") or _CLOCK_PATTERN.fullmatch(name):
                return None
            case ast.Constant(value=str(key)) if key in _MISSING_CONTEXT_KEYS or _CLOCK_PATTERN.fullmatch(key):
                return None
            case ast.Name(id=name, ctx=ast.Load()):
                loaded_names.add(name)
    scope = {**vars(builtins), **function.__globals__, **read_closure(function)}
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return [*defaults, *(scope.get(name) for name in loaded_names - local_names)]
