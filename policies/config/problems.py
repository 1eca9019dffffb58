"""Invalid configuration: as data for the policies, which must not fail, and as an exception for the commands."""

import functools
import logging
from typing import NamedTuple


class ConfigurationProblem(NamedTuple):
    """An invalid setting, or a fault of the overrides file `file`."""

    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        if self.file is None:
            return self.message
        return f"overrides file {self.file}{f', line {self.line}' if self.line else ''}: {self.message}"


class ConfigurationError(Exception):
    """A command cannot continue, because a setting or the overrides file is invalid."""


@functools.cache
def log_problem(problem: ConfigurationProblem) -> None:
    """Log `problem` as an error, once for each process."""
    logging.getLogger("airflow.skipguard").error(
        "Invalid skipguard configuration: %s Until it is corrected, it is ignored, and the lint only warns for the "
        "DAGs that it could affect.",
        problem,
    )
