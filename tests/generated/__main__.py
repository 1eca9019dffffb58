"""The long run: check the histories of a range of seeds, in parallel."""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import tests.conftest  # noqa: F401  It gives Airflow a temporary home.
from tests.generated.batches import check_batch

#: The seeds of one job. The line that is printed after each job says where to resume.
_BATCH_SIZE = 250


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.generated", description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count())
    options = parser.parse_args()
    if options.count < 1 or options.jobs < 1:
        parser.error("--count and --jobs must be at least 1")
    seeds = range(options.first_seed, options.first_seed + options.count)
    batches = [seeds[start : start + _BATCH_SIZE] for start in range(0, len(seeds), _BATCH_SIZE)]
    totals, failure_count = Counter(), 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for batch, (counts, reports) in zip(batches, pool.map(check_batch, batches), strict=True):
            totals += counts
            failure_count += len(reports)
            print(*reports, f"seeds {seeds[0]} to {batch[-1]}: {failure_count} failed", sep="\n", flush=True)
    print("\nSeeds that passed, by what occurred in them:")
    for feature, count in totals.most_common():
        print(f"{count:8} {feature}")
    return 0 if totals["history"] == options.count else 1


if __name__ == "__main__":
    sys.exit(main())
