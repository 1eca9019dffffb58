"""Classify an operator class, once for each class."""

import functools
import inspect
from collections.abc import Mapping
from types import FunctionType
from typing import NamedTuple

from policies.model.graph import GateKind
from policies.reader.callable_analysis import can_raise_skip, get_referenced_names


class OperatorClass(NamedTuple):
    #: ALL_DOWNSTREAM represents any short-circuit here, because the mode is an option of each task.
    gate_kind: GateKind | None
    #: The names of the class and its bases. Comparing names avoids importing providers.
    class_names: frozenset[str]
    #: The methods that classes outside the `airflow` package define.
    custom_methods: Mapping[str, FunctionType]
    can_raise_skip: bool


@functools.lru_cache(maxsize=512)
def inspect_class(cls: type) -> OperatorClass:
    class_names = frozenset(base.__name__ for base in cls.__mro__)
    custom_methods = {
        name: inspect.unwrap(method)  # Airflow wraps every `execute`.
        for base in reversed(cls.__mro__)
        if not base.__module__.startswith("airflow.")
        for name, method in vars(base).items()
        if isinstance(method, FunctionType) and not name.startswith("__")
    }
    gate_kind = _get_gate_kind(cls, class_names) if "SkipMixin" in class_names else None
    return OperatorClass(gate_kind, class_names, custom_methods, any(map(can_raise_skip, custom_methods.values())))


def _get_gate_kind(cls: type, class_names: frozenset[str]) -> GateKind | None:
    if "ShortCircuitOperator" in class_names:
        return GateKind.ALL_DOWNSTREAM
    if "BranchMixIn" in class_names:
        return GateKind.BRANCH
    # A class can inherit SkipMixin without using it.
    names = {
        name
        for base in cls.__mro__
        if base.__name__ != "SkipMixin" and any(each.__name__ == "SkipMixin" for each in base.__mro__)
        for method in vars(base).values()
        if isinstance(method, FunctionType)
        for name in get_referenced_names(inspect.unwrap(method).__code__)
    }
    if "skip_all_except" in names:
        return GateKind.BRANCH
    if "skip" not in names:
        return None
    is_transitive = not names.isdisjoint({"get_flat_relatives", "get_flat_relative_ids"})
    return GateKind.ALL_DOWNSTREAM if is_transitive else GateKind.DIRECT_DOWNSTREAM
