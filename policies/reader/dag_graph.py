"""Convert an Airflow DAG to a `Graph`. This can run on every parse."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeIs

from policies.model.graph import Choices, GateKind, Graph, Task, index_tasks
from policies.reader.callable_analysis import (
    EXIT_CODE_OPTIONS,
    SKIP_OPTIONS,
    ReturnedIds,
    can_raise_skip,
    get_referenced_names,
    iter_hook_functions,
    read_returned_ids,
)
from policies.reader.operator_classes import OperatorClass, inspect_class

if TYPE_CHECKING:
    from airflow.sdk import DAG, BaseOperator, TaskGroup
    from airflow.sdk.definitions.mappedoperator import MappedOperator
    from airflow.sdk.definitions.taskgroup import MappedTaskGroup

type Operator = BaseOperator | MappedOperator

_CALLABLE_OPTIONS = ("python_callable", "pre_execute", "_pre_execute_hook")
#: The attribute in which an operator keeps the options that its author passed.
_INIT_KWARGS = "_BaseOperator__init_kwargs"
#: The options in which a true/false branch keeps its two choices.
_FOLLOW_OPTIONS = ("follow_task_ids_if_true", "follow_task_ids_if_false")
_CHOICE_OPTIONS = frozenset({"python_callable", *_FOLLOW_OPTIONS})
_BRANCHING_METHODS = frozenset({"execute", "do_branch", "choose_branch", "execute_callable", "skip_all_except"})
_NO_CHOICES = Choices()


class _GroupProperties(NamedTuple):
    """The fields of `Task` that its enclosing task groups determine."""

    mapped_group_ids: tuple[str, ...] = ()
    expansion_source_ids: tuple[str, ...] = ()
    is_in_loop: bool = False


def read_graph(dag: DAG) -> Graph:
    tasks = index_tasks(map(_TaskReader(dag).read_task, dag.task_dict.values()))
    return Graph(dag.dag_id, tasks, dag.fileloc or "", bool(dag.catchup), dag.max_active_runs, bool(dag.fail_fast))


def is_mapped(operator: Operator) -> TypeIs[MappedOperator]:
    return hasattr(operator, "partial_kwargs")


def get_options(operator: Operator) -> Mapping[str, object]:
    """Return a task's options by name, as far as they are known before it is expanded."""
    if not is_mapped(operator):
        return vars(operator)
    options = dict(operator.partial_kwargs)
    if function := getattr(operator, "python_callable", None):
        options["python_callable"] = function
    # Airflow applies the `default_args` that BaseOperator does not define only when it unmaps the task.
    if "BaseSensorOperator" in inspect_operator(operator).class_names and get_default_arg(operator, "soft_fail"):
        options.setdefault("soft_fail", True)
    return options


def get_default_arg(operator: Operator, name: str) -> object:
    """Return the value of `name` in the `default_args` of the operator's task group or DAG, or None."""
    for container in (operator.task_group, operator.get_dag()):
        if container is not None and name in container.default_args:
            return container.default_args[name]
    return None


def is_empty_operator(operator: Operator) -> bool:
    """Return whether the scheduler marks a task successful without a worker, as in `is_task_schedulable`."""
    return operator.inherits_from_empty_operator and not (
        operator.on_execute_callback or operator.on_success_callback or operator.outlets or operator.inlets
    )


def inspect_operator(operator: Operator) -> OperatorClass:
    return inspect_class(operator.operator_class)


def get_trigger_rule_name(trigger_rule: object) -> str:
    """Return the name of a `TriggerRule`, or the text of a value that a mapped task has not yet validated."""
    return str(getattr(trigger_rule, "value", trigger_rule))


def list_enclosing_groups(group: TaskGroup | None) -> list[TaskGroup]:
    """List `group` and the groups around it, innermost first and without the DAG's root group."""
    groups = []
    while group is not None and group.group_id is not None:
        groups.append(group)
        group = group.parent_group
    return groups


