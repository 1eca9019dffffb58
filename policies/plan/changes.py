"""What the policy changes in a DAG, as the data that `--format json` prints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from policies.airflow_compat.run_order import is_partitioned
from policies.config.overrides import Scope, get_scope
from policies.guard.installation import find_guarded_task_ids
from policies.lint.engine import collect_findings
from policies.lint.registry import RULE_CRASH
from policies.model.findings import Level
from policies.model.graph import Graph
from policies.model.skip_propagation import SkipPropagation
from policies.reader.dag_graph import read_graph

if TYPE_CHECKING:
    from airflow.sdk import DAG


@dataclass(frozen=True)
class Changes:
    """The field names are the JSON keys. Task ids are in topological order."""

    dag_id: str
    file: str
    #: The number of tasks.
    tasks: int
    runtime: str
    #: The lint rules whose errors would refuse the DAG at import.
    refused_by: list[str]
    #: The kind of each gate.
    gates: dict[str, str]
    guarded: list[str]
    #: The tasks that the scheduler keeps in order, each with an upstream task that can skip it, if one is known.
    ordered: dict[str, str | None]

    @property
    def is_empty(self) -> bool:
        return not (self.refused_by or self.guarded or self.ordered)


class DagPlan(NamedTuple):
    changes: Changes
    graph: Graph
    root_ids_by_group: Mapping[str, list[str]]


def plan_dag(dag: DAG, detailed_dag_id: str | None = None) -> DagPlan:
    """Return what the policy changes in `dag`. Only the DAG `detailed_dag_id` gets its tasks and groups with it."""
    graph = read_graph(dag)
    changes = _find_changes(dag, graph, get_scope(dag))
    if dag.dag_id != detailed_dag_id:
        return DagPlan(changes, Graph(graph.id), {})
    groups = dag.task_group_dict.items()
    return DagPlan(changes, graph, {key: [task.task_id for task in group.roots] for key, group in groups})


def _find_changes(dag: DAG, graph: Graph, scope: Scope) -> Changes:
    errors = [finding for finding in collect_findings(dag, scope) if finding.level is Level.ERROR]
    past_ids = (
        [] if is_partitioned(dag.timetable) else [task.id for task in graph.tasks.values() if task.depends_on_past]
    )
    skip_sources = SkipPropagation(graph).source_by_task if past_ids else {}
    return Changes(
        dag_id=graph.id,
        file=graph.file,
        tasks=len(graph.tasks),
        runtime=scope.settings.runtime,
        refused_by=sorted({finding.rule for finding in errors} - {RULE_CRASH}),
        gates={task.id: task.gate_kind.value for task in graph.gates if task.gate_kind},
        guarded=graph.sort_topologically(
            task_id for task_id in find_guarded_task_ids(dag) if scope.get_runtime_mode(task_id) != "off"
        ),
        ordered={task_id: skip_sources.get(task_id) for task_id in past_ids if scope.get_runtime_mode(task_id) == "on"},
    )


def count_totals(dags: Sequence[Changes]) -> dict[str, int]:
    return {
        "dags": len(dags),
        "changed": sum(not dag.is_empty for dag in dags),
        "refused": sum(bool(dag.refused_by) for dag in dags),
        "tasks": sum(dag.tasks for dag in dags),
        "gates": sum(len(dag.gates) for dag in dags),
        "guarded": sum(len(dag.guarded) for dag in dags),
        "ordered": sum(len(dag.ordered) for dag in dags),
    }
