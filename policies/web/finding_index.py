"""Collect the lint findings of the stored DAGs: those stored at import, and those of the cross-DAG rules."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import batched

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from policies.airflow_compat.api_server.dependencies import DagModel, DagVersion, ParseImportError, SerializedDagModel
from policies.config.overrides import Scope
from policies.config.settings import load_settings
from policies.history.results import NotFoundError
from policies.lint.engine import apply_overrides, run_collection_rules
from policies.lint.formatters.at_import import MAX_SHOWN
from policies.model.findings import Finding
from policies.model.formatting import format_count
from policies.model.stored_findings import FINDINGS_KEY, decode_findings
from policies.sensors.dag_collection import DagCollection, DagSummary
from policies.sensors.matching import UncheckedSensor, find_unchecked_sensors
from policies.sensors.stored_summary import summarize_stored_dag

log = logging.getLogger("airflow.skipguard")

#: How long one request deserializes DAGs. It leaves the rest to the next request.
LOAD_SECONDS = 0.4
_BATCH_SIZE = 20


@dataclass(frozen=True, eq=False)
class _IndexedDag:
    dag_hash: str
    #: None if the DAG cannot be deserialized.
    summary: DagSummary | None = None
    file: str = ""
    tags: Collection[str] = ()
    findings: Sequence[Finding] = ()


@dataclass
class FindingReport:
    findings: list[Finding] = field(default_factory=list)
    #: The DAGs not loaded yet. The cross-DAG rules run once there are none.
    pending_dag_count: int = 0
    #: Failures that leave findings missing.
    errors: list[str] = field(default_factory=list)
    #: What the stored DAGs do not suffice to check or show.
    notes: list[str] = field(default_factory=list)


class FindingIndex:
    """Cache what the lint needs of each DAG's latest version, so that a request deserializes only changed DAGs."""

    def __init__(self) -> None:
        self._dags: dict[str, _IndexedDag] = {}
        self._lock = threading.Lock()

    def build_report(self, session: Session, readable_dag_ids: Collection[str], dag_id: str | None) -> FindingReport:
        """Report on `dag_id`, or on every readable DAG.

        The cross-DAG rules receive only the readable DAGs, so no message can describe another one.
        """
        hashes = _read_dag_hashes(session)
        if dag_id is not None and dag_id not in hashes:
            raise NotFoundError(f"DAG {dag_id!r} does not exist, or its file was removed or has an import error.")
        readable_ids = sorted(filter(readable_dag_ids.__contains__, hashes), key=lambda each: (each != dag_id, each))
        dags = self._load_dags(session, hashes, readable_ids)
        selected = {each: dag for each, dag in dags.items() if dag_id in (None, each)}
        report = FindingReport(pending_dag_count=len(readable_ids) - len(dags))
        for each, dag in selected.items():
            report.findings += dag.findings
            if dag.summary is None:
                report.errors.append(f"DAG `{each}` cannot be read. The API server's log has the exception.")
            if len(dag.findings) >= MAX_SHOWN:
                report.notes.append(f"DAG `{each}` stores its first {MAX_SHOWN} warnings. `skipguard check` lists all.")
        if report.pending_dag_count == 0:
            summaries = frozenset(dag.summary for dag in dags.values() if dag.summary)
            # A file with an import error may define the DAG that a sensor names.
            is_complete = len(summaries) == len(hashes) and session.scalar(select(ParseImportError.id).limit(1)) is None
            _add_collection_results(report, selected, *_check_collection(summaries, is_complete))
        return report

    def _load_dags(self, session: Session, hashes: Mapping[str, str], dag_ids: list[str]) -> dict[str, _IndexedDag]:
        """Return those of `dag_ids` that are cached, or that load within `LOAD_SECONDS`."""
        deadline = time.monotonic() + LOAD_SECONDS
        with self._lock:
            self._dags = {each: dag for each, dag in self._dags.items() if hashes.get(each) == dag.dag_hash}
            for batch in batched([each for each in dag_ids if each not in self._dags], _BATCH_SIZE, strict=False):
                for row in SerializedDagModel.get_latest_serialized_dags(dag_ids=list(batch), session=session):
                    self._dags[row.dag_id] = _index_dag(row)
                if time.monotonic() > deadline:
                    break
            return {each: self._dags[each] for each in dag_ids if each in self._dags}


def _read_dag_hashes(session: Session) -> dict[str, str]:
    """Return the hash of each active DAG's latest version. Airflow rewrites a version that has no run yet."""
    latest = (
        select(DagVersion.dag_id, func.max(DagVersion.version_number).label("number"))
        .group_by(DagVersion.dag_id)
        .subquery()
    )
    query = (
        select(DagVersion.dag_id, SerializedDagModel.dag_hash)
        .join(latest, (latest.c.dag_id == DagVersion.dag_id) & (latest.c.number == DagVersion.version_number))
        .join(SerializedDagModel, SerializedDagModel.dag_version_id == DagVersion.id)
        .join(DagModel, DagModel.dag_id == DagVersion.dag_id)
        .where(~DagModel.is_stale)
    )
    return {row.dag_id: row.dag_hash for row in session.execute(query)}


def _index_dag(row: SerializedDagModel) -> _IndexedDag:
    try:
        dag = row.dag
        file = dag.relative_fileloc or ""
        findings = decode_findings(dag.default_args.get(FINDINGS_KEY), dag.dag_id, file)
        return _IndexedDag(row.dag_hash, summarize_stored_dag(dag), file, dag.tags, findings)
    except Exception:  # One DAG, whose timetable plugin may be missing here, must not hide the others' findings.
        log.exception("skipguard cannot read the stored DAG %s.", row.dag_id)
        return _IndexedDag(row.dag_hash)


@lru_cache(maxsize=16)
def _check_collection(summaries: frozenset[DagSummary], complete: bool) -> tuple[list[Finding], list[UncheckedSensor]]:
    collection = DagCollection(summaries, complete)
    return run_collection_rules(collection), find_unchecked_sensors(collection)


def _add_collection_results(
    report: FindingReport,
    dags: Mapping[str, _IndexedDag],
    findings: Iterable[Finding],
    unchecked_sensors: Iterable[UncheckedSensor],
) -> None:
    settings = load_settings()
    for finding in findings:
        if finding.dag_id is None:
            report.errors.append(finding.message)
        elif (dag := dags.get(finding.dag_id)) and dag.summary:
            scope = Scope(settings, finding.dag_id, dag.file, dag.summary.task_ids, dag.tags)
            report.findings += apply_overrides([finding], scope)
    reasons = Counter(sensor.reason for sensor in unchecked_sensors if sensor.dag_id in dags)
    for reason, count in reasons.items():
        report.notes.append(f"The dates of {format_count(count, 'sensor')} are not checked here: {reason.value}.")
