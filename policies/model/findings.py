"""Represent the results of the lint as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple


class Level(Enum):
    ERROR = "error"
    WARNING = "warning"
    OFF = "off"


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """What tasks do if they run. Every other task succeeds, and every other gate skips nothing."""

    #: The short-circuits whose condition is false.
    false_gate_ids: frozenset[str] = frozenset()
    #: The task ids that each branch returns.
    choices: Mapping[str, frozenset[str]] = field(default_factory=dict)
    #: The tasks that skip themselves.
    skipping_ids: frozenset[str] = frozenset()
    failing_ids: frozenset[str] = frozenset()


class Counterexample(NamedTuple):
    """One DAG run in which a problem occurs."""

    scenario: Scenario
    #: The final states of the tasks involved: those of `scenario` and `path`, and those directly upstream of its end.
    states: Mapping[str, str]
    #: Task ids from the cause to the affected task. The state of each one follows from its predecessor.
    path: tuple[str, ...]


class Problem(NamedTuple):
    """What a rule reports. Ids and code in `message` and `fix` are enclosed in backticks."""

    #: None for a problem of the whole DAG.
    task_id: str | None
    message: str
    #: The change that removes the problem, and its side effects.
    fix: str
    counterexample: Counterexample | None = None
    #: Replaces the rule's default level for this problem. The overrides file takes precedence.
    level: Level | None = None
    #: The other DAGs that `message` or `fix` describes. The UI hides the finding from a user who may not read them.
    related_dag_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    """A problem with its rule, level and source location."""

    rule: str
    level: Level
    dag_id: str | None
    task_id: str | None
    file: str
    line: int | None
    message: str
    fix: str
    counterexample: Counterexample | None = field(default=None, compare=False)
    related_dag_ids: tuple[str, ...] = ()

    def get_sort_key(self) -> tuple[str, int, str, str, str, str]:
        """Return a key that gives the same order in every process."""
        return self.file, self.line or 0, self.dag_id or "", self.rule, self.task_id or "", self.message
