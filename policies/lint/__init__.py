"""Run lint rules on DAGs. The names exported here are the interface for custom rules."""

from policies.lint.rule import DagContext, Rule, hookimpl
from policies.model.findings import Level, Problem

__all__ = ["DagContext", "Level", "Problem", "Rule", "hookimpl"]
