"""Find the entries of the overrides file, and the ignore tags, that have no effect."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import TYPE_CHECKING, NamedTuple

from policies.config.overrides import Scope, parse_ignore_tags
from policies.config.overrides.entry import Entry, EntryIndex, are_literal
from policies.lint.registry import UNUSED_OVERRIDE, get_rules
from policies.model.findings import Finding, Level
from policies.model.formatting import format_suggestion
from policies.model.stored_formats import REMOVED_RULES

if TYPE_CHECKING:
    from policies.config.overrides.file import OverridesFile

#: A suggestion compares a name with every known name, so only this many entries get one.
_MAX_SUGGESTIONS = 100


class _UnmatchedSelector(NamedTuple):
    description: str
    globs: Sequence[str]
    candidates: Iterable[str]


def find_unused_tags(scope: Scope, file: str) -> Iterator[Finding]:
    for name in sorted(parse_ignore_tags(scope.tags)):
        if name in REMOVED_RULES:
            message = f"A tag ignores the rule `{name}`, which no longer exists."
            fix = "Remove the tag."
        elif not scope.settings.allow_ignore_tags:
            message = f"The tag that ignores `{name}` has no effect, because `[skipguard] allow_ignore_tags` is off."
            fix = "Remove the tag, and ask for an entry in the overrides file."
        elif name not in get_rules():
            message = f"A tag ignores the unknown rule `{name}`.{format_suggestion(name, get_rules())}"
            fix = "Correct or remove the tag."
        else:
            continue
        yield Finding(UNUSED_OVERRIDE, Level.WARNING, scope.dag_id, None, file, None, message, fix)


def find_unused_entries(
    overrides: OverridesFile, scopes: Sequence[Scope], used_entries: Set[Entry], *, whole: bool, complete: bool
) -> Iterator[Finding]:
    """Yield a finding for each entry that matches or ignores nothing, or that names a removed option or rule.

    Unless `scopes` cover a `whole` DAGs directory, only an entry whose DAGs are all among them can be evaluated.
    A cross-DAG rule's findings are known only if `scopes` are the `complete` deployment.
    """

    def build_finding(entry: Entry, message: str, fix: str) -> Finding:
        return Finding(UNUSED_OVERRIDE, Level.WARNING, None, None, overrides.path, entry.line, message, fix)

    entries = overrides.list_entries()
    for entry in entries:
        for name in entry.removed_names:
            kind = "rule" if name in REMOVED_RULES else "option"
            yield build_finding(entry, f"The {kind} `{name}` no longer exists.", "Remove it from the overrides file.")

    index = EntryIndex(entry for entry in entries if entry not in used_entries and _has_action(entry))
    scopes_by_entry: dict[Entry, list[Scope]] = defaultdict(list)
    for scope in scopes:
        for entry in index.find_entries(scope.dag_id, scope.file):
            scopes_by_entry[entry].append(scope)
    dag_ids = {scope.dag_id for scope in scopes}
    finding_count = 0
    for entry in index.entries:
        if not (whole or (are_literal(entry.dag) and dag_ids.issuperset(entry.dag))):
            continue
        if selector := _find_unmatched_selector(entry, scopes_by_entry[entry], scopes):
            message = f"No {selector.description} matches {_format_alternatives(selector.globs)}."
            if finding_count < _MAX_SUGGESTIONS:
                message += format_suggestion(selector.globs[0], sorted(selector.candidates))
        elif _expects_finding(entry, complete):
            message = f"There is no {_format_alternatives(entry.ignore)} finding for this entry to ignore."
        else:
            continue
        finding_count += 1
        yield build_finding(entry, message, "Correct the entry, or remove it.")


def _has_action(entry: Entry) -> bool:
    return bool(entry.lint or entry.runtime or entry.rule_names)


def _find_unmatched_selector(
    entry: Entry, matched_scopes: Sequence[Scope], scopes: Sequence[Scope]
) -> _UnmatchedSelector | None:
    if matched_scopes:
        if not entry.task or any(entry.select_tasks(scope.task_ids) for scope in matched_scopes):
            return None
        task_ids = {task_id for scope in matched_scopes for task_id in scope.task_ids}
        return _UnmatchedSelector("task", entry.task, task_ids)
    if files := {scope.file for scope in scopes if entry.matches_dag(scope.dag_id)}:
        return _UnmatchedSelector("file, relative to the DAGs directory,", entry.file, files)
    return _UnmatchedSelector("DAG", entry.dag, {scope.dag_id for scope in scopes})


def _expects_finding(entry: Entry, complete: bool) -> bool:
    if entry.lint or entry.runtime or entry.levels:
        return False
    # What a cross-DAG rule finds depends on which other DAGs were loaded.
    return complete or not any(rule.is_cross_dag for name, rule in get_rules().items() if name in entry.ignore)


def _format_alternatives(names: Iterable[str]) -> str:
    return " or ".join(f"`{name}`" for name in names)
