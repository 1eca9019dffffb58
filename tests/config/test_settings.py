import os

import pytest
from airflow.configuration import AIRFLOW_HOME, conf

from policies.config.problems import log_problem
from policies.config.settings import ENVIRONMENT_VARIABLES, Settings, load_settings


@pytest.fixture
def load_with_options(monkeypatch):
    def load(**options):
        for option, value in options.items():
            monkeypatch.setenv(ENVIRONMENT_VARIABLES[option], value)
        return load_settings()

    return load


@pytest.fixture
def write_file_section():
    yield lambda text: conf.read_string(f"[skipguard]\n{text}")
    conf.remove_section("skipguard")


def test_defaults():
    assert load_settings() == Settings("enforce", "on", "", True, ())


@pytest.mark.parametrize(
    ("option", "text", "expected"),
    [
        ("lint", "true", "enforce"),
        ("lint", "On", "enforce"),
        ("lint", "False", "off"),
        ("lint", " WARNING ", "warn"),
        ("lint", " ", "enforce"),
        ("runtime", '"Guard"', "guard"),
        ("runtime", "true", "on"),
        ("runtime", "no", "off"),
        ("allow_ignore_tags", "False", False),
        pytest.param("overrides_file", "config/a.yaml", os.path.join(AIRFLOW_HOME, "config/a.yaml"), id="path"),
    ],
)
def test_accepts_common_spellings(load_with_options, option, text, expected):
    assert load_with_options(**{option: text}) == Settings(**{option: expected})


@pytest.mark.parametrize(
    ("option", "allowed"),
    [("lint", "enforce, warn, off"), ("runtime", "on, guard, off"), ("allow_ignore_tags", "on, off")],
)
def test_invalid_value_keeps_default_and_lowers_lint(load_with_options, caplog, option, allowed):
    log_problem.cache_clear()
    settings = load_with_options(**{option: "maybe"})
    [problem] = settings.problems
    assert settings == Settings(lint="warn", problems=(problem,))
    assert str(problem) == f"[skipguard] {option} is 'maybe'; allowed values: {allowed}."
    assert [(record.levelname, str(problem) in record.getMessage()) for record in caplog.records] == [("ERROR", True)]


def test_invalid_value_leaves_other_options(load_with_options):
    settings = load_with_options(allow_ignore_tags="2", lint="off", runtime="guard")
    assert (settings.lint, settings.runtime) == ("off", "guard")


def test_environment_precedes_file_and_order_is_ignored(write_file_section, load_with_options):
    write_file_section("lint = warn\nruntime = guard\norder = all")
    assert load_with_options(runtime="off") == Settings("warn", "off")


def test_interpolation_error_is_a_problem(write_file_section):
    write_file_section("overrides_file = 100%.yaml")
    [problem] = load_settings().problems
    assert "overrides_file cannot be read" in str(problem)
