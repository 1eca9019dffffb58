"""The settings and overrides in effect for one DAG."""

import copy
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Self

from policies.config.overrides.entry import Entry
from policies.config.problems import ConfigurationError, ConfigurationProblem, log_problem
from policies.config.settings import LintMode, Settings, load_settings
from policies.model.findings import Level
from policies.model.runtime_modes import RuntimeMode, RuntimeOverrides

if TYPE_CHECKING:
    from airflow.sdk import DAG

    from policies.config.overrides.file import OverridesFile

IGNORE_TAG = "skipguard:ignore:"


class Scope:
    """The settings and overrides in effect for one DAG. Where two entries set the same value, the later one wins.

    Invalid configuration refuses no DAG: it lowers to warnings the errors that it might have been meant to suppress.
    """

    def __init__(
        self, settings: Settings, dag_id: str, file: str, task_ids: Collection[str], tags: Collection[str] = ()
    ) -> None:
        """Apply the overrides file to the site's `settings`. `file` is relative to the DAGs directory."""
        self.dag_id, self.file, self.task_ids, self.tags = dag_id, file, task_ids, tags
        self._rule_names: Collection[str] | None = None
        self._overrides_file = load_overrides(settings)
        self.entries: list[Entry] = []
        self._has_global_problem = bool(settings.problems)
        self._lint_by_task_id: dict[str, LintMode] = {}
        #: Exactly what the overrides file sets for this DAG and its tasks.
        self.runtime_overrides = RuntimeOverrides()
        #: The settings of the DAG as a whole. A task may have other values of `lint` and `runtime`.
        self.settings = settings
        if self._overrides_file:
            self.entries = self._overrides_file.overrides.find_entries(dag_id, file)
            self._has_global_problem |= bool(self._overrides_file.problems)
            for problem in self._overrides_file.problems:
                log_problem(problem)
        if self.entries:
            self._apply_entries()

    def _apply_entries(self) -> None:
        self._log_problems(self.entries)
        lint, self._lint_by_task_id = self._resolve_option((entry, entry.lint) for entry in self.entries)
        self.runtime_overrides = RuntimeOverrides(
            *self._resolve_option((entry, entry.runtime) for entry in self.entries)
        )
        if lint or self.runtime_overrides.dag:
            runtime = self.runtime_overrides.dag or self.settings.runtime
            self.settings = replace(self.settings, lint=lint or self.settings.lint, runtime=runtime)

    @property
    def is_lint_enabled(self) -> bool:
        """Return whether the lint applies to the DAG or to any of its tasks."""
        return self.settings.lint != "off" or any(mode != "off" for mode in self._lint_by_task_id.values())

    def get_runtime_mode(self, task_id: str) -> RuntimeMode:
        return self.runtime_overrides.get_mode(task_id, self.settings.runtime)

    def with_rule_names(self, rule_names: Collection[str]) -> Self:
        """Return a copy that treats an entry as invalid if it names a rule that is not in `rule_names`."""
        scope = copy.copy(self)
        scope._rule_names = rule_names  # noqa: SLF001
        scope._log_problems(self.entries)  # noqa: SLF001
        return scope

    def enables_rule(self, rule: str) -> bool:
        return any(name == rule and level is not Level.OFF for entry in self.entries for name, level in entry.levels)

    def get_level(self, rule: str, default: Level, task_id: str | None) -> Level:
        """Return the level of a finding that no entry ignores. `task_id` is None for the DAG as a whole."""
        level = default
        for entry in self.entries:
            if entry.levels and entry.matches_task(task_id):
                level = dict(entry.levels).get(rule, level)
        lint = self._lint_by_task_id.get(task_id or "", self.settings.lint)
        if lint == "off" or (self.settings.allow_ignore_tags and rule in parse_ignore_tags(self.tags)):
            return Level.OFF
        if level is Level.ERROR and (lint == "warn" or self._has_problem(task_id)):
            return Level.WARNING
        return level

    def find_ignoring_entries(self, rule: str, task_id: str | None) -> list[Entry]:
        candidates = (entry for key in {task_id, None} for entry in self._ignore_index.get((rule, key), ()))
        return [entry for entry in candidates if entry.matches_task(task_id)]

    @cached_property
    def _entries_with_baseline(self) -> list[Entry]:
        if not self._overrides_file:
            return []
        return self.entries + self._overrides_file.baseline.find_entries(self.dag_id, self.file)

    @cached_property
    def _ignore_index(self) -> dict[tuple[str, str | None], list[Entry]]:
        """Index the entries by rule and task id (None for a glob): a baseline has an entry for each finding."""
        index: dict[tuple[str, str | None], list[Entry]] = {}
        for entry in self._entries_with_baseline:
            for key in product(entry.ignore, entry.literal_task_ids or (None,)):
                index.setdefault(key, []).append(entry)
        return index

    @cached_property
    def _invalid_entries(self) -> list[Entry]:
        return [entry for entry in self._entries_with_baseline if self._log_problems([entry])]

    def _has_problem(self, task_id: str | None) -> bool:
        return self._has_global_problem or any(entry.matches_task(task_id) for entry in self._invalid_entries)

    def _log_problems(self, entries: list[Entry]) -> bool:
        """Log the problems of `entries`, and return whether there are any."""
        file = self._overrides_file
        problems = list(file.find_entry_problems(entries, self._rule_names)) if file else []
        for problem in problems:
            log_problem(problem)
        return bool(problems)

    def _resolve_option[T](self, values: Iterable[tuple[Entry, T | None]]) -> tuple[T | None, dict[str, T]]:
        """Return an option's value for the DAG, and for each task that a later entry selects."""
        dag_value = None
        task_values: dict[str, T] = {}
        for entry, value in values:
            if value is None:
                continue
            if entry.task:
                task_values.update(dict.fromkeys(entry.select_tasks(self.task_ids), value))
            else:
                dag_value, task_values = value, {}
        return dag_value, task_values


