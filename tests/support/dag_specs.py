"""Describe a small DAG as data, and build it from real operators."""

import itertools
import linecache
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

from policies.reader.dag_graph import read_graph
from tests.support.dag_imports import (
    DAG,
    START,
    AirflowSkipException,
    BranchPythonOperator,
    EmptyOperator,
    PythonOperator,
    PythonSensor,
    ShortCircuitOperator,
    task_group,
)


def raise_skip():
    raise AirflowSkipException


# A task is described by its operator's arguments, and by the keys that `_build_task` removes.
EMPTY = {"operator": EmptyOperator}
SENSOR = {"operator": PythonSensor}
SHORT_CIRCUIT = {"operator": ShortCircuitOperator}
DIRECT_SHORT_CIRCUIT = SHORT_CIRCUIT | {"ignore_downstream_trigger_rules": False}
UNREADABLE_BRANCH = {"operator": BranchPythonOperator}
SKIPPING = {"python_callable": raise_skip}
PAST = {"depends_on_past": True}
SETUP = {"is_setup": True}
TEARDOWN = {"is_teardown": True}
MAPPED = {"expand": [[1], [2]]}
IN_MAPPED_GROUP = {"is_in_group": True}

_file_numbers = itertools.count()


def define_branch(*options, is_complete=True):
    """Describe a branch. `define_branch("a", "b c")` returns either ["a"] or ["b", "c"]."""
    return UNREADABLE_BRANCH | {"returns": [ids.split() for ids in options], "is_complete": is_complete}


def use_rule(trigger_rule):
    return {"trigger_rule": trigger_rule}


def compile_function(source, **global_values):
    """Return the function `choose` that `source` defines, with its source available as if it were in a file."""
    file = f"<test function {next(_file_numbers)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), global_values)
    return global_values["choose"]


@dataclass(frozen=True)
class DagSpec:
    upstream_ids: dict
    task_options: dict
    dag_options: dict

    def update_task(self, task_id, upstream_ids=None, **options):
        """Return a copy in which the task, which may be new, has `options` and `upstream_ids`."""
        edges = self.upstream_ids if upstream_ids is None else self.upstream_ids | {task_id: set(upstream_ids)}
        task_options = self.task_options | {task_id: self.task_options.get(task_id, {}) | options}
        return replace(self, upstream_ids=edges, task_options=task_options)

    def build_dag(self):
        tasks = {}

        def build_tasks(task_ids):
            for task_id in task_ids:
                tasks[task_id] = _build_task(task_id, dict(self.task_options.get(task_id, {})), tasks)

        task_ids = list(
            TopologicalSorter({each: sorted(ids) for each, ids in self.upstream_ids.items()}).static_order()
        )
        member_ids = [each for each in task_ids if self.task_options.get(each, {}).get("is_in_group")]
        with DAG("dag", **{"schedule": "@daily", "start_date": START} | self.dag_options) as dag:
            if member_ids:
                task_group(group_id="group", prefix_group_id=False)(lambda item: build_tasks(member_ids)).expand(
                    item=[1, 2]
                )
            build_tasks([each for each in task_ids if each not in member_ids])
            for task_id, upstream_ids in self.upstream_ids.items():
                tasks[task_id].set_upstream([tasks[each] for each in upstream_ids])
        dag.validate()
        return dag

    def build_graph(self):
        return read_graph(self.build_dag())


def define_dag(edges, dag=None, **task_options):
    """Describe a DAG: `define_dag("gate >> a b >> c; x >> c", gate=SHORT_CIRCUIT)`. `dag` has the DAG's arguments."""
    upstream_ids = {}
    for path in edges.split(";"):
        previous_layer = []
        for layer in map(str.split, path.split(">>")):
            for task_id in layer:
                upstream_ids.setdefault(task_id, set()).update(previous_layer)
            previous_layer = layer
    assert task_options.keys() <= upstream_ids.keys()
    return DagSpec(upstream_ids, task_options, dag or {})


def _build_task(task_id, options, tasks):
    operator_class, values = options.pop("operator", PythonOperator), options.pop("expand", None)
    is_setup, is_teardown, _ = (options.pop(name, False) for name in ("is_setup", "is_teardown", "is_in_group"))
    fails_run = options.pop("on_failure_fail_dagrun", False)
    if "returns" in options:
        lines = [f"    if index == {index}: return {ids!r}\n" for index, ids in enumerate(options.pop("returns"))]
        last_line = "" if options.pop("is_complete") else "    return index\n"
        options["python_callable"] = compile_function(f"def choose(index):\n{''.join(lines)}{last_line}")
    if operator_class is not EmptyOperator:
        options.setdefault("python_callable", bool)
    if values is None:
        task = operator_class(task_id=task_id, **options)
    else:
        partial = operator_class.partial(task_id=task_id, **options)
        task = partial.expand(op_args=tasks[values].output if isinstance(values, str) else values)
    if is_teardown:
        task.as_teardown(on_failure_fail_dagrun=fails_run)
    return task.as_setup() if is_setup else task
