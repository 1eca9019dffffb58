"""Hold back what Airflow, plugins and rules print in the command's own process, until the secrets are known."""

import contextlib
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TextIO

from policies.config.module_conflicts import ModuleConflictError
from policies.loader.isolation import is_library_file, redirect_stdout_to_stderr

_original_stderr: ContextVar[TextIO | None] = ContextVar("original_stderr", default=None)


@contextlib.contextmanager
def mask_output() -> Iterator[TextIO]:
    """Capture both standard streams, and write them masked to standard error at the end of the outermost block.

    Yield the original standard error. Airflow masks its logs only in a task's process.
    """
    if original := _original_stderr.get():
        yield original
        return
    with open(os.dup(2), "w") as original, tempfile.TemporaryFile("w+", errors="replace") as captured:
        os.dup2(captured.fileno(), 2)
        try:
            with _original_stderr.set(original), redirect_stdout_to_stderr():
                yield original
        finally:
            sys.stderr.flush()
            os.dup2(original.fileno(), 2)
            captured.seek(0)
            if text := captured.read():
                sys.stderr.write(_mask_text(text))


def describe_startup_error(error: Exception) -> str:
    """Describe why Airflow's import failed. Its masker is then unavailable, so omit a message from the site's code."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library_file(frame.filename)]
    if not frames or isinstance(error, ModuleNotFoundError | ModuleConflictError):
        return f"{type(error).__name__}: {error}"
    return (
        f"{type(error).__name__} at {frames[-1].filename}:{frames[-1].lineno}. "
        "Its message is not shown, because it may contain a secret."
    )


def _mask_text(text: str) -> str:
    if "airflow" not in sys.modules:  # Its import has failed, so nothing can mask `text`.
        return ""
    from policies.airflow_compat.dag_loading.masker import mask_secrets

    return mask_secrets(text)
