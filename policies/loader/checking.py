"""What `skipguard check` learns from each DAG in its file's process, and the report that it builds from all."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from policies.airflow_compat.dag_loading.masker import mask_secrets
from policies.config.overrides import Scope, get_scope, load_overrides
from policies.config.overrides.entry import Entry
from policies.config.settings import Settings
from policies.lint import engine
from policies.lint.formatters.paths import format_path
from policies.lint.formatters.report import Location, Report, ReportedFinding
from policies.lint.registry import DUPLICATE_DAG_ID, RULE_CRASH
from policies.lint.unused_overrides import find_unused_entries, find_unused_tags
from policies.loader.import_errors import report_import_errors
from policies.loader.loading import LoadedDag, LoadResult
from policies.loader.task_locations import get_locations
from policies.loader.yaml_locations import find_yaml_line
from policies.model.findings import Finding, Level
from policies.reader.dag_graph import read_graph
from policies.sensors import deadlocks  # noqa: F401  (A rule imports it on first use, in each file's process.)
from policies.sensors.dag_collection import DagCollection, DagSummary
from policies.sensors.dag_summary import summarize_dag
from policies.sensors.matching import find_unchecked_sensors

if TYPE_CHECKING:
    from airflow.sdk import DAG


class InspectedDag(NamedTuple):
    file: str
    relative_file: str
    tags: tuple[str, ...]
    task_ids: frozenset[str]
    #: By task id, and under None for the DAG itself.
    locations: dict[str | None, tuple[Location, ...]]
    #: At their default levels.
    findings: list[Finding]
    summary: DagSummary | None


def inspect_dag(dag: DAG) -> InspectedDag:
    scope = get_scope(dag)
    findings = engine.run_dag_rules(dag, scope)
    try:
        summary = summarize_dag(dag, read_graph(dag))
    except Exception as error:
        summary = None
        message = f"Reading the DAG for the cross-DAG rules raised {type(error).__name__}: {error}"
        fix = "Report the error to the maintainers of skipguard."
        findings.append(Finding(RULE_CRASH, Level.ERROR, dag.dag_id, None, dag.fileloc, None, message, fix))
    locations = {key: get_locations(instance, dag) for key, instance in ((None, dag), *dag.task_dict.items())}
    return InspectedDag(
        dag.fileloc, scope.file, tuple(scope.tags), frozenset(dag.task_dict), locations, findings, summary
    )


def build_report(loaded: LoadResult[InspectedDag], settings: Settings, *, complete: bool) -> Report:
    """Build the report. Its ids and messages are not yet masked, because a baseline needs the real ids."""
    # `[skipguard] lint` says what the cluster does with findings. `check` is how a site learns what they are.
    settings = replace(settings, lint="enforce")
    unchecked_files = dict.fromkeys(loaded.non_python_files, "another language's runtime parses it")
    unchecked_files |= {error.dag_file: "import error" for error in loaded.errors}
    # An unchecked file may define the DAG that a sensor or an overrides entry names.
    summaries = [dag.summary for dag in loaded.results.values() if dag.summary]
    collection = DagCollection(summaries, complete and not unchecked_files and len(summaries) == len(loaded.results))
    cross_dag_findings: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in engine.run_collection_rules(collection):
        cross_dag_findings[finding.dag_id].append(finding)

    findings = [*report_import_errors(loaded.errors), *_report_duplicates(loaded.dags)]
    scopes = []
    used_entries: set[Entry] = set()
    for dag in loaded.dags:
        inspected = dag.result
        scope = Scope(settings, dag.dag_id, inspected.relative_file, inspected.task_ids, inspected.tags)
        scopes.append(scope)
        candidates = inspected.findings + cross_dag_findings.pop(dag.dag_id, [])
        kept = (*engine.apply_overrides(candidates, scope, used_entries), *find_unused_tags(scope, inspected.file))
        findings += [_locate_finding(finding, dag) for finding in kept]
    # What is left belongs to no loaded DAG: a cross-DAG rule's crash, for one.
    findings += [_locate_finding(finding) for remaining in cross_dag_findings.values() for finding in remaining]
    if overrides := load_overrides(settings):
        whole = (complete or loaded.has_whole_bundles) and not unchecked_files
        unused = find_unused_entries(overrides, scopes, used_entries, whole=whole, complete=complete)
        findings += map(_locate_finding, unused)
    findings.sort(key=ReportedFinding.get_sort_key)
    unchecked_sensors = Counter(sensor.reason.value for sensor in find_unchecked_sensors(collection))
    return Report(findings, len(loaded.results), loaded.files, unchecked_files, unchecked_sensors)


def mask_report(report: Report) -> Report:
    findings = [
        replace(
            finding,
            dag_id=finding.dag_id and mask_secrets(finding.dag_id),
            task_id=finding.task_id and mask_secrets(finding.task_id),
            message=mask_secrets(finding.message),
            fix=mask_secrets(finding.fix),
        )
        for finding in report.findings
    ]
    return replace(report, findings=findings, mask_secrets=mask_secrets)


def _locate_finding(finding: Finding, dag: LoadedDag[InspectedDag] | None = None) -> ReportedFinding:
    if not dag:
        return ReportedFinding.from_finding(finding, Location(finding.file or ".", finding.line))
    file, recorded = dag.result.file, dag.result.locations
    locations = recorded.get(finding.task_id) or recorded[None]
    locations = locations or (Location(file, find_yaml_line(file, dag.dag_id, finding.task_id)),)
    return ReportedFinding.from_finding(finding, *locations, dag_files=(dag.dag_file,))


def _report_duplicates(dags: Sequence[LoadedDag[InspectedDag]]) -> Iterator[ReportedFinding]:
    first_dags: dict[str, LoadedDag[InspectedDag]] = {}
    for dag in dags:
        if (first := first_dags.setdefault(dag.dag_id, dag)) is not dag:
            message = (
                f"`{format_path(first.result.file)}` defines another DAG with this id. Airflow keeps the one that it "
                "parsed last, so the two keep replacing each other."
            )
            fix = "Give one of the two DAGs another id."
            yield _locate_finding(
                Finding(DUPLICATE_DAG_ID, Level.WARNING, dag.dag_id, None, "", None, message, fix), dag
            )
