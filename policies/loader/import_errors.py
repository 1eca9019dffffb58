"""Turn Airflow's import errors into one finding for each cause."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from policies.lint.formatters.paths import format_path
from policies.lint.formatters.report import Location, ReportedFinding
from policies.lint.registry import IMPORT_ERROR
from policies.loader.isolation import is_library_file
from policies.loader.process_pool import JobFailure
from policies.model.findings import Level

# Airflow keeps an import error only as the text of its traceback.
_FRAME = re.compile(r'^ +File "(.+)", line (\d+).*\n(?: .*\n)*?(?= +File "|\S|\Z)', re.MULTILINE)
_CHAIN_SEPARATOR = re.compile(
    r"\n\n(?:The above exception was the direct cause of the following exception"
    r"|During handling of the above exception, another exception occurred):\n\n"
)
_GROUP_MARGIN = re.compile(r"^ +\+-.*\n?|^ +[|+] ?", re.MULTILINE)
_MISSING_MODULE = re.compile(r"No module named '(\w+)'")

_TIMEOUT_FIX = "Move slow top-level code into a task, or raise `--timeout`."
_DEFAULT_FIX = "Make the file import without this error, or list it in `.airflowignore`."
#: By a pattern for Airflow's or Python's message. The first match wins.
_FIXES = {
    "are both named `policies`": "Rename your own module, and update the imports of it.",
    "AirflowDagDuplicatedIdException": "Give one of the two DAGs another id.",
    "AirflowClusterPolicy": "Change the DAG as that cluster policy asks.",
    "DagBag import timeout": _TIMEOUT_FIX,
    "UnknownExecutorException": "Give `check` the cluster's `[core] executor`, or correct the task's `executor`.",
    "AirflowDagCycleException": "Remove one of the dependencies that form the cycle.",
    "not registered|Unknown priority strategy": (
        "Register the class in a plugin, and give `check` its directory with `--plugins-folder`."
    ),
    "VARIABLE_NOT_FOUND": (
        "`check` uses no database. Read the Variable in a task or template, or supply it with `--variables FILE` "
        "or `AIRFLOW_VAR_<NAME>`."
    ),
    "conn_id .* isn't defined": (
        "`check` uses no database. Read the connection in a task, or supply it in `AIRFLOW_CONN_<ID>`."
    ),
    "No module named": "Install that module, or add its directory with `--plugins-folder` or `PYTHONPATH`.",
}


class ImportFailure(NamedTuple):
    #: The DAG file, or the member of an archive.
    file: str
    #: The exception and those behind it, without tracebacks.
    message: str
    #: The file that the DAG processor parses.
    dag_file: str
    fix: str
    line: int | None = None
    #: Where another of the user's files raised the exception.
    origin: Location | None = None


def parse_import_error(text: str, file: str, dag_file: str, bundle_root: str) -> ImportFailure:
    if "Exception Group Traceback" in text:
        text = _GROUP_MARGIN.sub("", text)
    tracebacks = _CHAIN_SEPARATOR.split(text)
    message, *causes = map(_remove_frames, reversed(tracebacks))
    for cause in causes:
        if cause.split(": ", 1)[-1] not in message:  # A wrapping exception often quotes its cause.
            message += f"\nCaused by: {cause}"
    frames = [Location(frame[1], int(frame[2])) for frame in _FRAME.finditer(tracebacks[-1])]
    user_frames = [frame for frame in frames if frame.file == file or not is_library_file(frame.file, bundle_root)]
    line = next((frame.line for frame in reversed(user_frames) if frame.file == file), None)
    origin = user_frames[-1] if user_frames and user_frames[-1].file != file else None
    return ImportFailure(file, message, dag_file, _suggest_fix(message, Path(bundle_root)), line, origin)


def describe_job_failure(failure: JobFailure, file: str) -> ImportFailure:
    fix = _TIMEOUT_FIX if failure.timed_out else _DEFAULT_FIX
    return ImportFailure(file, f"The import {failure.reason}.", file, fix)


def report_import_errors(failures: Iterable[ImportFailure]) -> Iterator[ReportedFinding]:
    """Yield one finding for each cause, located in the first of the files that have it."""
    groups: dict[object, list[ImportFailure]] = defaultdict(list)
    for failure in failures:
        # Equal syntax errors in two files are two mistakes.
        is_syntax_error = failure.message.startswith(("SyntaxError", "IndentationError", "TabError"))
        origin = failure.origin or (failure.file if is_syntax_error else None)
        groups[failure.message.replace(failure.file, ""), origin].append(failure)
    for first, *others in groups.values():
        origin_note = f" (raised at {first.origin.format()})" if first.origin else ""
        yield ReportedFinding(
            IMPORT_ERROR,
            Level.ERROR,
            None,
            None,
            Location(first.file, first.line),
            first.message + origin_note,
            first.fix,
            dag_files=tuple(dict.fromkeys(failure.dag_file for failure in (first, *others))),
            related_locations=tuple(Location(failure.file, failure.line) for failure in others),
        )


def _remove_frames(traceback: str) -> str:
    lines = _FRAME.sub("", traceback).splitlines()
    return "\n".join(line for line in lines if not line.endswith("Traceback (most recent call last):")).strip()


def _suggest_fix(message: str, bundle_root: Path) -> str:
    if missing := _MISSING_MODULE.search(message):
        project = bundle_root.parent
        if (project / missing[1]).is_dir() or (project / f"{missing[1]}.py").is_file():
            return (
                f"`{missing[1]}` is outside the DAGs folder. If the cluster has its directory on the import path, set "
                f"`PYTHONPATH={format_path(str(project))}` or `--dags-folder {format_path(str(project))}`. "
                "Otherwise move it into the DAGs folder or `plugins/`."
            )
    return next((fix for pattern, fix in _FIXES.items() if re.search(pattern, message)), _DEFAULT_FIX)
