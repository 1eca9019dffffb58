"""The results of `doctor`, as plain data."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


class Check(NamedTuple):
    name: str
    status: Status
    message: str
    fix: str | None = None


@dataclass
class Diagnosis:
    """The field names are JSON keys. None means that the value could not be determined."""

    #: Airflow's version.
    airflow: str | None = None
    #: Whether a DAG that is loaded here passes through our `task_policy`, on an Airflow that passes the self-check.
    active: bool = False
    #: The installation methods through which Airflow calls our policies.
    ways: list[str] = field(default_factory=list)
    settings: dict[str, object] | None = None
    schedulers: list[dict[str, object]] | None = None
    checks: list[Check] = field(default_factory=list)

    def count_problems(self, check_name: str | None = None) -> int:
        return sum(check.status is Status.PROBLEM and check_name in (None, check.name) for check in self.checks)


def format_exception(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
