"""Generate DAG files of any size, in the shapes that cost the policies most."""

_HEADER = """from tests.support.dag_imports import *  # An Airflow DAG file.
from airflow.sdk import chain
def work(): return True
def choose(params):
    return "left" if params["left"] else "right"
def add_task(index, **options): return PythonOperator(task_id=f"task_{index}", python_callable=work, **options)
def add_gate(index): return ShortCircuitOperator(task_id=f"gate_{index}", python_callable=work)
def add_branch(**join_options):
    paths = [PythonOperator(task_id=name, python_callable=work) for name in ("left", "right")]
    return BranchPythonOperator(task_id="pick", python_callable=choose) >> paths >> add_task("join", **join_options)
"""
_TASKS = "map(add_task, range(4, size))"

#: The code of each shape, and its DAG's `default_args`.
SHAPES = {
    "no gate": ("chain(*map(add_task, range(size)))", {}),
    "gate every 20, depends_on_past": (
        "chain(*(add_task(index) if index % 20 else add_gate(index) for index in range(size)))",
        {"depends_on_past": True},
    ),
    "branch and join": (f"chain(add_branch(trigger_rule='none_failed'), *{_TASKS})", {}),
    "one warning": (
        "chain(*map(add_task, range(1, size)), add_task('clean_up', trigger_rule='all_done'))",
        {},
    ),
}


def generate_dag_file(shape: str, task_count: int, dag_id: str = "bench") -> str:
    code, default_args = SHAPES[shape]
    dag = f"DAG({dag_id!r}, schedule='@hourly', start_date=START, default_args={default_args})"
    return f"{_HEADER}size = {task_count}\nwith {dag}:\n    {code}\n"


def generate_refused_file(dag_count: int) -> str:
    return _HEADER + "".join(f"with DAG('dag_{index}'):\n    add_branch()\n" for index in range(dag_count))
