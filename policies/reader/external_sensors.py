"""Read the options of ExternalTaskSensor, ExternalTaskMarker and TriggerDagRunOperator tasks."""

import ast
import functools
import inspect
import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta
from types import FunctionType
from typing import TYPE_CHECKING, NamedTuple

from policies.model.trigger_rules import FINISHED_STATES, SUCCESS
from policies.reader.callable_analysis import iter_hook_functions, parse_function
from policies.reader.dag_graph import Operator, inspect_operator, is_mapped
from policies.reader.operator_classes import inspect_class

if TYPE_CHECKING:
    from airflow.sdk import DAG

type Options = Mapping[str, object]

#: The value of an option that is determined only at run time.
UNKNOWN = object()

_DATE_OPTIONS = ("execution_delta", "execution_date_fn", "logical_date")
_STATE_OPTIONS = ("allowed_states", "skipped_states", "failed_states")
_ID_OPTIONS = ("external_dag_id", "external_task_id", "external_task_ids", "external_task_group_id", "trigger_dag_id")
_WAIT_OPTIONS = ("timeout", "mode", "deferrable", "run_after", "wait_for_completion")
_OPTIONS = frozenset({*_DATE_OPTIONS, *_STATE_OPTIONS, *_ID_OPTIONS, *_WAIT_OPTIONS})
_DATE_METHODS = frozenset({"_get_dttm_filter", "_handle_execution_date_fn", "_get_logical_date"})
_WAIT_METHODS = frozenset({"execute", "execute_complete", "poke", "_poke_af3"})
_DATELESS_TIMETABLES = ("AssetTriggeredTimetable", "PartitionedAssetTimetable", "CronPartitionTimetable")
#: The default of `[core] max_map_length`.
_MAX_INSTANCES = 1024
_OWN_DAG_TEMPLATE = re.compile(r"\{\{\s*(dag|ti|task|task_instance|dag_run)\.dag_id\s*\}\}")


class ExternalTarget(NamedTuple):
    """What a sensor or marker refers to. An id that is known only at run time is omitted."""

    dag_id: str | None
    task_ids: tuple[str, ...] = ()
    group_id: str | None = None
    #: Whether a sensor names no task or task group, and so waits for the state of the DAG run.
    is_dag_run: bool = False


class SensorStates(NamedTuple):
    allowed: frozenset[str]
    skipped: frozenset[str]
    failed: frozenset[str]

    @property
    def requires_finished_target(self) -> bool:
        """Return whether no state of an unfinished target ends the wait."""
        return all(states <= FINISHED_STATES for states in self)

    def ignores_state(self, state: str) -> bool:
        """Return whether the sensor keeps waiting for a target in `state`."""
        return not any(state in states for states in self)


class _SubclassBehaviour(NamedTuple):
    #: The options that its methods may replace or disregard.
    overridden_options: frozenset[str]
    overrides_wait: bool
    has_constructor: bool


def iter_instances(dag: DAG, class_name: str) -> Iterator[tuple[Operator, Options]]:
    """Yield each task of a class with its options. A mapped task is yielded for each literal mapped value."""
    for operator in dag.task_dict.values():
        if class_name in inspect_operator(operator).class_names:
            yield from ((operator, options) for options in _iter_instance_options(operator))


def lacks_logical_dates(timetable: object) -> bool:
    """Return whether a built-in timetable creates runs, and none of them has a logical date."""
    # A schedule that combines time and assets holds the time schedule in `timetable`.
    cls = type(getattr(timetable, "timetable", timetable))
    return cls.__name__ in _DATELESS_TIMETABLES and cls.__module__.startswith("airflow.")


def is_wrapped(operator: Operator) -> bool:
    """Return whether a subclass overrides a method that waits, and so may succeed without finding its target."""
    return _inspect_subclass(operator.operator_class).overrides_wait


def compile_template_pattern(dag: DAG) -> re.Pattern[str]:
    """Compile a pattern that matches a template in `dag`, from its first Jinja delimiter to its last."""
    options = dag.jinja_environment_kwargs or {}
    defaults = {"variable": ("{{", "}}"), "block": ("{%", "%}"), "comment": ("{#", "#}")}
    starts, ends = (
        "|".join(re.escape(options.get(f"{kind}_{side}_string", pair[index])) for kind, pair in defaults.items())
        for index, side in enumerate(("start", "end"))
    )
    return re.compile(f"(?:{starts})(?:.*(?:{ends})|.*)", re.DOTALL)


def read_literal(value: object, template_pattern: re.Pattern[str]) -> str | None:
    # `str.__str__` converts a member of the author's enum, which another process could not unpickle.
    return str.__str__(value) if isinstance(value, str) and not template_pattern.search(value) else None


