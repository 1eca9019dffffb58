"""Run many scripted cases at once on one cluster, since a case spends most of its time waiting."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from tests.support.dag_driver import DagDriver

_CONCURRENT_CASES = 16
#: These cases start several interpreters in turn, so they go first and overlap with the others.
_SLOW_DAG_IDS = frozenset({"command_line", "external_python", "tasks_test_command"})


@dataclass(frozen=True)
class Case:
    dag_id: str
    #: Takes a `DagDriver`, and returns what the test asserts on.
    script: Callable


def parametrize_cases(script, *dag_ids):
    """Return a mark that runs a test for each DAG id, or for each item of a `{dag_id: script}` dictionary.

    The DAGs of `test_<name>.py` are in `dags/<name>.py`. Tests with the same DAG and script share one result.
    """
    scripts = dict.fromkeys(dag_ids, script) if dag_ids else script
    return pytest.mark.parametrize("case", [Case(*item) for item in scripts.items()], ids=list(scripts))


def run_cases(cluster, dag_files_by_case, *, has_triggerer=True):
    """Run each case's script, and return a finished future by case."""
    if has_triggerer:
        cluster.start_component("triggerer")
    cluster.call_api("POST", "pools", {"name": "no_slots", "slots": 0})
    with ThreadPoolExecutor(_CONCURRENT_CASES) as pool:
        deployments = {path: pool.submit(cluster.deploy_dag_file, path) for path in set(dag_files_by_case.values())}

        def run_case(case):
            deployments[dag_files_by_case[case]].result()  # An import error fails only the cases of its file.
            try:
                return case.script(DagDriver(cluster, case.dag_id))
            except BaseException:
                for path in cluster.home.glob(f"control/{case.dag_id}.*:*"):
                    path.unlink()  # Otherwise its blocked tasks keep their worker slots from the other cases.
                raise

        cases = sorted(dag_files_by_case, key=lambda case: case.dag_id not in _SLOW_DAG_IDS)
        futures = {case: pool.submit(run_case, case) for case in cases}
    for future in futures.values():
        if error := future.exception():
            error.add_note(cluster.describe_health())
    if has_triggerer:
        cluster.stop_component("triggerer")
    return futures
