import multiprocessing
import os
import time

from policies.loader.process_pool import JobFailure, run_jobs


def test_each_item_has_its_own_process_and_none_remains():
    outcomes = dict(run_jobs(lambda item: (os.getpid(), "x" * 200_000), range(6), process_count=2, timeout=60))
    pids = {pid for pid, _ in outcomes.values()}
    assert len(pids) == 6 and not pids & {process.pid for process in multiprocessing.active_children()}


def test_a_crash_is_reported_although_a_descendant_holds_the_pipe():
    def fork_and_exit(item):
        if os.fork() == 0:
            time.sleep(600)
        os._exit(3)

    assert dict(run_jobs(fork_and_exit, [0], 1, 60)) == {0: JobFailure("ended its process with status 3")}


def test_an_unpicklable_result_fails_only_its_job():
    outcomes = dict(run_jobs(lambda item: item or (lambda: None), [0, 1], 1, 60))
    assert isinstance(outcomes[0], JobFailure) and outcomes[1] == 1
