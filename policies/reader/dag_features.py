"""Summarize what a DAG uses, so that only the rules which can apply run, and most DAGs need no graph."""

from collections.abc import Iterator
from itertools import product
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from policies.model.graph import GateKind
from policies.model.trigger_rules import TRIGGER_RULES
from policies.reader.dag_graph import get_trigger_rule_name
from policies.reader.operator_classes import inspect_class

if TYPE_CHECKING:
    from airflow.sdk import DAG

_get_configuration = attrgetter(
    "operator_class",
    "trigger_rule",
    "is_setup",
    "is_teardown",
    "depends_on_past",
    "wait_for_downstream",
    "wait_for_past_depends_before_skipping",
)


class DagFeatures(NamedTuple):
    #: Every trigger rule in the DAG other than `all_success`.
    trigger_rules: frozenset[str]
    has_branch: bool
    has_short_circuit: bool
    #: Whether a task sets `depends_on_past`, `wait_for_downstream` or `wait_for_past_depends_before_skipping`.
    has_past_option: bool
    has_wait_for_downstream: bool
    has_setup: bool
    has_teardown: bool
    has_empty_operator: bool
    has_external_sensor: bool


def iter_common_features() -> Iterator[DagFeatures]:
    """Yield every value that a DAG with at most one trigger rule other than `all_success` can have."""
    rule_sets = [frozenset({name}) - {"all_success"} for name in TRIGGER_RULES]
    return map(DagFeatures._make, product(rule_sets, *[(False, True)] * (len(DagFeatures._fields) - 1)))


def read_features(dag: DAG) -> DagFeatures:
    class_names: frozenset[str] = frozenset()
    trigger_rules = set()
    gate_kinds = set()
    has_past_option = has_wait_for_downstream = has_setup = has_teardown = False
    # Most tasks share their configuration, so this loop has few iterations.
    for cls, trigger_rule, is_setup, is_teardown, *past_options in set(map(_get_configuration, dag.task_dict.values())):
        operator_class = inspect_class(cls)
        class_names |= operator_class.class_names
        if operator_class.gate_kind:
            gate_kinds.add(operator_class.gate_kind)
        if trigger_rule != "all_success":
            trigger_rules.add(get_trigger_rule_name(trigger_rule))
        has_past_option |= any(past_options)
        has_wait_for_downstream |= bool(past_options[1])
        has_setup |= bool(is_setup)
        has_teardown |= bool(is_teardown)
    has_branch = GateKind.BRANCH in gate_kinds
    has_short_circuit = len(gate_kinds) > has_branch
    return DagFeatures(
        frozenset(trigger_rules),
        has_branch,
        has_short_circuit,
        has_past_option,
        has_wait_for_downstream,
        has_setup,
        has_teardown,
        "EmptyOperator" in class_names,
        "ExternalTaskSensor" in class_names,
    )