def read_target(options: Options, own_dag_id: str, template_pattern: re.Pattern[str]) -> ExternalTarget:
    dag_id, task_id, task_ids, group_id = map(options.get, _ID_OPTIONS[:4])
    if isinstance(dag_id, str) and _OWN_DAG_TEMPLATE.fullmatch(dag_id):
        dag_id = own_dag_id
    # The constructor copies `external_task_id` into `external_task_ids`, and the sensor reads only that.
    values = (_list_literal_values(task_ids) or []) if task_ids else [task_id]
    literal_ids = filter(None, (read_literal(value, template_pattern) for value in values))
    return ExternalTarget(
        read_literal(dag_id, template_pattern),
        tuple(sorted(set(literal_ids))),
        read_literal(group_id, template_pattern),
        not (task_id or task_ids or group_id),
    )


def read_states(options: Options) -> SensorStates | None:
    state_sets = []
    for name in _STATE_OPTIONS:
        values = _list_literal_values(options.get(name) or ([SUCCESS] if name == "allowed_states" else []))
        if values is None:
            return None
        state_sets.append(frozenset(str(getattr(value, "value", value)) for value in values))
    return SensorStates(*state_sets)


def read_delta(options: Options) -> timedelta | None:
    """Return the constant time between the sensor's logical date and the requested one, or None if there is none."""
    delta = options.get("execution_delta")
    if options.get("execution_date_fn") is not None:
        return None
    if not isinstance(delta, timedelta):
        return timedelta() if delta is None else None
    is_calendar_duration = getattr(delta, "months", 0) or getattr(delta, "years", 0)  # As a pendulum Duration can be.
    return None if is_calendar_duration else timedelta(seconds=delta.total_seconds())


def _list_literal_values(value: object) -> list[object] | None:
    return list(value) if isinstance(value, Collection) and not isinstance(value, str | Mapping) else None


def _iter_instance_options(operator: Operator) -> Iterator[Options]:
    behaviour = _inspect_subclass(operator.operator_class)
    overridden = dict.fromkeys((*behaviour.overridden_options, *_iter_hook_overrides(operator)), UNKNOWN)
    if not is_mapped(operator):
        yield {**vars(operator), **overridden} if overridden else vars(operator)
        return
    if behaviour.has_constructor:  # It runs only when the task is expanded.
        yield dict.fromkeys(_OPTIONS, UNKNOWN)
        return
    shared = operator.partial_kwargs
    expansion: object = operator.expand_input.value
    if isinstance(expansion, dict):
        columns = {
            name: _list_literal_values(each) or [UNKNOWN] for name, each in expansion.items() if name in _OPTIONS
        }
        if math.prod(map(len, columns.values())) > _MAX_INSTANCES:
            columns = {name: [UNKNOWN] for name in columns}
        expansion = [dict(zip(columns, values, strict=True)) for values in itertools.product(*columns.values())]
    for row in _list_literal_values(expansion) or [UNKNOWN]:
        mapped = row if isinstance(row, dict) else dict.fromkeys(_OPTIONS - shared.keys(), UNKNOWN)
        yield {**shared, **mapped, **overridden}


def _iter_hook_overrides(operator: Operator) -> Iterator[str]:
    """Yield the options that a hook which runs before `execute` may change."""
    for function in iter_hook_functions(operator.partial_kwargs if is_mapped(operator) else vars(operator)):
        yield from _OPTIONS.intersection(_find_overridden("pre_execute", function))


@functools.lru_cache(maxsize=512)
def _inspect_subclass(cls: type) -> _SubclassBehaviour:
    methods = inspect_class(cls).custom_methods
    overridden_options = {option for name, method in methods.items() for option in _find_overridden(name, method)}
    # Airflow's metaclass gives every operator class an `__init__`, which may only wrap the inherited one.
    constructor = inspect.unwrap(inspect.getattr_static(cls, "__init__"))
    return _SubclassBehaviour(
        _OPTIONS.intersection(overridden_options),
        not _WAIT_METHODS.isdisjoint(methods),
        not constructor.__module__.startswith("airflow."),
    )


@functools.lru_cache(maxsize=512)
def _find_overridden(method_name: str, method: FunctionType) -> Collection[str]:
    """Find the options whose effect a hook, or a method of a subclass, may change."""
    if (tree := parse_function(method)) is None:
        return _OPTIONS
    overridden = set(_DATE_OPTIONS if method_name in _DATE_METHODS else ())
    read_keys, calls_base = set(), False
    for node in ast.walk(tree):  # A parent precedes its children.
        match node:
            case ast.Attribute(attr=name, ctx=ast.Store()):
                overridden.add(name)
            case ast.Attribute(attr=name) if name == method_name:
                calls_base = True
            case ast.Name(id="setattr"):
                return _OPTIONS
            case ast.Call(func=ast.Name(id=name), args=[ast.Name(id="self"), *_]) if name in method.__globals__:
                return _OPTIONS  # The function can set any attribute of the task.
            case ast.Subscript(slice=key, ctx=ast.Load()) | ast.Call(func=ast.Attribute(attr="get"), args=[key, *_]):
                read_keys.add(key)
            case ast.Constant(value="logical_date") | ast.keyword(arg="logical_date") if node not in read_keys:
                overridden.update(_DATE_OPTIONS)  # It may change the context before it calls the base class.
    if method_name in _WAIT_METHODS and not calls_base:
        overridden.update(_DATE_OPTIONS, _STATE_OPTIONS, _WAIT_OPTIONS)
    return overridden
