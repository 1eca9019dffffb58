"""`skipguard check` and the pytest plugin, beside Airflow's DAG processor, on the same DAG files."""

import argparse
import compileall
import resource
import shutil
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

from tests.support.dag_projects import ROOT, run_module, write_files

PLUGIN = ("-p", "policies.testing.plugin")
GENERATED_FILE_COUNTS = (5, 200)
DAG_SOURCE = """\
with DAG("dag_{index}", schedule="{minute} 3 * * *", start_date=datetime(2024, 1, 1)):
    previous = task.short_circuit(bool, task_id="gate")(1)
    if {index} % 10:
        previous >>= ExternalTaskSensor(task_id="wait", external_dag_id="dag_{upstream_index}")
    for number in range({task_count}):
        previous >>= BashOperator(task_id=f"step_{{number}}", bash_command="true")
"""


def generate_dag_files(directory, file_count):
    for index in range(file_count):
        fields = {"index": index, "upstream_index": index - 1, "minute": index // 10, "task_count": 5 + index * 7 % 45}
        write_files(directory, {f"dag_{index}.py": DAG_SOURCE.format(**fields)})


def measure_module(project, *arguments, expected_statuses=(0,), **variables):
    """Return the wall and CPU seconds of `python -m ARGUMENTS`, with its child processes."""

    def get_times():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    started = get_times()
    process = run_module(project, *arguments, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **variables)
    assert process.returncode in expected_statuses, process.stdout + process.stderr
    return [end - start for start, end in zip(started, get_times(), strict=True)]


def format_row(name, file_count, times, baseline_times):
    return [name, file_count, f"{times[0]:.2f}", f"{times[1]:.2f}", f"{baseline_times[0] / times[0]:.1f}x"]


def measure_project(project):
    file_count = sum(1 for _ in project.glob("dags/**/*.py"))
    stock = {"AIRFLOW_HOME": project, "PYTHONPATH": "", "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    measure_module(project, "airflow", "db", "migrate", **stock)
    baseline = measure_module(project, "airflow", "dag-processor", "-n", "1", **stock)
    yield format_row("`airflow dag-processor -n 1`", file_count, baseline, baseline)
    for name, arguments in {
        "`skipguard check`": ("policies", "check", "dags"),
        "`pytest --skipguard`": ("pytest", *PLUGIN, "--skipguard", "dags"),
    }.items():
        yield format_row(name, file_count, measure_module(project, *arguments, expected_statuses=(0, 1)), baseline)


def measure_unused_plugin(project):
    write_files(project, {"test_empty.py": "def test_empty(): pass"}, header="")
    baseline, unused = (min(measure_module(project, "pytest", *options) for _ in range(3)) for options in ((), PLUGIN))
    yield format_row("pytest without the plugin", 0, baseline, baseline)
    yield format_row("pytest with the plugin unused", 0, unused, baseline)


def measure_commands(directory, dags_directory):
    if dags_directory:
        shutil.copytree(dags_directory, directory / "given/dags")
        yield from measure_project(directory / "given")
    else:
        for file_count in GENERATED_FILE_COUNTS:
            generate_dag_files(directory / f"generated_{file_count}/dags", file_count)
            yield from measure_project(directory / f"generated_{file_count}")
    yield from measure_unused_plugin(directory / "unused")


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.commands", description=__doc__)
    parser.add_argument("dags", nargs="?", type=Path, help="a directory of DAG files (default: generated files)")
    arguments = parser.parse_args(argv)
    compileall.compile_dir(ROOT / "policies", quiet=1)  # As pip does.
    with tempfile.TemporaryDirectory() as directory:
        rows = list(measure_commands(Path(directory), arguments.dags))
    print(tabulate(rows, ["command", "DAG files", "wall s", "CPU s", "speed"], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
