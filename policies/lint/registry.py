"""Collect the built-in and custom rules through the `skipguard_get_rules` hook."""

import functools
import logging
import re
from collections.abc import Mapping, Set
from importlib.metadata import EntryPoint, entry_points
from typing import NamedTuple

import pluggy

from policies.lint import rule as hook_specifications
from policies.lint.rule import PLUGIN_GROUP, Rule
from policies.model.findings import Level
from policies.reader.dag_features import DagFeatures

DUPLICATE_DAG_ID = "duplicate-dag-id"
IMPORT_ERROR = "import-error"
RULE_CRASH = "rule-crash"
UNUSED_OVERRIDE = "unused-override"
#: What a rule or its package can raise without affecting a DAG. Airflow's import timeout must still propagate.
RULE_EXCEPTIONS = (Exception, SystemExit)
_NAME_PATTERN = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")

log = logging.getLogger("airflow.skipguard")


class _DuplicateDagId(Rule):
    """Two DAGs have the same id.

    The DAG processor only warns, and each parse replaces one DAG with the other. No override hides this.
    """

    name = DUPLICATE_DAG_ID


class _ImportError(Rule):
    """Airflow cannot load a file or one of its DAGs.

    The file raises an exception, times out or exits, or another cluster policy rejects it. No override hides this.
    """

    name = IMPORT_ERROR
    level = Level.ERROR


class _RuleCrash(Rule):
    """A rule raised an exception or could not be loaded, so its findings are missing.

    At import, the exception is logged and no DAG is refused. No override hides this.
    """

    name = RULE_CRASH
    level = Level.ERROR


class _UnusedOverride(Rule):
    """An entry of the overrides file, or an ignore tag, has no effect.

    It names a DAG, task, file or rule that does not exist, or ignores a finding that no longer occurs.
    """

    name = UNUSED_OVERRIDE


_COMMAND_RULES = (_DuplicateDagId(), _ImportError(), _RuleCrash(), _UnusedOverride())


class _Registry(NamedTuple):
    rules: Mapping[str, Rule]
    #: The exception of each plugin that could not be loaded, by plugin name.
    load_errors: Mapping[str, BaseException]
    rules_by_features: dict[DagFeatures, tuple[Rule, ...]]


def get_rules() -> Mapping[str, Rule]:
    """Return the rules that check DAGs, by name. These are the names that overrides accept."""
    return load_registry().rules


def select_rules(features: DagFeatures) -> tuple[Rule, ...]:
    """Return the rules that can apply to a DAG with `features`."""
    rules, _, cache = load_registry()
    if features not in cache:
        cache[features] = tuple(rule for rule in rules.values() if rule.can_apply(features))
    return cache[features]


def get_catalogue() -> dict[str, Rule]:
    """Return every name that a finding can have: errors, then warnings, then the rules that are off by default."""
    rules = sorted(
        [*_COMMAND_RULES, *get_rules().values()], key=lambda rule: (list(Level).index(rule.level), rule.name)
    )
    return {rule.name: rule for rule in rules}


@functools.cache
def load_registry() -> _Registry:
    """Load the built-in rules, then those of each installed plugin. A broken plugin affects only its own rules."""
    manager = pluggy.PluginManager(PLUGIN_GROUP)
    manager.add_hookspecs(hook_specifications)
    rules: dict[str, Rule] = {}
    load_errors = {}
    builtin = EntryPoint(PLUGIN_GROUP, "policies.lint.rules", PLUGIN_GROUP)
    for entry_point in (builtin, *sorted(entry_points(group=PLUGIN_GROUP), key=lambda each: each.value)):
        try:
            rules |= _load_plugin_rules(manager, entry_point, {*rules, *(rule.name for rule in _COMMAND_RULES)})
        except RULE_EXCEPTIONS as error:
            log.exception("skipguard cannot load the rules of %s.", entry_point.value)
            load_errors[entry_point.value] = error
    return _Registry(rules, load_errors, {})


def _load_plugin_rules(manager: pluggy.PluginManager, entry_point: EntryPoint, used_names: Set[str]) -> dict[str, Rule]:
    other_plugins = manager.get_plugins()
    manager.register(entry_point.load(), entry_point.value)
    results = manager.subset_hook_caller("skipguard_get_rules", other_plugins)()
    if not results:
        raise TypeError("it has no `skipguard_get_rules` that is decorated with `@hookimpl` and returns rules")
    rules: dict[str, Rule] = {}
    for rule in results[0]:
        if not isinstance(rule, Rule):
            raise TypeError(f"`skipguard_get_rules` returned {rule!r}, which is not an instance of `Rule`")
        if not _NAME_PATTERN.fullmatch(getattr(rule, "name", "")) or not isinstance(rule.level, Level):
            raise ValueError(
                f'`{type(rule).__name__}` needs a `name` such as "my-rule", and a `level` that is a `Level`'
            )
        if rule.name in used_names or rule.name in rules:
            raise ValueError(f"the rule name `{rule.name}` is already registered")
        rules[rule.name] = rule
    return rules
