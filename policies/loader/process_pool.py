"""Call a function on each item in a forked process of its own, with a timeout.

`concurrent.futures` cannot kill one job, and it and pebble both fork while their own threads run.
"""

import contextlib
import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from typing import NamedTuple

from policies.loader.isolation import TERMINATION_SIGNALS

#: The seconds past its timeout after which a process exits by itself, in case the parent got SIGKILL.
_ORPHAN_GRACE_PERIOD = 5


class JobFailure(NamedTuple):
    """The outcome of a job that returned no result."""

    #: The predicate of a sentence whose subject is the job.
    reason: str
    timed_out: bool = False


def run_jobs[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], process_count: int, timeout: float
) -> Generator[tuple[Item, Result | JobFailure]]:
    """Yield each item with its outcome, in order of completion. Closing the generator kills every process."""
    pending = deque(items)
    running: list[_Job[Item, Result]] = []
    # A process takes a while to release its memory, and the next job need not wait for that.
    exiting: list[BaseProcess] = []
    gc.freeze()  # A child's garbage collector would otherwise traverse, and so copy, all of Airflow.
    try:
        while pending or running:
            while pending and len(running) < process_count:
                running.append(_Job(function, pending.popleft(), timeout))
            # A process that a job has forked keeps the pipe open, so a crash shows only in the exit code.
            wait([job.reader for job in running], timeout=0.2)
            for job in [job for job in running if job.is_finished()]:
                outcome = job.get_outcome()
                exiting = [*(process for process in exiting if process.is_alive()), job.kill_processes()]
                running.remove(job)
                yield job.item, outcome
    finally:
        exiting += [job.kill_processes() for job in running]
        for process in exiting:
            process.join()


class _Job[Item, Result]:
    def __init__(self, function: Callable[[Item], Result], item: Item, timeout: float) -> None:
        self.item = item
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self.reader, writer = multiprocessing.Pipe(duplex=False)
        context = multiprocessing.get_context("fork")
        self._process = context.Process(target=self._run_child, args=(function, writer))
        with writer:
            self._process.start()

    def is_finished(self) -> bool:
        return self.reader.poll() or not self._process.is_alive() or time.monotonic() >= self._deadline

    def get_outcome(self) -> Result | JobFailure:
        if self.reader.poll():
            try:
                outcome: Result | JobFailure = self.reader.recv()
                return outcome
            except EOFError, OSError:
                self._process.join(max(self._deadline - time.monotonic(), 0))
            except Exception as error:
                return JobFailure(f"returned a result that cannot be unpickled: {error}")
        if (exit_code := self._process.exitcode) is None:
            return JobFailure(f"was killed after {self._timeout:g} s", timed_out=True)
        if exit_code < 0:
            return JobFailure(f"crashed with signal {-exit_code} ({signal.strsignal(-exit_code)})")
        return JobFailure(f"ended its process with status {exit_code}")

    def kill_processes(self) -> BaseProcess:
        """Kill the job's process and those that it has started. Return the former, for the caller to join."""
        self._process.kill()
        assert self._process.pid is not None
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self.reader.close()
        return self._process

    def _run_child(self, function: Callable[[Item], Result], writer: Connection) -> None:
        os.setpgid(0, 0)
        for number in TERMINATION_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(null, descriptor)
        sys.stdout = sys.stderr = os.fdopen(null, "w", errors="replace")
        faulthandler.dump_traceback_later(self._timeout + _ORPHAN_GRACE_PERIOD, exit=True)
        try:
            outcome = _ResultPickler.dumps(function(self.item))
        except BaseException as error:
            outcome = _ResultPickler.dumps(JobFailure(f"failed with {type(error).__name__}: {error}"))
        writer.send_bytes(outcome)
        os._exit(0)


class _ResultPickler(ForkingPickler):
    def reducer_override(self, value: object) -> tuple[type[str], tuple[str]]:
        # An id can be a member of the author's own enum, which the parent has not imported.
        if isinstance(value, str) and not type(value).__module__.startswith("policies."):
            return str, (str.__str__(value),)
        return NotImplemented  # type: ignore[no-any-return]
