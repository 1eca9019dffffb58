"""Build an Airflow DAG from a `cases.Dag`, with Airflow's own operators."""

import itertools
import linecache
import zlib
from contextvars import ContextVar
from datetime import timedelta

from tests.support.dag_imports import (
    DAG,
    START,
    Asset,
    BranchPythonOperator,
    EmptyOperator,
    ExternalTaskSensor,
    PythonOperator,
    ShortCircuitOperator,
    task_group,
)

ITEMS = [0, 1]
LOOP_ITERATIONS = 2
RUN_TIMEOUT = timedelta(days=1)

#: The function that the running task's callable delegates to.
task_body = ContextVar("task_body")


class MappableEmptyOperator(EmptyOperator):
    def __init__(self, templates_dict=None, **options):
        super().__init__(**options)


_OPERATOR_CLASSES = {
    "short_circuit": ShortCircuitOperator,
    "direct_short_circuit": ShortCircuitOperator,
    "branch": BranchPythonOperator,
    "sensor": ExternalTaskSensor,
    "empty": MappableEmptyOperator,
}


def build_dag(spec):
    """Return the DAG as its author wrote it. Its id is the same in every process."""
    with DAG(
        f"generated_{zlib.crc32(repr(spec).encode())}",
        schedule="@hourly" if spec.schedule == "hourly" else [Asset("input")],
        start_date=START,
        catchup=spec.catchup,
        max_active_runs=spec.max_active_runs,
        dagrun_timeout=RUN_TIMEOUT,
    ) as dag:
        for in_group, tasks in itertools.groupby(spec.tasks, lambda task: task.in_group):
            (_add_group if in_group else _add_tasks)(dag, spec, list(tasks))
    dag.validate()
    return dag


def _add_group(dag, spec, tasks):
    @task_group(group_id="group", prefix_group_id=False)
    def add_members(item=None):
        _add_tasks(dag, spec, tasks)

    if spec.group == "loop":
        add_members.loop(max_iterations=LOOP_ITERATIONS)
    else:
        add_members.expand(item=_get_expand_input(dag, spec.group_expand))


def _get_expand_input(dag, source):
    return ITEMS if source == "literal" else dag.task_dict[source].output


def _add_tasks(dag, spec, tasks):
    for task in tasks:
        options = {
            "task_id": task.id,
            "trigger_rule": task.trigger_rule,
            "depends_on_past": bool(task.past),
            "wait_for_downstream": task.past == "wait_for_downstream",
            "retries": task.retries,
            "retry_delay": timedelta(0),
            "start_date": START + timedelta(hours=task.start_hour),
        }
        if task.kind == "sensor":
            options |= {"external_dag_id": dag.dag_id, "external_task_id": task.target_id}
        elif task.kind != "empty":
            options["python_callable"] = _build_exclusive_callable(spec, task) if task.is_exclusive else _call_body
        if task.kind == "direct_short_circuit":
            options["ignore_downstream_trigger_rules"] = False
        operator_class = _OPERATOR_CLASSES.get(task.kind, PythonOperator)
        if task.expand:
            operator = operator_class.partial(**options).expand(templates_dict=_get_expand_input(dag, task.expand))
        else:
            operator = operator_class(**options)
        if task.kind == "setup":
            operator.as_setup()
        elif task.kind == "teardown":
            operator.as_teardown()
        operator.set_upstream([dag.task_dict[task_id] for task_id in task.upstream.split()])


def _call_body():
    return task_body.get()()


def _build_exclusive_callable(spec, branch):
    """Return a function whose source shows that it returns exactly one of the branch's downstream tasks."""
    *other_ids, last_id = [task.id for task in spec.tasks if branch.id in task.upstream.split()] or [None]
    lines = ["def choose_task():\n", "    chosen_ids = call_body()\n"]
    for task_id in other_ids:
        lines += [f"    if chosen_ids == [{task_id!r}]:\n", f"        return {task_id!r}\n"]
    lines.append(f"    return {last_id!r}\n")
    source = "".join(lines)
    file_name = f"choose_{zlib.crc32(source.encode())}.py"
    linecache.cache[file_name] = (len(source), None, lines, file_name)
    namespace = {"call_body": _call_body}
    exec(compile(source, file_name, "exec"), namespace)
    return namespace["choose_task"]
