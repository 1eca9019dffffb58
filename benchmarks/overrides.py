"""CPU time that the overrides file adds to one DAG file's process, beside `yaml.load` of the whole file with libyaml.

"Forked" is the DAG processor, whose parent process keeps the parsed file. "Unparsed" is a process that has to read
the file itself, such as a KubernetesExecutor worker, which never needs the baseline.
"""

import os
import statistics
import struct
import tempfile
import time
from pathlib import Path

import yaml
from tabulate import tabulate

from policies.config.overrides import Scope, load_overrides
from policies.config.overrides.baseline import write_baseline
from policies.config.settings import Settings
from policies.model.findings import Finding, Level

BASELINE_SIZES = (10, 1_000, 40_000)
OVERRIDES = "version: 1\noverrides:\n" + "".join(f"  - {{dag: team_{index}_*, lint: warn}}\n" for index in range(20))


def measure_in_fork(function, repetition_count=3):
    """Return the median CPU time of `function` in a new fork, as text."""
    samples = []
    for _ in range(repetition_count):
        read_end, write_end = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                start = time.process_time()
                function()
                os.write(write_end, struct.pack("d", time.process_time() - start))
            finally:
                os._exit(0)
        os.close(write_end)
        with open(read_end, "rb") as pipe:
            samples += struct.unpack("d", pipe.read())
        os.waitpid(pid, 0)
    return f"{statistics.median(samples) * 1000:,.1f} ms"


def measure_file(path, entry_count):
    path.write_text(OVERRIDES)
    ids = ((f"dag_{index // 5}", f"task_{index % 5}") for index in range(entry_count))
    write_baseline(str(path), (Finding("never-runs", Level.ERROR, *pair, "", None, "", "") for pair in ids))
    settings = Settings(overrides_file=str(path))

    def build_scope():
        return Scope(settings, "dag_1", "dag.py", ["task_0"])

    def ignore_finding():
        assert build_scope().find_ignoring_entries("never-runs", "task_0")

    row = [f"{entry_count:,}", measure_in_fork(lambda: yaml.load(path.read_text(), yaml.CSafeLoader))]
    row += map(measure_in_fork, (build_scope, ignore_finding))
    load_overrides(settings).list_entries()
    return [*row, measure_in_fork(ignore_finding)]


def main():
    headers = ["Baseline entries", "yaml.load", "Unparsed, no finding", "Unparsed, a finding", "Forked, a finding"]
    with tempfile.TemporaryDirectory() as directory:
        rows = [measure_file(Path(directory, f"{size}.yaml"), size) for size in BASELINE_SIZES]
    print(__doc__, tabulate(rows, headers, "github", disable_numparse=True), sep="\n")


if __name__ == "__main__":
    main()
