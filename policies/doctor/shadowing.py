"""Check for other modules named `policies`. Python imports only the first on its path."""

from collections.abc import Iterable
from pathlib import Path

from policies.config.module_conflicts import (
    PACKAGE_DIRECTORY,
    find_modules,
    format_conflict,
    format_conflict_fix,
    is_skipguard,
)
from policies.doctor.results import Check, Status


def check_shadowing(directories: Iterable[str]) -> list[Check]:
    """Check `directories`, which are in the order in which Airflow's processes search them."""
    paths = list(dict.fromkeys(find_modules(directories)))
    checks = [_report_module(path, is_first=path == paths[0]) for path in paths if path != PACKAGE_DIRECTORY]
    return checks or [Check("shadowing", Status.OK, "No other module is named `policies`.")]


def _report_module(path: Path, *, is_first: bool) -> Check:
    if not is_skipguard(path):
        return Check("shadowing", Status.PROBLEM, format_conflict(path), format_conflict_fix(path))
    if is_first:
        message = f"Airflow imports another copy of skipguard, {path}, instead of {PACKAGE_DIRECTORY}."
        return Check("shadowing", Status.PROBLEM, message, "Remove one copy, or run `doctor` from the other.")
    message = f"{path} is a second copy of skipguard, which Airflow never imports."
    return Check("shadowing", Status.WARNING, message, "Remove it: upgrading it has no effect.")
