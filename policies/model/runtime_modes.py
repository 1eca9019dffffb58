"""The `runtime` values that the overrides file sets for one DAG, and their format in the stored DAG."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

type RuntimeMode = Literal["on", "guard", "off"]

#: The key in `DAG.default_args`. Airflow serializes it as data, and passes it to no operator.
DEFAULT_ARGS_KEY = "skipguard_runtime"


class RuntimeOverrides(NamedTuple):
    """The exceptions to `[skipguard] runtime`. They are stored with the DAG, as a scheduler may lack the file."""

    dag: RuntimeMode | None = None
    tasks: Mapping[str, RuntimeMode] = {}

    def get_mode(self, task_id: str, default: RuntimeMode) -> RuntimeMode:
        return self.tasks.get(task_id) or self.dag or default

    def to_default_args(self) -> dict[str, object]:
        """Return the items to add to `DAG.default_args`: none if nothing is overridden."""
        if self.dag is None and not self.tasks:
            return {}
        return {DEFAULT_ARGS_KEY: {"dag": self.dag, "tasks": dict(sorted(self.tasks.items()))}}

    @classmethod
    def from_default_args(cls, default_args: Mapping[str, object]) -> Self:
        match default_args.get(DEFAULT_ARGS_KEY):
            case {"dag": "on" | "guard" | "off" | None as dag, "tasks": dict(tasks)}:
                return cls(dag, tasks)
        return cls()
