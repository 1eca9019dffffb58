"""The `[skipguard]` section of Airflow's configuration."""

import configparser
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from policies.config.problems import ConfigurationError, ConfigurationProblem, log_problem
from policies.model.runtime_modes import RuntimeMode

__all__ = [
    "ENVIRONMENT_VARIABLES",
    "LINT_MODES",
    "RUNTIME_MODES",
    "SECTION",
    "ConfigurationError",
    "ConfigurationProblem",
    "LintMode",
    "Settings",
    "load_settings",
    "parse_choice",
]

type LintMode = Literal["enforce", "warn", "off"]

SECTION = "skipguard"
ENVIRONMENT_VARIABLES = {
    option: f"AIRFLOW__{SECTION}__{option}".upper()
    for option in ("lint", "runtime", "overrides_file", "allow_ignore_tags")
}

LINT_MODES: Mapping[str, LintMode] = {"enforce": "enforce", "warn": "warn", "off": "off"}
RUNTIME_MODES: Mapping[str, RuntimeMode] = {"on": "on", "guard": "guard", "off": "off"}
_BOOLEANS = {"on": True, "off": False}
#: Equivalent spellings. Tools that rewrite YAML, such as Helm, turn `on` and `off` into booleans.
_SYNONYMS = (("on", "true", "yes", "enforce"), ("off", "false", "no"), ("warn", "warning"))


@dataclass(frozen=True)
class Settings:
    lint: LintMode = "enforce"
    runtime: RuntimeMode = "on"
    #: An absolute path, or empty if there is no overrides file.
    overrides_file: str = ""
    allow_ignore_tags: bool = True
    #: One for each invalid option.
    problems: tuple[ConfigurationProblem, ...] = ()


def parse_choice[T](text: str, choices: Mapping[str, T]) -> T:
    """Return the choice that `text` names, or raise ValueError with a message that lacks only its subject."""
    name = text.strip().strip("\"'").lower()
    for spelling in next((synonyms for synonyms in _SYNONYMS if name in synonyms), (name,)):
        if spelling in choices:
            return choices[spelling]
    raise ValueError(f"is {text!r}; allowed values: {', '.join(choices)}.")


def load_settings() -> Settings:
    """Return the site's settings. An invalid option keeps its default, and lowers `lint` to `warn`."""
    # The commands import this module before they prepare Airflow's environment.
    from policies.airflow_compat.configuration import get_file_options

    # `conf.get` is slow, so it is called only when one of its sources has changed.
    return _parse_settings(get_file_options(SECTION), tuple(map(os.environ.get, ENVIRONMENT_VARIABLES.values())))


@functools.lru_cache(maxsize=1)
def _parse_settings(file_options: tuple[tuple[str, str], ...], variable_values: tuple[str | None, ...]) -> Settings:
    from policies.airflow_compat.configuration import get_airflow_home, get_option

    problems = []

    def read_text(option: str) -> str:
        # For an option that is not set, `conf.get` would discover all providers to look for a default.
        if option not in dict(file_options) and ENVIRONMENT_VARIABLES[option] not in os.environ:
            return ""
        try:
            return get_option(SECTION, option).strip()
        except configparser.Error as error:
            problems.append(ConfigurationProblem(f"[{SECTION}] {option} cannot be read: {error}."))
            return ""

    def read_choice[T](option: str, choices: Mapping[str, T], default: T) -> T:
        try:
            return parse_choice(text, choices) if (text := read_text(option)) else default
        except ValueError as error:
            problems.append(ConfigurationProblem(f"[{SECTION}] {option} {error}"))
            return default

    lint = read_choice("lint", LINT_MODES, Settings.lint)
    runtime = read_choice("runtime", RUNTIME_MODES, Settings.runtime)
    allow_ignore_tags = read_choice("allow_ignore_tags", _BOOLEANS, Settings.allow_ignore_tags)
    if path := read_text("overrides_file").strip("\"'"):
        # Each component has its own working directory, so a relative path starts at AIRFLOW_HOME.
        path = os.path.abspath(os.path.join(get_airflow_home(), os.path.expanduser(path)))
    for problem in problems:
        log_problem(problem)
    if problems and lint == "enforce":
        lint = "warn"
    return Settings(lint, runtime, path, allow_ignore_tags, tuple(problems))