def get_scope(dag: DAG, settings: Settings | None = None) -> Scope:
    """Return the settings and overrides in effect for `dag`. Invalid configuration is logged, not raised."""
    from policies.airflow_compat.configuration import get_relative_file

    return Scope(settings or load_settings(), dag.dag_id, get_relative_file(dag), dag.task_dict, dag.tags or ())


def load_overrides(settings: Settings) -> OverridesFile | None:
    """Return the overrides file, or None if `settings` name none."""
    if not settings.overrides_file:
        return None
    # A site without an overrides file does not pay for building the pydantic models.
    from policies.config.overrides.file import load_file

    return load_file(settings.overrides_file)


def find_configuration_problems(settings: Settings, rule_names: Collection[str]) -> list[ConfigurationProblem]:
    """Return every problem of `settings` and of the overrides file that they name."""
    problems = list(settings.problems)
    if file := load_overrides(settings):
        file_problems = [*file.problems, *file.find_entry_problems(file.list_entries(), rule_names)]
        problems += sorted(file_problems, key=lambda problem: problem.line or 0)
    return problems


def validate_configuration(settings: Settings, rule_names: Collection[str]) -> None:
    """Raise ConfigurationError with every problem of `settings` and of the overrides file, if there is any."""
    if problems := find_configuration_problems(settings, rule_names):
        raise ConfigurationError("\n".join(map(str, problems)))


def parse_ignore_tags(tags: Iterable[object]) -> set[str]:
    """Return the rule names in a DAG's ignore tags."""
    normalized_tags = (tag.lower().replace(" ", "") for tag in tags if isinstance(tag, str))
    values = (tag.removeprefix(IGNORE_TAG) for tag in normalized_tags if tag.startswith(IGNORE_TAG))
    return {name for value in values for name in value.split(",")}
