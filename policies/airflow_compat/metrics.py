"""Emit metrics through Airflow's stats client."""

import contextlib


def increment_counter(name: str, count: int = 1, **tags: str) -> None:
    """Add `count` to the counter `skipguard.<name>`."""
    # A failing metrics backend must not affect a parse, a scheduling decision or a task.
    with contextlib.suppress(Exception):
        from airflow.sdk.observability import stats

        stats.incr(f"skipguard.{name}", count, tags=tags)
