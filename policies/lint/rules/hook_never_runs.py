"""Define the rule `hook-never-runs`."""

from collections.abc import Iterator

from policies.lint.rule import DagContext, Rule
from policies.model.findings import Counterexample, Problem, Scenario
from policies.model.formatting import format_ids
from policies.model.trigger_rules import SUCCESS
from policies.reader.callable_analysis import has_effect
from policies.reader.dag_features import DagFeatures
from policies.reader.dag_graph import (
    get_default_arg,
    get_options,
    inspect_operator,
    is_empty_operator,
    is_mapped,
)

#: Each hook option, and the attribute in which an unmapped operator keeps it.
_HOOK_ATTRIBUTES = {"pre_execute": "_pre_execute_hook", "post_execute": "_post_execute_hook"}
_METHODS = ("pre_execute", "execute", "post_execute")


class HookNeverRuns(Rule):
    """An EmptyOperator has a `pre_execute` or `post_execute` hook, or a subclass has code, that never runs.

    The scheduler marks an EmptyOperator successful without a worker. `dag.test()` does run the hook, so a test passes.
    """

    name = "hook-never-runs"

    def can_apply(self, features: DagFeatures) -> bool:
        return features.has_empty_operator

    def check_dag(self, context: DagContext) -> Iterator[Problem]:
        for operator in filter(is_empty_operator, context.dag.task_dict.values()):
            options, methods = get_options(operator), inspect_operator(operator).custom_methods
            names = [name for name in _METHODS if name in methods and has_effect(methods[name])]
            for name, attribute in _HOOK_ATTRIBUTES.items():
                hook = options.get(name if is_mapped(operator) else attribute)
                # A hook in `default_args` is meant for the tasks that do work.
                if hook and not get_default_arg(operator, name) and name not in names:
                    names.append(name)
            if names:
                task_id = operator.task_id
                yield Problem(
                    task_id,
                    f"The scheduler marks the EmptyOperator `{task_id}` successful without a worker, so it never "
                    f"calls its {format_ids(names)}.",
                    f"Make `{task_id}` a PythonOperator, or a subclass of BaseOperator. It then takes a worker slot, "
                    "and its code can skip or fail it and the tasks downstream.",
                    Counterexample(Scenario(), {task_id: SUCCESS}, (task_id,)),
                )
