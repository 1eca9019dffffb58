"""Check the `[skipguard]` section and the overrides file."""

import os
from collections.abc import Iterator

from policies.airflow_compat.configuration import get_file_options
from policies.config.overrides import find_configuration_problems, load_overrides
from policies.config.overrides.entry import Entry
from policies.config.settings import ENVIRONMENT_VARIABLES, SECTION, load_settings
from policies.doctor.results import Check, Diagnosis, Status
from policies.lint.registry import get_rules
from policies.model.formatting import format_suggestion
from policies.model.stored_formats import REMOVED_OPTIONS

_VARIABLE_PREFIX = f"AIRFLOW__{SECTION.upper()}__"
_RUNTIME_WARNINGS = {
    "guard": "`runtime = guard`: skips persist, but `depends_on_past` is not kept in order.",
    "off": "`runtime = off`: no task is guarded or kept in order, unless the overrides file says otherwise.",
}


def check_settings(diagnosis: Diagnosis) -> Iterator[Check]:
    settings = load_settings()
    sources = {option: "airflow.cfg" for option, _ in get_file_options(SECTION)} | {
        name.removeprefix(_VARIABLE_PREFIX).lower(): "environment"
        for name in os.environ
        if name.startswith(_VARIABLE_PREFIX)
    }
    for option in sorted(sources.keys() - ENVIRONMENT_VARIABLES):
        if option in REMOVED_OPTIONS:
            yield Check("settings", Status.WARNING, f"[{SECTION}] {option} no longer exists.", "Remove it.")
        else:
            suggestion = format_suggestion(option, ENVIRONMENT_VARIABLES)
            yield Check("settings", Status.PROBLEM, f"[{SECTION}] has no option `{option}`.{suggestion}")
    for problem in settings.problems:
        yield Check("settings", Status.PROBLEM, f"{problem} Until it is corrected, the lint refuses no DAG.")

    values = {
        "lint": settings.lint,
        "runtime": settings.runtime,
        "allow_ignore_tags": "on" if settings.allow_ignore_tags else "off",
    }
    diagnosis.settings = {
        **values,
        "allow_ignore_tags": settings.allow_ignore_tags,
        "overrides_file": settings.overrides_file or None,
    }
    if not settings.problems:
        descriptions = (f"{option} = {value} ({sources.get(option, 'default')})" for option, value in values.items())
        yield Check("settings", Status.OK, ", ".join(descriptions))
    if settings.runtime in _RUNTIME_WARNINGS:
        yield Check("settings", Status.WARNING, _RUNTIME_WARNINGS[settings.runtime])


def check_overrides(diagnosis: Diagnosis) -> Iterator[Check]:
    settings = load_settings()
    if (file := load_overrides(settings)) is None:
        yield Check("overrides", Status.OK, "No overrides file is set.")
    elif problems := [problem for problem in find_configuration_problems(settings, get_rules()) if problem.file]:
        yield from (Check("overrides", Status.PROBLEM, str(problem)) for problem in problems)
    else:
        entries = file.overrides.entries
        heading = f"{file.path} (overrides: {len(entries)}, baseline: {len(file.baseline.entries)})"
        lines = [_describe_entry(entry) for entry in entries if entry.lint or entry.runtime]
        yield Check("overrides", Status.OK, "\n".join([heading, *lines]))


def _describe_entry(entry: Entry) -> str:
    options = {"lint": entry.lint, "runtime": entry.runtime}
    selectors = {"dag": entry.dag, "task": entry.task, "file": entry.file}
    options_text = ", ".join(f"{option} = {value}" for option, value in options.items() if value)
    selectors_text = ", ".join(f"{key} {'|'.join(globs)}" for key, globs in selectors.items() if globs)
    return f"line {entry.line}: {options_text} for {selectors_text or 'every DAG'}"
