"""One scheduler pass on PostgreSQL, in a process with stock Airflow and in one with skipguard.

The two alternate over the same database, and each pass is rolled back. Times are medians.
"""

import functools
import importlib
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from tabulate import tabulate

from tests.support.servers import run_postgresql

SCENARIOS = {
    "catchup": "16 waiting runs of 100 `depends_on_past` tasks",
    "catchup_small": "4 waiting runs of 7 `depends_on_past` tasks",
    "plain": "16 runs of 100 tasks, no gate and no `depends_on_past`",
    "gates": "16 runs of 100 tasks below 5 open gates",
    "gates_small": "16 runs of 5 tasks below 1 open gate",
    "large": "1 run of 5,000 tasks below 5 open gates",
    "skipped": "1 task whose last real instance is 100,000 skipped runs back",
}


def start_process(has_package):
    if has_package:
        importlib.import_module("policies.cluster_policy")
    else:  # The checkout's drop-in would install the policy.
        sys.modules["airflow_local_settings"] = None


def create_scenario(name):
    return importlib.import_module("benchmarks.scheduler_scenarios").create_scenario(name)


def time_pass(name):
    return importlib.import_module("benchmarks.scheduler_scenarios").time_pass(name)


def measure_scenario(name, processes, seconds=12):
    processes[0].submit(create_scenario, name).result()
    first_passes = [process.submit(time_pass, name).result() for process in processes]
    samples, deadline = ([], []), time.monotonic() + seconds
    while len(samples[0]) < 5 or time.monotonic() < deadline:
        for process, results in zip(processes, samples, strict=True):
            results.append(process.submit(time_pass, name).result())
    stock, ours = (statistics.median(duration for duration, _ in results) for results in samples)
    query_counts = [results[-1][1] for results in samples]
    times = [f"{duration * 1000:,.0f} ms" for duration in (stock, ours, first_passes[1][0])]
    return [SCENARIOS[name], *times, f"{ours / stock:.2f}", f"{stock / ours:.1f}x", *query_counts]


def main():
    with tempfile.TemporaryDirectory() as home, run_postgresql() as url:
        os.environ.update(
            AIRFLOW_HOME=home,
            AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=url,
            AIRFLOW__CORE__LOAD_EXAMPLES="False",
            AIRFLOW__LOGGING__LOGGING_LEVEL="ERROR",
        )
        subprocess.run([sys.executable, "-P", "-m", "airflow", "db", "migrate"], check=True, capture_output=True)
        create_pool = functools.partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"), start_process)
        with create_pool((False,)) as stock, create_pool((True,)) as ours:
            rows = [measure_scenario(name, (stock, ours)) for name in sys.argv[1:] or SCENARIOS]
    headers = ["Pass", "Stock", "skipguard", "First pass", "Ratio", "Speed", "Stock statements", "skipguard statements"]
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
