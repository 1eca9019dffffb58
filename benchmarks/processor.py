"""The CPU time that a file takes in a real DAG processor, with and without skipguard. Times are medians.

"load" is the DagBag, which includes the policies. "parse" is the file's whole process, which also serializes the DAGs.
The two processors run at the same time, so that both see the same load on the machine.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tabulate import tabulate

from benchmarks.shapes import SHAPES, generate_dag_file
from tests.support.installation import copy_test_support, get_base_environment, install_package

#: Each task count, and how many parses measure it.
PARSE_COUNTS = {10: 61, 100: 41, 1_000: 11}
DIRECTORY_PARSE_COUNT = 2
MEASURES = ("load", "parse")


def time_parses(dags_directory, parse_count, package_paths):
    """Run a DAG processor, and return the median seconds by file name and measure."""
    with tempfile.TemporaryDirectory() as home:
        copy_test_support(Path(home, "lib"))
        Path(home, "plugins").mkdir()
        shutil.copy(Path(__file__).with_name("processor_plugin.py"), Path(home, "plugins"))
        environment = get_base_environment() | {
            "AIRFLOW_HOME": home,
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags_directory),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "0",
            "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
            "PYTHONPATH": os.pathsep.join(map(str, [Path(home, "lib"), *package_paths])),
        }
        for arguments in (["db", "migrate"], ["dag-processor", "--num-runs", str(parse_count)]):
            command = [sys.executable, "-m", "airflow", *arguments]
            subprocess.run(command, env=environment, cwd=home, check=True, capture_output=True)
        samples = defaultdict(list)
        for row in map(json.loads, Path(home, "parses.jsonl").read_text().splitlines()):
            assert not row["errors"], row["errors"]
            samples[os.path.relpath(row["file"], dags_directory)].append(row)
    return {
        name: {measure: statistics.median(row[measure] for row in rows) for measure in MEASURES}
        for name, rows in samples.items()
    }


def compare_processors(dags_directory, parse_count):
    """Return the result of `time_parses` on stock Airflow, and that with skipguard."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda paths: time_parses(dags_directory, parse_count, paths), ([], [install_package()])))


def print_table(title, file_names_by_label, results):
    """Print a row for each label, with the mean over its files."""
    rows = []
    for label, file_names in file_names_by_label.items():
        rows.append([label])
        for measure in MEASURES:
            stock, ours = (statistics.mean(each[name][measure] for name in file_names) for each in results)
            rows[-1] += [f"{stock * 1000:,.1f}", f"{ours / stock - 1:+.1%}"]
    headers = [title, *(header for measure in MEASURES for header in (f"stock {measure} ms", "added"))]
    print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dags", type=Path, help="a directory of DAG files to measure too")
    arguments = parser.parse_args()
    dag_ids = {shape: f"bench_{index}" for index, shape in enumerate(SHAPES)}
    for task_count, parse_count in PARSE_COUNTS.items():
        with tempfile.TemporaryDirectory() as directory:
            for shape, dag_id in dag_ids.items():
                Path(directory, f"{dag_id}.py").write_text(generate_dag_file(shape, task_count, dag_id))
            results = compare_processors(directory, parse_count)
        print_table(f"{task_count:,} tasks", {shape: [f"{dag_id}.py"] for shape, dag_id in dag_ids.items()}, results)
    if arguments.dags:
        results = compare_processors(arguments.dags.resolve(), DIRECTORY_PARSE_COUNT)
        print_table("--dags", {f"mean of {len(results[0]):,} files": list(results[0])}, results)


if __name__ == "__main__":
    main()
