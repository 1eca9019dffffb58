"""The `apache_airflow_provider` entry point, through which `airflow config list` shows `[skipguard]`."""

from policies.config.settings import SECTION, Settings


def get_provider_info() -> dict[str, object]:
    options = {
        "lint": _describe_option(
            "What the lint does at import: ``enforce`` refuses a DAG that has an error, ``warn`` shows errors as "
            "warnings, and ``off`` does nothing.",
            Settings.lint,
        ),
        "runtime": _describe_option(
            "``on`` keeps skipped tasks skipped and ``depends_on_past`` tasks in order, ``guard`` does only the "
            "first, and ``off`` does neither.",
            Settings.runtime,
        ),
        "overrides_file": _describe_option(
            "The YAML file with exceptions for single DAGs, tasks and rules. A relative path starts at AIRFLOW_HOME.",
            Settings.overrides_file,
            example="config/skipguard.yaml",
        ),
        "allow_ignore_tags": _describe_option(
            "Whether the DAG tag ``skipguard:ignore:<rule>`` ignores that rule: ``on`` or ``off``.",
            "on" if Settings.allow_ignore_tags else "off",
        ),
    }
    return {
        "package-name": "airflow-skipguard",
        "name": "skipguard",
        "description": "Keeps skipped tasks skipped and depends_on_past tasks in order, and lints DAGs.",
        "config": {SECTION: {"description": "Options of the skipguard cluster policy.", "options": options}},
    }


def _describe_option(description: str, default: str, example: str | None = None) -> dict[str, str | None]:
    return {"description": description, "version_added": None, "type": "string", "example": example, "default": default}
