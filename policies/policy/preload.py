"""Prepare in a service what each of its forks would prepare again."""

import contextlib
import functools
import sys

from policies.config.overrides import load_overrides
from policies.config.settings import load_settings
from policies.policy import dag_processing  # noqa: F401


def prepare_for_fork() -> None:
    """Parse the overrides file if it has changed. Only the DAG processor's forks need the rules and the baseline."""
    file = load_overrides(load_settings())
    if "dag-processor" in sys.argv:
        _preload_rules()
        if file:
            file.list_entries()
        _warm_up_airflow()


@functools.cache
def _preload_rules() -> None:
    from policies.lint.registry import select_rules
    from policies.policy import import_reporting  # noqa: F401
    from policies.reader.dag_features import iter_common_features

    # In a fork, each rule that is touched copies memory pages, which costs more than the lint of most DAGs.
    for features in iter_common_features():
        select_rules(features)


@functools.cache
def _warm_up_airflow() -> None:
    """Save each parse about as much time as the policies add to a small DAG."""
    with contextlib.suppress(Exception):  # It is tried once, and a parse does not depend on it.
        from policies.airflow_compat.dag_loading.warm_up import is_pre_import_enabled, warm_up_caches

        if is_pre_import_enabled():
            warm_up_caches()
