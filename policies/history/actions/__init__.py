"""Change a run: `clear`, `requeue` and `force`. The caller holds the run's lock, and commits or rolls back."""
