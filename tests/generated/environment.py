"""Prepare this process to run cases quickly, with or without the package."""

import contextlib
import gc
import logging

import structlog

from tests.generated.case_runner import CaseRunner
from tests.generated.dags import build_dag
from tests.generated.database import open_database
from tests.generated.deployment import Deployment


class Environment:
    """Keeps the last DAG stored, because consecutive cases share one."""

    def __init__(self, connection, probe=None):
        self._connection, self._probe = connection, probe
        self._spec = self._deployment = None

    def create_runner(self, case):
        if case.dag != self._spec:
            dag = build_dag(case.dag)
            if self._probe:
                self._probe.apply_policies(dag, case.dag.runtime)
            self._spec = None
            self._deployment, self._spec = Deployment(dag, self._connection), case.dag
        return CaseRunner(case, self._deployment, self._probe)


@contextlib.contextmanager
def open_airflow():
    """Yield the connection to a new database, with logging off."""

    def drop_event(*_):
        raise structlog.DropEvent

    configuration = structlog.get_config()
    structlog.configure(processors=[drop_event])
    logging.disable()
    try:
        with open_database() as connection:
            gc.freeze()  # Each full collection would otherwise traverse all of Airflow.
            yield connection
    finally:
        gc.unfreeze()
        logging.disable(logging.NOTSET)
        structlog.configure(**configuration)
