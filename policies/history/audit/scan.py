"""Audit the history of some or all DAGs. It only reads."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from sqlalchemy import case, func, select

from policies.airflow_compat.metadata.orm import DagRun
from policies.history.audit.findings import Finding, NewWait
from policies.history.audit.gates import find_gate_violations
from policies.history.audit.new_waits import find_new_waits
from policies.history.audit.order import OrderAudit
from policies.history.audit.records import build_since_filter, stream_runs
from policies.history.results import HistoryError, NotFoundError
from policies.history.runs import Database
from policies.scheduler.activation import read_first_activation_time
from policies.scheduler.database import disable_savepoints

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

_MAX_ERRORS = 20


class Audit:
    """`check_runs` fills the totals, the new waits, the notes and the errors as it proceeds."""

    def __init__(self, session: Session, dag_ids: Collection[str], since: datetime | None) -> None:
        self._session, self._since = session, since
        for dag_id in dag_ids:
            Database(session).require_dag(dag_id)
        query = select(DagRun.dag_id, func.count(case((build_since_filter(since), 1)))).group_by(DagRun.dag_id)
        self._run_counts = dict(session.execute(query.where(DagRun.dag_id.in_(dag_ids)) if dag_ids else query).all())
        self._guarded_since = read_first_activation_time(session)
        self.run_count = sum(self._run_counts.values())
        self.totals: Counter[str] = Counter()
        self.new_waits: list[NewWait] = []
        self.notes: list[str] = []
        self.errors: list[str] = []

    def check_runs(self) -> Iterator[list[Finding]]:
        """Yield the findings of each run, so that memory does not grow with their number."""
        for dag_id, run_count in sorted(self._run_counts.items()):
            database = Database(self._session)
            try:
                if run_count:
                    self.totals["dags"] += 1
                    yield from self._check_dag(database, dag_id)
                with disable_savepoints(self._session):
                    self.new_waits += find_new_waits(database, dag_id)
            except NotFoundError:
                pass  # `_check_dag` has added a note.
            except HistoryError as error:
                self._add_error(error)

    def _check_dag(self, database: Database, dag_id: str) -> Iterator[list[Finding]]:
        order_audit = OrderAudit()
        has_stored_dag = True
        for run in stream_runs(database, dag_id, self._since):
            has_stored_dag &= run.dag is not None
            findings = order_audit.check_run(run)
            try:
                findings += find_gate_violations(run, self._guarded_since)
            except HistoryError as error:
                self.totals["unreadable"] += 1
                self._add_error(error)
            self.totals.update(runs=1, task_instances=sum(map(len, run.attempts.values())))
            self.totals.update(finding.kind for finding in findings)
            yield findings
        if not has_stored_dag:
            self.notes.append(
                f"The database has no stored version of DAG {dag_id!r}, so only its short-circuits were checked."
            )

    def _add_error(self, error: HistoryError) -> None:
        if len(self.errors) < _MAX_ERRORS:
            self.errors.append(str(error))
