"""What an audit reports. Imports no Airflow."""

from datetime import datetime
from typing import TYPE_CHECKING, Literal, NamedTuple

from pydantic import BaseModel

from policies.history.results import Instance

if TYPE_CHECKING:
    from policies.history.audit.records import Attempt, Position

type FindingKind = Literal["out-of-order", "ran-against-gate", "forced"]


class Finding(NamedTuple):
    """One attempt that started on a worker."""

    kind: FindingKind
    attempt: Attempt
    position: Position
    message: str
    #: What the kind adds: the gate, or the earlier run and its state.
    details: dict[str, str]


class NewWait(BaseModel):
    """A task that stock Airflow would start, and that the history check makes wait."""

    dag_id: str
    task_id: str
    #: The first run in which it waits. None stands for the next run.
    run_id: str | None
    blocker: Instance
    since: datetime
    age_seconds: int
