"""Expose the lint findings and the graph of stored DAGs."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from policies.airflow_compat.api_server.dependencies import DagAccessEntity, DagBagDep, SessionDep
from policies.history.results import NotFoundError
from policies.model.findings import Finding, Level
from policies.web.access import PermissionsDep
from policies.web.finding_index import FindingIndex

router = APIRouter()


class FindingQuery(BaseModel):
    dag_id: str | None = None
    #: A case-insensitive substring of the DAG id.
    dag_id_pattern: str = ""
    rule: str | None = None
    level: Literal["error", "warning"] | None = None
    limit: Annotated[int, Field(ge=1)] = 100
    offset: Annotated[int, Field(ge=0)] = 0

    def matches_finding(self, finding: Finding) -> bool:
        return (
            self.dag_id_pattern.strip().lower() in (finding.dag_id or "").lower()
            and self.rule in (None, finding.rule)
            and self.level in (None, finding.level.value)
        )


class FindingResponse(BaseModel):
    rule: str
    level: Level
    dag_id: str | None
    task_id: str | None
    message: str
    fix: str
    #: The final states of the tasks involved, in one run that shows the problem. Empty if the rule gives none.
    counterexample: dict[str, str]


class FindingPage(BaseModel):
    #: Errors first, then by DAG.
    findings: list[FindingResponse]
    #: The number of matching findings before `limit` and `offset` apply.
    total_count: int
    #: The rules that have findings, whatever the filters.
    rules: list[str]
    #: The result is partial while this is above 0. Repeat the request to continue.
    pending_dag_count: int
    errors: list[str]
    notes: list[str]


class GraphTask(BaseModel):
    task_id: str
    upstream_task_ids: list[str]
    is_gate: bool
    trigger_rule: str
    depends_on_past: bool


@router.get("/findings")
def list_findings(
    query: Annotated[FindingQuery, Query()], permissions: PermissionsDep, session: SessionDep, request: Request
) -> FindingPage:
    permissions.require("GET", query.dag_id)
    index: FindingIndex = request.app.state.finding_index
    report = index.build_report(session, permissions.readable_dag_ids, query.dag_id)
    findings = sorted(
        filter(query.matches_finding, report.findings),
        key=lambda finding: (finding.level is not Level.ERROR, finding.dag_id, finding.get_sort_key()),
    )
    return FindingPage(
        findings=[_convert_finding(finding) for finding in findings[query.offset :][: query.limit]],
        total_count=len(findings),
        rules=sorted({finding.rule for finding in report.findings}),
        pending_dag_count=report.pending_dag_count,
        errors=report.errors,
        notes=report.notes,
    )


@router.get("/graph")
def get_graph(dag_id: str, permissions: PermissionsDep, session: SessionDep, dag_bag: DagBagDep) -> list[GraphTask]:
    permissions.require("GET", dag_id, DagAccessEntity.TASK)
    if (dag := dag_bag.get_latest_version_of_dag(dag_id, session=session)) is None:
        raise NotFoundError(f"DAG {dag_id!r} does not exist.")
    return [
        GraphTask(
            task_id=task.task_id,
            upstream_task_ids=sorted(task.upstream_task_ids),
            is_gate=task.inherits_from_skipmixin,
            trigger_rule=task.trigger_rule,
            depends_on_past=task.depends_on_past,
        )
        for task in dag.tasks
    ]


def _convert_finding(finding: Finding) -> FindingResponse:
    states = finding.counterexample.states if finding.counterexample else {}
    return FindingResponse.model_validate(vars(finding) | {"counterexample": states})
