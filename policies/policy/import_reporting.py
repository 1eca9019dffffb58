"""Report a DAG's findings at import: errors as an import error, warnings on the DAG itself."""

import logging
import sys
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, cast

from policies.airflow_compat.metrics import increment_counter
from policies.airflow_compat.operators import build_policy_violation
from policies.config.overrides import Scope
from policies.lint.engine import collect_findings
from policies.lint.formatters.at_import import MAX_SHOWN, append_warnings, format_errors
from policies.lint.registry import RULE_CRASH
from policies.model.findings import Finding, Level
from policies.model.stored_findings import FINDINGS_KEY, encode_findings
from policies.reader.source_locations import SourceIndex, read_source

if TYPE_CHECKING:
    from airflow.sdk import DAG

WARNING_TAG = "skipguard:warning"
_ERRORS_ATTRIBUTE = "_skipguard_errors"

log = logging.getLogger("airflow.skipguard")


def lint_dag(dag: DAG, scope: Scope) -> None:
    """Raise `AirflowClusterPolicyViolation` if `dag` has an error, and otherwise store its warnings in it.

    It raises nothing else: a fault in skipguard or in a custom rule is logged, and refuses no DAG.
    """
    try:
        violation = _report_findings(dag, collect_findings(dag, scope))
    except Exception:
        log.exception("skipguard cannot lint DAG %s.", dag.dag_id)
        return
    if violation:
        raise build_policy_violation(violation)


def _report_findings(dag: DAG, findings: list[Finding]) -> str | None:
    """Return the text of the import error, if there is an error."""
    if not findings:
        return None
    for finding in findings:
        increment_counter("findings", dag_id=dag.dag_id, rule=finding.rule, severity=finding.level.value)
    findings = [finding for finding in findings if finding.rule != RULE_CRASH]
    if errors := [finding for finding in findings if finding.level is Level.ERROR]:
        file_errors = _get_file_errors(dag.fileloc)
        file_errors.add_errors(dag.dag_id, errors)
        return format_errors(file_errors.shown, file_errors.total_count)
    if findings:
        dag.default_args = {**dag.default_args, FINDINGS_KEY: encode_findings(findings[:MAX_SHOWN])}
        dag.tags = {*dag.tags, WARNING_TAG}
        dag.doc_md = append_warnings(dag.doc_md, findings)
    return None


class _FileErrors:
    """The errors of one file. Airflow keeps only a file's last import error, so each one repeats the earlier ones."""

    def __init__(self, file: str) -> None:
        #: The first `MAX_SHOWN` errors by DAG id, because Airflow processes a file's DAGs in no fixed order.
        self.shown: list[Finding] = []
        self.total_count = 0
        self._counts: dict[str, int] = {}
        self._source_index = SourceIndex(read_source(file))

    def add_errors(self, dag_id: str, errors: list[Finding]) -> None:
        self.total_count += len(errors) - self._counts.get(dag_id, 0)
        self._counts[dag_id] = len(errors)
        merged = [*(error for error in self.shown if error.dag_id != dag_id), *errors]
        self.shown = [
            replace(error, line=self._source_index.find_line(dag_id, error.task_id))
            if error.dag_id == dag_id
            else error
            for error in sorted(merged, key=lambda error: error.dag_id or "")[:MAX_SHOWN]
        ]


def _get_file_errors(file: str) -> _FileErrors:
    for module in reversed(list(sys.modules.values())):
        # Airflow creates the file's module anew in each parse, so it holds nothing stale.
        if type(module) is ModuleType and vars(module).get("__file__") == file:
            if _ERRORS_ATTRIBUTE not in vars(module):
                vars(module)[_ERRORS_ATTRIBUTE] = _FileErrors(file)
            return cast("_FileErrors", vars(module)[_ERRORS_ATTRIBUTE])
    return _FileErrors(file)
