"""Test DAGs with pytest: the `--skipguard` plugin, and assertions on one DAG."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from policies.testing.assertions import assert_lint_passes, assert_task_states

__all__ = ["assert_lint_passes", "assert_task_states"]


def __getattr__(name: str) -> object:
    """Import the assertions on first use, because pytest imports this package at every start."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from policies.testing import assertions

    return getattr(assertions, name)
