"""Define the `Rule` class, its input, and the pluggy hook that registers it."""

import inspect
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import pluggy

from policies.model.findings import Level, Problem
from policies.model.graph import Graph
from policies.reader.dag_features import DagFeatures, read_features
from policies.reader.dag_graph import read_graph

if TYPE_CHECKING:
    from airflow.sdk import DAG

    from policies.config.overrides import Scope
    from policies.sensors.dag_collection import DagCollection

#: The pluggy project name, and the entry point group of a package that adds rules.
PLUGIN_GROUP = "skipguard"

hookimpl = pluggy.HookimplMarker(PLUGIN_GROUP)
hookspec = pluggy.HookspecMarker(PLUGIN_GROUP)


class AnalysisLimitError(Exception):
    """A rule has reached a size limit, which the message names. Its problems are kept, and a warning is added."""


class DagContext:
    """The DAG that a rule checks. Derived data is computed on first use, and shared by all rules."""

    def __init__(self, dag: DAG, scope: Scope) -> None:
        #: Airflow's own object. A rule must not modify it.
        self.dag = dag
        #: The settings and overrides in effect for the DAG.
        self.scope = scope

    @cached_property
    def graph(self) -> Graph:
        """Read the DAG as plain data, with its gates and the choices of its branches."""
        return read_graph(self.dag)

    @cached_property
    def features(self) -> DagFeatures:
        """Summarize what the DAG uses."""
        return read_features(self.dag)


class Rule:
    """A lint rule. A subclass sets `name` and overrides `check_dag`, `check_collection` or both.

    `skipguard rules` prints the subclass's docstring: a one-line summary, then why the problem matters.
    """

    #: The identifier in findings, tags and the overrides file: lowercase words joined by hyphens.
    name: ClassVar[str]
    #: The default level. `check_dag` of a rule that is `Level.OFF` runs only if the overrides file enables it.
    level: ClassVar[Level] = Level.WARNING

    def can_apply(self, features: DagFeatures) -> bool:
        """Return False to omit `check_dag` for every DAG with `features`. The result is cached."""
        return self.runs_at_import

    def check_dag(self, context: DagContext) -> Iterable[Problem]:
        """Yield the problems of one DAG. It runs on every parse, so it must be fast and deterministic."""
        return ()

    def check_collection(self, collection: DagCollection) -> Iterable[tuple[str, Problem]]:
        """Yield the problems that involve several DAGs, each with the id of its DAG. It does not run at import."""
        return ()

    @property
    def runs_at_import(self) -> bool:
        return type(self).check_dag is not Rule.check_dag

    @property
    def is_cross_dag(self) -> bool:
        return type(self).check_collection is not Rule.check_collection

    @property
    def summary(self) -> str:
        return " ".join(self._split_docstring()[0].split())

    @property
    def details(self) -> str:
        return self._split_docstring()[2]

    def _split_docstring(self) -> tuple[str, str, str]:
        return inspect.cleandoc(type(self).__doc__ or self.name).partition("\n\n")


@hookspec
def skipguard_get_rules() -> Iterable[Rule]:
    """Return the rules to register."""
    return ()