class _TaskReader:
    """Read the tasks of one DAG, inspecting each task group and callable once."""

    def __init__(self, dag: DAG) -> None:
        self._dag = dag
        self._group_properties: dict[int, _GroupProperties] = {}
        self._can_raise_skip: dict[int, bool] = {}
        self._returned_ids: dict[int, ReturnedIds] = {}

    def read_task(self, operator: Operator) -> Task:
        upstream_ids, trigger_rule = operator.upstream_task_ids, operator.trigger_rule
        task_group, cls = operator.task_group, operator.operator_class
        operator_class = inspect_class(cls)
        group_ids, source_ids, is_in_loop = self._group_properties.get(id(task_group)) or self._read_group(task_group)
        if cls is not type(operator) and is_mapped(operator):
            options, has_expansion = get_options(operator), True
            source_ids = tuple(dict.fromkeys((*_list_expansion_sources(operator), *source_ids)))
        else:
            options, has_expansion = vars(operator), False
        gate_kind, choices = operator_class.gate_kind, _NO_CHOICES
        if gate_kind is not None:
            if gate_kind is GateKind.BRANCH:
                choices = self._resolve_ids(self._read_branch(operator, operator_class, options))
            elif not _skips_all_downstream(operator_class, options):
                gate_kind = GateKind.DIRECT_DOWNSTREAM
        is_default_rule = trigger_rule == "all_success"
        is_empty = is_empty_operator(operator)
        return Task._make(
            (
                operator.task_id,
                tuple(sorted(upstream_ids) if len(upstream_ids) > 1 else upstream_ids),
                "all_success" if is_default_rule else get_trigger_rule_name(trigger_rule),
                bool(operator.depends_on_past),
                bool(operator.wait_for_downstream),
                bool(operator.is_setup),
                bool(operator.is_teardown),
                bool(operator.is_teardown and operator.on_failure_fail_dagrun),
                None if is_empty else self._find_self_skip_cause(operator_class, options),
                gate_kind,
                is_empty,
                "BaseSensorOperator" in operator_class.class_names,
                choices,
                not is_default_rule and trigger_rule == get_default_arg(operator, "trigger_rule"),
                has_expansion,
                group_ids,
                source_ids,
                is_in_loop,
                is_in_loop and "LoopGateOperator" in operator_class.class_names,
            ),
        )

    def _read_group(self, group: TaskGroup | None) -> _GroupProperties:
        enclosing = list_enclosing_groups(group)
        mapped_groups = list(filter(_is_mapped_group, enclosing))
        properties = self._group_properties[id(group)] = _GroupProperties(
            tuple(str(each.group_id) for each in mapped_groups),
            tuple(source_id for each in mapped_groups for source_id in _list_expansion_sources(each)),
            any(type(each).__name__ == "LoopTaskGroup" for each in enclosing),
        )
        return properties

    def _find_self_skip_cause(self, operator_class: OperatorClass, options: Mapping[str, object]) -> str | None:
        for name in filter(options.get, SKIP_OPTIONS):
            passed = options.get(_INIT_KWARGS, options)
            if name not in EXIT_CODE_OPTIONS or (isinstance(passed, dict) and name in passed):
                return name
        for function in map(options.get, _CALLABLE_OPTIONS):
            if function is None:
                continue
            if (can_skip := self._can_raise_skip.get(id(function))) is None:
                can_skip = self._can_raise_skip[id(function)] = can_raise_skip(function)
            if can_skip:
                return "AirflowSkipException"
        return "AirflowSkipException" if operator_class.can_raise_skip else None

    def _read_branch(
        self, operator: Operator, operator_class: OperatorClass, options: Mapping[str, object]
    ) -> ReturnedIds:
        other_code = (*operator_class.custom_methods.values(), *iter_hook_functions(options))
        if any(get_referenced_names(each.__code__) & _CHOICE_OPTIONS for each in other_code):
            return ReturnedIds()  # That code can replace the option when the task runs.
        # The callable of another operator returns its input, such as a prompt or a query.
        function = options.get("python_callable") if "PythonOperator" in operator_class.class_names else None
        if overridden := _BRANCHING_METHODS.intersection(operator_class.custom_methods):
            function = operator_class.custom_methods["choose_branch"] if overridden == {"choose_branch"} else None
        elif "LatestOnlyOperator" in operator_class.class_names:
            return ReturnedIds((frozenset(), frozenset(operator.downstream_task_ids)), is_complete=True)
        elif len(follow_ids := [*_read_follow_options(options)]) == len(_FOLLOW_OPTIONS):
            return ReturnedIds(tuple(dict.fromkeys(follow_ids)), is_complete=True)
        if id(function) not in self._returned_ids:
            self._returned_ids[id(function)] = read_returned_ids(function)
        return self._returned_ids[id(function)]

    def _resolve_ids(self, returned: ReturnedIds) -> Choices:
        """Expand task group ids to their roots, and separate the ids that name nothing."""
        task_ids = self._dag.task_dict
        options, unknown_ids = [], set[str]()
        for ids in returned.options:
            other_ids = {each for each in ids if each not in task_ids}
            if missing_ids := {each for each in other_ids if each not in self._groups_by_id}:
                unknown_ids |= missing_ids
            else:
                root_ids = {root.task_id for each in other_ids for root in self._groups_by_id[each].roots}
                options.append(ids - other_ids | root_ids)
        return Choices(
            tuple(dict.fromkeys(options)), returned.is_complete and not unknown_ids, tuple(sorted(unknown_ids))
        )

    @cached_property
    def _groups_by_id(self) -> Mapping[str, TaskGroup]:
        return self._dag.task_group.get_task_group_dict()


def _read_follow_options(options: Mapping[str, object]) -> list[frozenset[str]]:
    values = [[value] if isinstance(value, str) else value for value in map(options.get, _FOLLOW_OPTIONS)]
    return [
        frozenset(value)
        for value in values
        if isinstance(value, list | tuple | set) and all(isinstance(each, str) for each in value)
    ]


def _skips_all_downstream(operator_class: OperatorClass, options: Mapping[str, object]) -> bool:
    # A mapped task lacks the options that its author left at their defaults.
    default = "ApprovalOperator" not in operator_class.class_names
    return options.get("ignore_downstream_trigger_rules", default) is True


def _is_mapped_group(group: TaskGroup) -> TypeIs[MappedTaskGroup]:
    return hasattr(group, "iter_mapped_dependencies")


def _list_expansion_sources(expanded: MappedOperator | MappedTaskGroup) -> list[str]:
    return sorted({source.task_id for source in expanded.iter_mapped_dependencies()})
