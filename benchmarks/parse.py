"""The CPU time that both policies add to Airflow's own load of a DAG file. Times are medians.

Each load runs in a new fork, as in the DAG processor. "load" is a DagBag; "parse" also serializes the DAGs, which the
processor always does next.
"""

import argparse
import gc
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

import tests.conftest  # noqa: F401  (It gives Airflow a temporary home.)
from benchmarks.shapes import SHAPES, generate_dag_file, generate_refused_file

#: Each task count, and how many forks measure it.
FORK_COUNTS = {10: 11, 100: 5, 1_000: 3, 10_000: 1}
REFUSED_DAG_COUNTS = (100, 1_000)


def measure_cpu_time(function, *, has_policies):
    from tests.support.bags import cluster_policy, use_policies

    with use_policies(*([cluster_policy] if has_policies else [])):
        start = time.process_time()
        return function(), time.process_time() - start


def load_bag(path):
    from airflow.dag_processing.dagbag import DagBag

    return DagBag(str(path), safe_mode=False, bundle_path=path.parent)


def apply_policies(dags):
    """Call the policies as `DagBag.bag_dag` does."""
    from airflow import settings

    for dag in dags:
        settings.dag_policy(dag)
        for task in dag.tasks:
            settings.task_policy(task)


def measure_load(path):
    """Return the task count, and the seconds of a stock load, of the policies, and of serialization.

    Timing the policies separately keeps the variance of the load out of their figure.
    """
    from airflow.serialization.serialized_objects import DagSerialization

    bag, stock_seconds = measure_cpu_time(lambda: load_bag(path), has_policies=False)
    assert bag.dags and not bag.import_errors, bag.import_errors
    dags = list(bag.dags.values())
    _, empty_hook_seconds = measure_cpu_time(lambda: apply_policies(dags), has_policies=False)
    _, policy_seconds = measure_cpu_time(lambda: apply_policies(dags), has_policies=True)
    _, serialization_seconds = measure_cpu_time(lambda: list(map(DagSerialization.to_dict, dags)), has_policies=False)
    return (
        sum(len(dag.tasks) for dag in dags),
        stock_seconds,
        policy_seconds - empty_hook_seconds,
        serialization_seconds,
    )


def measure_whole_load(path, has_policies):
    bag, seconds = measure_cpu_time(lambda: load_bag(path), has_policies=has_policies)
    assert bool(bag.import_errors) is has_policies
    return seconds


def run_in_fork(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def build_row(name, path, fork_count):
    samples = [run_in_fork(measure_load, path) for _ in range(fork_count)]
    task_count, load_seconds, added_seconds, serialization_seconds = map(statistics.median, zip(*samples, strict=True))
    shares = [f"{added_seconds / seconds:+.1%}" for seconds in (load_seconds, load_seconds + serialization_seconds)]
    return [name, f"{task_count:,}", f"{load_seconds * 1000:,.1f}", f"{added_seconds * 1000:.2f}", *shares]


def prepare_process():
    """Import what the DAG processor has imported before it forks."""
    os.environ.update(AIRFLOW__LOGGING__LOGGING_LEVEL="CRITICAL", AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT="600")
    import airflow.cli.cli_parser
    import airflow.dag_processing.manager  # noqa: F401
    from airflow.sdk.observability import stats

    import tests.support.bags
    import tests.support.dag_imports  # noqa: F401  (The processor imports a file's Airflow modules too.)

    sys.argv.append("dag-processor")  # The policy preloads its rules only there.
    stats.incr("benchmark")  # The processor has created its metrics client.
    run_in_fork(int)  # The first fork makes the policy preload its modules.
    gc.freeze()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dags", type=Path, help="a directory of DAG files to measure too")
    arguments = parser.parse_args()
    prepare_process()
    rows = [build_row("--dags", arguments.dags.resolve(), 1)] if arguments.dags else []
    refused_rows = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "bench.py")
        for task_count, fork_count in FORK_COUNTS.items():
            # Airflow alone needs about 10 s for each file of the largest size.
            for shape in SHAPES if fork_count > 1 else list(SHAPES)[1:3]:
                path.write_text(generate_dag_file(shape, task_count))
                rows.append(build_row(shape, path, fork_count))
        for dag_count in REFUSED_DAG_COUNTS:
            path.write_text(generate_refused_file(dag_count))
            seconds = [run_in_fork(measure_whole_load, path, has_policies) for has_policies in (False, True)]
            refused_rows.append([f"{dag_count:,}", *(f"{each:.2f}" for each in seconds)])
    headers = ["shape", "tasks", "stock load ms", "added ms", "of load", "of parse"]
    print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n")
    print(
        tabulate(refused_rows, ["refused DAGs in one file", "stock s", "skipguard s"], "github", disable_numparse=True)
    )


if __name__ == "__main__":
    main()
