"""Run the rules, and apply the overrides to their findings.

A rule that raises an exception yields one `rule-crash` finding, an error that no override hides.
"""

import logging
import traceback
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from policies.config.overrides import Scope
from policies.lint.registry import RULE_CRASH, RULE_EXCEPTIONS, get_rules, load_registry, select_rules
from policies.lint.rule import AnalysisLimitError, DagContext, Rule
from policies.model.findings import Finding, Level, Problem

if TYPE_CHECKING:
    from airflow.sdk import DAG

    from policies.config.overrides.entry import Entry
    from policies.sensors.dag_collection import DagCollection

log = logging.getLogger("airflow.skipguard")


def collect_findings(dag: DAG, scope: Scope) -> list[Finding]:
    """Return the findings of the single-DAG rules with the overrides applied, without line numbers."""
    findings = [*_report_load_errors(), *run_dag_rules(dag, scope)]
    # Without findings, only the overrides' rule names remain to be checked.
    return apply_overrides(findings, scope) if findings or scope.entries else findings


def run_dag_rules(dag: DAG, scope: Scope) -> list[Finding]:
    """Return the findings of each enabled rule's `check_dag`, at their default levels."""
    context = DagContext(dag, scope)
    findings: list[Finding] = []
    for rule in select_rules(context.features):
        if rule.level is Level.OFF and not scope.enables_rule(rule.name):
            continue
        try:
            for problem in rule.check_dag(context):
                findings.append(_build_finding(rule, problem, dag.dag_id, dag.fileloc))
        except AnalysisLimitError as limit:
            message = f"The rule stopped after {limit}, so the rest of the DAG is unchecked."
            fix = "Fix the rule's other findings, or split the DAG."
            findings.append(Finding(rule.name, Level.WARNING, dag.dag_id, None, dag.fileloc, None, message, fix))
        except RULE_EXCEPTIONS as error:
            findings.append(_report_crash(rule, error, dag.dag_id, dag.fileloc))
    return findings


def run_collection_rules(collection: DagCollection) -> list[Finding]:
    """Return the findings of each rule's `check_collection`, at their default levels and with an empty `file`.

    Pass each DAG's findings to `apply_overrides`. A `rule-crash` finding has no `dag_id`.
    """
    findings = _report_load_errors()
    for rule in get_rules().values():
        try:
            findings += [_build_finding(rule, problem, dag_id) for dag_id, problem in rule.check_collection(collection)]
        except RULE_EXCEPTIONS as error:
            findings.append(_report_crash(rule, error))
    return findings


def apply_overrides(findings: Iterable[Finding], scope: Scope, used_entries: set[Entry] | None = None) -> list[Finding]:
    """Set the levels of one DAG's findings, drop the ignored ones, and add the ignoring entries to `used_entries`."""
    scope = scope.with_rule_names(get_rules())
    kept = []
    for finding in findings:
        if finding.rule == RULE_CRASH:
            kept.append(finding)
        elif entries := scope.find_ignoring_entries(finding.rule, finding.task_id):
            if used_entries is not None:
                used_entries.update(entries)
        elif (level := scope.get_level(finding.rule, finding.level, finding.task_id)) is not Level.OFF:
            kept.append(finding if level is finding.level else replace(finding, level=level))
    return sorted(kept, key=Finding.get_sort_key)


def _build_finding(rule: Rule, problem: Problem, dag_id: str, file: str = "") -> Finding:
    if not isinstance(problem, Problem):
        raise TypeError(f"expected a `Problem`, not {problem!r}")
    task_id, message, fix, counterexample, level, related_dag_ids = problem
    level = level or rule.level
    if not (
        isinstance(task_id, str | None)
        and isinstance(message, str)
        and isinstance(fix, str)
        and isinstance(level, Level)
    ):
        raise TypeError(f"`task_id`, `message` and `fix` must be strings, and `level` a `Level`, in {problem!r}")
    return Finding(rule.name, level, dag_id, task_id, file, None, message, fix, counterexample, related_dag_ids)


def _report_load_errors() -> list[Finding]:
    fix = "Correct or uninstall the package that provides it."
    return [
        Finding(RULE_CRASH, Level.ERROR, None, None, "", None, f"Cannot load the rules of `{name}`: {error!r}", fix)
        for name, error in load_registry().load_errors.items()
    ]


def _report_crash(rule: Rule, error: BaseException, dag_id: str | None = None, file: str = "") -> Finding:
    log.error("skipguard: rule %s crashed on %s.", rule.name, dag_id or "the DAG collection", exc_info=error)
    message = f"The rule `{rule.name}` raised {type(error).__name__}: {error}"
    if (frame := traceback.extract_tb(error.__traceback__)[-1]).filename != __file__:
        message += f" (raised at {frame.filename}:{frame.lineno})"
    fix = f"Report the error to the maintainer of `{type(rule).__module__}`."
    return Finding(RULE_CRASH, Level.ERROR, dag_id, None, file, None, message, fix)
