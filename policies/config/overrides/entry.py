"""One entry of the overrides file, and what its globs match."""

import functools
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from policies.config.problems import ConfigurationProblem
from policies.config.settings import LintMode
from policies.model.findings import Level
from policies.model.runtime_modes import RuntimeMode


class Entry(NamedTuple):
    line: int
    #: Globs, of which one must match. An empty tuple matches everything.
    dag: tuple[str, ...] = ()
    task: tuple[str, ...] = ()
    file: tuple[str, ...] = ()
    lint: LintMode | None = None
    runtime: RuntimeMode | None = None
    levels: tuple[tuple[str, Level], ...] = ()
    ignore: tuple[str, ...] = ()
    #: The options and rules of earlier releases that the entry names. They have no effect.
    removed_names: tuple[str, ...] = ()
    #: Why the entry is invalid. An invalid entry has only its globs, and only those that are valid.
    problems: tuple[ConfigurationProblem, ...] = ()

    @property
    def rule_names(self) -> tuple[str, ...]:
        return *self.ignore, *dict(self.levels)

    @property
    def literal_task_ids(self) -> tuple[str, ...]:
        """Return `task`, or nothing if one of its globs has a wildcard."""
        return self.task if are_literal(self.task) else ()

    def matches_dag(self, dag_id: str) -> bool:
        return _matches_id(dag_id, self.dag)

    def matches_file(self, file: str) -> bool:
        return not self.file or any(compile_file_glob(glob).search(file) for glob in self.file)

    def matches_task(self, task_id: str | None) -> bool:
        """Return whether the entry applies to `task_id` or, for None, to the DAG as a whole."""
        return not self.task if task_id is None else _matches_id(task_id, self.task)

    def select_tasks(self, task_ids: Collection[str]) -> list[str]:
        if self.literal_task_ids:
            return [task_id for task_id in self.task if task_id in task_ids]
        return list(filter(self.matches_task, task_ids))


class EntryIndex:
    """Entries in file order, indexed by DAG id so that a lookup skips the entries of other DAGs."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = list(entries)
        self._indexes_by_dag_id: dict[str | None, list[int]] = {None: []}
        for index, entry in enumerate(self.entries):
            for dag_id in set(entry.dag) if are_literal(entry.dag) else (None,):
                self._indexes_by_dag_id.setdefault(dag_id, []).append(index)
        # Fill fnmatch's cache of compiled globs, which forked processes inherit.
        self.find_entries("", "")

    def find_entries(self, dag_id: str, file: str) -> list[Entry]:
        indexes = sorted(self._indexes_by_dag_id[None] + self._indexes_by_dag_id.get(dag_id, []))
        candidates = (self.entries[index] for index in indexes)
        return [entry for entry in candidates if entry.matches_dag(dag_id) and entry.matches_file(file)]


def are_literal(globs: Collection[str]) -> bool:
    """Return whether there are globs, and none has a wildcard."""
    return bool(globs) and all(map(_is_literal, globs))


@functools.cache
def compile_file_glob(glob: str) -> re.Pattern[str]:
    """Compile a gitignore pattern that matches at any depth unless it starts with a slash."""
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

    pattern = glob.replace("\\", "/").removeprefix("./").rstrip("/")
    regex, _ = GitIgnoreBasicPattern.pattern_to_regex(pattern if pattern.startswith("/") else f"**/{pattern}")
    # In version 1 of the overrides file, unlike in gitignore, a wildcard also matches a slash.
    return re.compile(str(regex).replace("[^/]", "."))


def _is_literal(glob: str) -> bool:
    return not ("*" in glob or "?" in glob or "[" in glob)


def _matches_id(identifier: str, globs: Collection[str]) -> bool:
    # fnmatch would compile a regular expression even for a literal.
    return not globs or any(
        identifier == glob if _is_literal(glob) else fnmatchcase(identifier, glob) for glob in globs
    )
