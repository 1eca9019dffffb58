"""The guard: the `pre_execute` hook that skips a task on its worker if a gate's decision names it."""
