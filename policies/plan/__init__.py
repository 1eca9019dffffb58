"""What the policy would change in a DAG, as text, JSON or a diagram."""


class PlanError(Exception):
    """An option does not fit the DAG, or the DAG cannot be rendered in the requested format."""
