"""Assertions on one DAG object."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from policies.airflow_compat.dag_loading.masker import mask_secrets
from policies.config.overrides import get_scope, validate_configuration
from policies.config.settings import load_settings
from policies.lint.engine import collect_findings
from policies.lint.formatters.messages import format_findings
from policies.lint.formatters.report import Location, ReportedFinding
from policies.lint.registry import get_rules
from policies.model.findings import Level, Scenario
from policies.model.formatting import format_ids, format_suggestion
from policies.model.graph import GateKind
from policies.model.simulation import SimulatedRun, format_counterexample, simulate_run
from policies.model.trigger_rules import SUCCESS
from policies.reader.dag_graph import read_graph
from policies.reader.source_locations import find_line

if TYPE_CHECKING:
    from airflow.sdk import DAG


def assert_lint_passes(dag: DAG, *, strict: bool = False) -> None:
    """Assert that the single-DAG rules find no error in `dag`, and with `strict` no warning. Overrides apply."""
    __tracebackhide__ = True
    settings = load_settings()
    validate_configuration(settings, get_rules())
    failures = [
        ReportedFinding.from_finding(
            finding, Location(dag.fileloc, find_line(dag.fileloc, dag.dag_id, finding.task_id))
        )
        for finding in collect_findings(dag, get_scope(dag, replace(settings, lint="enforce")))
        if strict or finding.level is Level.ERROR
    ]
    if failures:
        raise AssertionError(mask_secrets(format_findings(failures)))


def assert_task_states(
    dag: DAG,
    expected: Mapping[str, str],
    *,
    choices: Mapping[str, str | Iterable[str] | None] | None = None,
    gates: Mapping[str, bool] | None = None,
    failures: Collection[str] = (),
    skips: Collection[str] = (),
) -> None:
    """Assert the final states of the tasks in `expected`, in a simulated run. No task is executed.

    Args:
        dag: The DAG to simulate. A mapped task counts as one instance.
        expected: By task id: "success", "failed", "skipped" or "upstream_failed".
        choices: What each branch returns: task or task group ids, or None. Required for each branch that runs.
        gates: The condition of each short-circuit. The default is True.
        failures: The tasks that fail if they run.
        skips: The tasks that skip themselves if they run.
    """
    __tracebackhide__ = True
    if not expected:
        raise ValueError("`expected` is empty.")
    graph = read_graph(dag)
    branch_ids = {gate.id for gate in graph.gates if gate.gate_kind is GateKind.BRANCH}
    choices, gates = choices or {}, gates or {}
    _validate_ids("expected", expected, graph.tasks, "task")
    _validate_ids("choices", choices, branch_ids, "branch")
    _validate_ids("gates", gates, {gate.id for gate in graph.gates} - branch_ids, "short-circuit")
    scenario = Scenario(
        false_gate_ids=frozenset(gate_id for gate_id, condition in gates.items() if not condition),
        choices={branch_id: _resolve_choice(dag, choice) for branch_id, choice in choices.items()},
        skipping_ids=_validate_ids("skips", skips, graph.tasks, "task"),
        failing_ids=_validate_ids("failures", failures, graph.tasks, "task"),
    )
    run = simulate_run(graph, scenario)
    if undecided_ids := [
        each for each in graph.sort_topologically(branch_ids - {*choices}) if run.states[each] == SUCCESS
    ]:
        raise ValueError(f"The branch {format_ids(undecided_ids[:1])} runs, so `choices` must say what it returns.")
    if mismatches := [_describe_mismatch(run, *item) for item in expected.items() if run.states[item[0]] != item[1]]:
        raise AssertionError("\n".join(mismatches))


def _validate_ids(parameter: str, ids: str | Iterable[str], valid_ids: Collection[str], kind: str) -> frozenset[str]:
    unique_ids = frozenset([ids] if isinstance(ids, str) else ids)
    if invalid_id := min(unique_ids.difference(valid_ids), default=None):
        suggestion = format_suggestion(invalid_id, valid_ids)
        raise ValueError(f"`{parameter}` names `{invalid_id}`, which is not a {kind} of the DAG.{suggestion}")
    return unique_ids


def _resolve_choice(dag: DAG, choice: str | Iterable[str] | None) -> frozenset[str]:
    """Return the chosen task ids. A task group stands for its roots, as in Airflow."""
    groups = {group_id: group for group_id, group in dag.task_group.get_task_group_dict().items() if group_id}
    ids = _validate_ids("choices", choice or (), {*dag.task_dict, *groups}, "task or task group")
    root_ids = {root.task_id for group_id in ids & groups.keys() for root in groups[group_id].roots}
    return ids.difference(groups) | root_ids


def _describe_mismatch(run: SimulatedRun, task_id: str, expected_state: str) -> str:
    cause = f" {format_counterexample(run.build_counterexample(task_id))}" if task_id in run.causes else ""
    return f"`{task_id}`: expected {expected_state}, but it is {run.states[task_id]}.{cause}"
