"""Run cases on an unpatched Airflow, in a child process that cannot import the package."""

import contextlib
import os
import pickle
import subprocess
import sys
import traceback
from pathlib import Path
from typing import NamedTuple


class FinalState(NamedTuple):
    run_states: dict
    task_states: dict
    execution_counts: dict
    serialized_json: str
    #: The kinds of the promises that were broken on the way.
    violation_kinds: frozenset


def get_final_state(runner):
    snapshot = runner.snapshot
    return FinalState(
        {f"run {hour}": run.state for hour, run in snapshot.runs.items()},
        {instance: attempt.state for instance, attempt in snapshot.attempts.items()},
        dict(runner.execution_counts),
        runner.deployment.serialized_json,
        frozenset(violation.kind for violation in runner.violations),
    )


@contextlib.contextmanager
def start_stock_process():
    """Yield a function that runs a case's steps on stock Airflow, and returns the `FinalState`."""
    command = [sys.executable, "-c", f"import {__name__} as module; module.serve_cases()"]
    checkout = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=checkout, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def run_on_stock(case):
            pickle.dump(case, process.stdin)
            process.stdin.flush()
            if isinstance(response := pickle.load(process.stdout), str):
                raise RuntimeError(f"Stock Airflow raised an error:\n{response}")
            return response

        yield run_on_stock


def serve_cases():
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.modules.update(policies=None, airflow_local_settings=None)
    from tests.generated.environment import Environment, open_airflow

    with open_airflow() as connection:
        environment = Environment(connection)
        while sys.stdin.buffer.peek(1):
            case = pickle.load(sys.stdin.buffer)
            try:
                runner = environment.create_runner(case)
                runner.run_steps()
                response = get_final_state(runner)
            except Exception:
                response = traceback.format_exc()
            pickle.dump(response, responses)
            responses.flush()
    os._exit(0)  # Finalizing Airflow's modules takes seconds.
