"""Install the package in this process, and observe it."""

import contextlib
import os
import time
from types import SimpleNamespace
from unittest import mock

from airflow import settings
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from sqlalchemy import event

from policies import cluster_policy
from policies.airflow_compat import fallback
from policies.scheduler import expiring_cache, history_check, requeue, skip_check
from tests.generated.case_runner import InvariantViolation
from tests.generated.checks import Violation
from tests.generated.deployment import open_session

_RUNTIME_VARIABLE = "AIRFLOW__SKIPGUARD__RUNTIME"


class Probe:
    def __init__(self):
        self._time = time.monotonic()
        self._vetoes = None
        self._before_statement = None
        self._savepoint_depth = 0
        self._fallback_steps = []

    @contextlib.contextmanager
    def install(self):
        get_statuses = vars(TaskInstance)["get_failed_dep_statuses"]

        def record_statuses(ti, *args, **kwargs):
            state, index = ti.state, ti.region_index
            statuses = list(get_statuses.__get__(ti, TaskInstance)(*args, **kwargs))
            if self._vetoes is not None:
                names = [status.dep_name for status in statuses if "skipguard" in status.dep_name]
                self._vetoes += [(ti.task_id, index, state, name) for name in names]
            return iter(statuses)

        event.listen(settings.engine, "before_cursor_execute", self._observe_statement)
        with (
            # Lint only warns, so that a DAG which it would refuse runs too.
            mock.patch.dict(os.environ, AIRFLOW__SKIPGUARD__LINT="warn"),
            mock.patch.object(TaskInstance, "get_failed_dep_statuses", record_statuses),
            mock.patch.object(fallback, "increment_counter", lambda _, step, **tags: self._fallback_steps.append(step)),
        ):
            yield self
        for cache in (history_check._search_cache, skip_check._named_ids_cache):
            cache.__init__()  # Its expiry time is ahead of the real clock.

    def apply_policies(self, dag, runtime):
        """Process `dag` as a DagBag does."""
        os.environ[_RUNTIME_VARIABLE] = "guard" if runtime == "worker" else runtime
        cluster_policy.dag_policy(dag)
        for task in dag.tasks:
            cluster_policy.task_policy(task)

    @contextlib.contextmanager
    def observe_history(self, runtime):
        """Control the clock of the package's caches, and fail if the package fell back to Airflow's answer."""
        os.environ[_RUNTIME_VARIABLE] = "off" if runtime == "worker" else runtime
        self._fallback_steps.clear()
        self.expire_caches()
        with mock.patch.object(expiring_cache, "time", SimpleNamespace(monotonic=lambda: self._time)):
            yield
        if self._fallback_steps:
            raise InvariantViolation(Violation("fallback", f"these steps raised an error: {self._fallback_steps}"))

    def expire_caches(self):
        self._time += expiring_cache.CACHE_SECONDS

    @contextlib.contextmanager
    def observe_pass(self, before_statement):
        """Yield a list of the package's failed dependencies. Call `before_statement` ahead of each of its queries."""
        self._vetoes, self._before_statement, self._savepoint_depth = [], before_statement, 0
        try:
            yield self._vetoes
        finally:
            self._vetoes = self._before_statement = None

    def requeue_run(self, run):
        with open_session() as session:
            requeue.requeue_run(session.get(DagRun, run.id), session, owner="operator")

    def _observe_statement(self, connection, cursor, statement, *_):
        # The package runs its statements in a SAVEPOINT, and Airflow's scheduling code does not.
        if statement.startswith("SAVEPOINT"):
            self._savepoint_depth += 1
        elif statement.startswith(("RELEASE", "ROLLBACK")):
            self._savepoint_depth -= 1
        elif self._savepoint_depth and statement.startswith("SELECT") and (callback := self._before_statement):
            self._before_statement = None
            callback()
            self._before_statement = callback
