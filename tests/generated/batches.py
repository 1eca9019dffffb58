"""Check a batch of seeds in a worker process of the long run."""

import atexit
import contextlib
import functools
import traceback
from collections import Counter

from tests.generated.generator import generate_case
from tests.generated.shrinking import shrink_case


def check_batch(seeds):
    """Return the feature counts of the seeds that pass, and a report on each seed that fails."""
    harness, counts, reports = _get_harness(), Counter(), []
    for seed in seeds:
        try:
            counts.update(harness.check_seed(seed))
        except Exception as error:
            # The case passes if the fault is in the seed's lint error.
            minimal_error = _find_minimal_error(harness, generate_case(seed)) or error
            reports.append(f"seed {seed}: {''.join(traceback.format_exception(minimal_error, limit=-3, chain=False))}")
    return counts, reports


@functools.cache
def _get_harness():
    from tests.generated.harness import open_harness  # The parent process does not need Airflow.

    resources = contextlib.ExitStack()
    atexit.register(resources.close)
    return resources.enter_context(open_harness())


def _find_minimal_error(harness, case):
    def find_error(candidate):
        try:
            harness.check_case(candidate)
        except Exception as error:
            return error
        return None

    def get_kind(error):
        return getattr(error, "kind", type(error))

    if (error := find_error(case)) is None:
        return None
    return find_error(shrink_case(case, lambda candidate: get_kind(find_error(candidate)) == get_kind(error)))
