"""What `skipguard check` reports, as the data that every format renders."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from policies.lint.formatters.paths import format_path
from policies.model.findings import Finding, Level


class Location(NamedTuple):
    file: str
    line: int | None = None

    def format(self) -> str:
        return format_path(self.file) + (f":{self.line}" if self.line else "")


@dataclass(frozen=True)
class ReportedFinding:
    """A finding with its source locations."""

    rule: str
    level: Level
    dag_id: str | None
    task_id: str | None
    location: Location
    message: str
    fix: str
    #: The DAG files that have the finding. `location` can be in a helper module or in the overrides file.
    dag_files: tuple[str, ...] = ()
    #: The lines of other files that construct the same task, or that have the same import error.
    related_locations: tuple[Location, ...] = ()

    @classmethod
    def from_finding(cls, finding: Finding, *locations: Location, dag_files: tuple[str, ...] = ()) -> Self:
        """Place `finding` at the first of `locations`. The others become its related locations."""
        identity = (finding.rule, finding.level, finding.dag_id, finding.task_id)
        return cls(*identity, locations[0], finding.message, finding.fix, dag_files, locations[1:])

    def get_sort_key(self) -> tuple[str, int, str, str, str, str]:
        file, line = self.location
        return file, line or 0, self.dag_id or "", self.rule, self.task_id or "", self.message


@dataclass(frozen=True)
class Report:
    findings: Sequence[ReportedFinding]
    dag_count: int
    dag_files: Sequence[str]
    #: The reason, by DAG file.
    unchecked_files: Mapping[str, str] = field(default_factory=dict)
    #: The number of sensors, by reason.
    unchecked_sensors: Mapping[str, int] = field(default_factory=dict)
    #: For the source lines that a format quotes. The findings are masked already.
    mask_secrets: Callable[[str], str] = str
