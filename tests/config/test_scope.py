from pathlib import Path

import pytest
from airflow import settings as airflow_settings
from airflow.sdk import DAG

from policies.config.overrides import Scope, find_configuration_problems, get_scope, load_overrides
from policies.config.overrides import file as file_module
from policies.config.overrides.entry import Entry
from policies.config.problems import ConfigurationProblem
from policies.config.settings import Settings
from policies.model.findings import Level
from policies.model.runtime_modes import RuntimeOverrides

VERSION_1 = (Path(__file__).parents[1] / "fixtures" / "overrides_v1.yaml").read_text()
RULE_NAMES = {"never-runs", "join-after-branch", "always-with-parents", "failure-hidden"}


def get_error_level(scope, task_id="a"):
    return scope.with_rule_names(RULE_NAMES).get_level("never-runs", Level.ERROR, task_id)


@pytest.mark.parametrize(
    "text",
    [
        VERSION_1,
        "\ufeff" + VERSION_1.replace("\n", "\r\n"),
        VERSION_1.replace(": off", ": Off").replace(": warn ", ': " WARN " ').replace("runtime:", "Runtime:"),
        VERSION_1.replace(": off", ": false").replace(": on", ": true"),
        "---\n" + VERSION_1.rstrip() + "\n...",
        VERSION_1.replace("  - {", "  - {\n      "),
        VERSION_1.replace("baseline:\n", '"baseline":\n'),
        "#\nbaseline:\n" + "".join(reversed(VERSION_1.split("baseline:\n"))),
    ],
    ids=["as-stored", "windows", "case", "booleans", "markers", "reflowed", "quoted-key", "baseline-first"],
)
def test_reads_version_1(build_scope, settings, text):
    assert build_scope(text).get_level("failure-hidden", Level.OFF, "a") is Level.WARNING
    assert find_configuration_problems(settings, RULE_NAMES) == []
    assert get_error_level(build_scope(None, file="legacy/x.py")) is Level.WARNING
    billing = build_scope(None, "billing_eu", task_ids=["export_a", "load"])
    assert billing.runtime_overrides == RuntimeOverrides("off", {"export_a": "on"})
    assert list(map(billing.get_runtime_mode, billing.task_ids)) == ["on", "off"]
    assert billing.get_level("always-with-parents", Level.WARNING, "load") is Level.ERROR
    assert get_error_level(billing, "export_a") is Level.ERROR
    reports = build_scope(None, "reports")
    assert reports.find_ignoring_entries("never-runs", "join")
    assert reports.find_ignoring_entries("always-with-parents", "notify")
    assert not reports.find_ignoring_entries("never-runs", "notify")
    assert not reports.find_ignoring_entries("never-runs", None)


@pytest.mark.parametrize("text", ["", "\ufeff", "# Nothing yet\n", "---\n", "{}", "version: 1\noverrides:\nbaseline:"])
def test_empty_file_changes_nothing(build_scope, settings, text):
    scope = build_scope(text)
    assert (scope.settings, scope.runtime_overrides) == (settings, RuntimeOverrides())
    assert get_error_level(scope) is Level.ERROR


def test_anchors_and_merge_keys(build_scope, settings):
    text = """
overrides:
  - &base {dag: first, lint: warn, reason: &why accepted}
  - &guarded
    <<: *base
    DAG: second
    runtime: guard
  - {dag: third, <<: [{lint: off}, *guarded]}
baseline:
  - {dag: first, ignore: never-runs, reason: *why}
"""
    scopes = [build_scope(text, dag_id) for dag_id in ("first", "second", "third", "other")]
    assert [(scope.settings.lint, scope.settings.runtime) for scope in scopes] == [
        ("warn", "on"),
        ("warn", "guard"),
        ("off", "guard"),
        ("enforce", "on"),
    ]
    assert scopes[0].find_ignoring_entries("never-runs", "a")
    assert find_configuration_problems(settings, RULE_NAMES) == []


@pytest.mark.parametrize("dag_id", ["1.10", "2024-01-01", "no", "null", "0x10"])
def test_unquoted_dag_id_stays_text(build_scope, dag_id):
    assert build_scope(f"overrides: [{{dag: {dag_id}, runtime: off}}]", dag_id).settings.runtime == "off"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2\nnew_key: 1", "line 1: `version` is '2', and this release reads version 1"),
        ("overides: []", "unknown key `overides`."),
        ("overrides:\n- dag: *_old\n  lint: off", "Quote a glob"),
        ("overrides:\n  dag: a\n  lint: off", "must be a list"),
        ("- dag: a", "must consist of `key: value`"),
        ("overrides:\n- dag", "line 2: this entry must consist of `key: value`"),
        ("overrides:\n- dag:\n  runtime: off", "line 2: `dag` is empty"),
        ("overrides:\n- dag: []\n  runtime: off", "`dag` is empty"),
        ("overrides:\n- dag: [[a]]\n  runtime: off", "`dag` must be text"),
        ("overrides:\n- file: '[z-a]'\n  runtime: off", "`file` has the invalid glob"),
        ("overrides:\n- dga: a\n  runtime: off", "unknown key `dga`"),
        ("overrides:\n- dag: a\n  runtime: off\n  dag: b", "line 4: invalid YAML: `dag` is given twice"),
        ("overrides:\n- {runtime: !!int x}", "line 2: invalid YAML"),
        ("overrides:\n- &a {runtime: off, dag: *a}", "line 2: "),
        ("overrides:\n- &a {<<: *a}", "line 2: "),
        ("overrides:\n- {[a]: b}", "a key must be text"),
        ("#\nbaseline: []\noverrides:\n- lint: x", "line 4: `lint` is 'x'"),
        ("#\nbaseline: []\nbaseline: []", "line 3: invalid YAML: `baseline` is given twice"),
        ("#\nbaseline:\n- {dag: a", "invalid YAML"),
        ("#\nbaseline: a", "`baseline` must be a list"),
        ("version: 1\x00", "invalid YAML"),
        pytest.param("overrides:\n" + "- " * 200_000, "nest", id="deep-nesting"),
        ("version: 1".encode("utf-16"), "must be saved as UTF-8"),
        pytest.param("#" * (file_module.MAX_FILE_BYTES + 1), "larger than the limit of 4 MiB", id="too-large"),
        (None, "No such file"),
    ],
)
def test_problem_of_unknown_extent_lowers_every_error(build_scope, settings, caplog, text, message):
    scope = build_scope(text)
    assert get_error_level(scope) is Level.WARNING
    assert scope.runtime_overrides == RuntimeOverrides()
    [problem] = find_configuration_problems(settings, RULE_NAMES)
    assert message in str(problem) and settings.overrides_file in str(problem)
    assert [(record.levelname, str(problem) in record.getMessage()) for record in caplog.records] == [("ERROR", True)]


@pytest.mark.parametrize(
    ("section", "fields", "message"),
    [
        ("overrides", "runtme: off", "unknown key `runtme`."),
        ("overrides", "runtime: maybe, lint: off", "`runtime` is 'maybe'; allowed values: on, guard, off."),
        ("overrides", "rules: {never-runs: info}", "`never-runs` is 'info'; allowed values: error, warning, off."),
        ("overrides", "rules: never-runs", "`rules` must consist of `key: value`"),
        ("overrides", "rules: {never-run: off}", "unknown rule `never-run`."),
        ("overrides", "ignore: never-run, reason: x", "unknown rule `never-run`."),
        ("overrides", "ignore: never-runs", "needs a `reason`"),
        ("overrides", "reason: x", "this entry does nothing"),
        ("baseline", "ignore: never-run, reason: x", "unknown rule `never-run`."),
        ("baseline", "runtime: off", "unknown key `runtime`"),
    ],
)
def test_invalid_entry_affects_only_what_it_selects(build_scope, settings, caplog, section, fields, message):
    text = f"version: 1\n{section}:\n- {{dag: dag, task: a, {fields}}}\n- {{dag: x, ignore: never-runs, reason: y}}"
    scope = build_scope(text)
    assert (get_error_level(scope, "a"), get_error_level(scope, "b")) == (Level.WARNING, Level.ERROR)
    assert scope.runtime_overrides == RuntimeOverrides()
    assert get_error_level(build_scope(None, "other")) is Level.ERROR
    assert build_scope(None, "x").find_ignoring_entries("never-runs", "a")
    [problem] = find_configuration_problems(settings, RULE_NAMES)
    assert problem.line == 3 and message in problem.message
    assert str(problem) in caplog.text


def test_invalid_setting_lowers_errors_despite_an_entry(path):
    path.write_text("overrides: [{lint: true}]")
    settings = Settings(lint="warn", overrides_file=str(path))
    assert get_error_level(Scope(settings, "dag", "", ())) is Level.ERROR
    invalid = Settings(lint="warn", overrides_file=str(path), problems=(ConfigurationProblem("invalid"),))
    assert get_error_level(Scope(invalid, "dag", "", ())) is Level.WARNING


def test_baseline_is_parsed_only_for_a_finding(build_scope, monkeypatch):
    parsed_texts = []
    parse = file_module.parse_document
    monkeypatch.setattr(
        file_module, "parse_document", lambda path, text: parsed_texts.append(text) or parse(path, text)
    )
    scope = build_scope(VERSION_1, "reports").with_rule_names(RULE_NAMES)
    assert ["notify" in text for text in parsed_texts] == [False]
    assert scope.find_ignoring_entries("always-with-parents", "notify")
    assert build_scope(None, "reports").find_ignoring_entries("always-with-parents", "notify")
    assert ["notify" in text for text in parsed_texts] == [False, True]


def test_changed_file_is_read_again(build_scope, settings):
    assert build_scope("overrides: [{runtime: guard}]").settings.runtime == "guard"
    assert load_overrides(settings) is load_overrides(settings)
    assert build_scope("overrides: [{runtime: off}]").settings.runtime == "off"


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("{task: a, runtime: off}, {dag: dag, runtime: guard}", RuntimeOverrides("guard", {})),
        ("{runtime: guard}, {task: [a, absent], runtime: off}", RuntimeOverrides("guard", {"a": "off"})),
        ("{task: '*', runtime: on}, {lint: off}", RuntimeOverrides(None, {"a": "on", "b": "on"})),
        ("{dag: other, runtime: off}, {order: all}", RuntimeOverrides()),
    ],
)
def test_runtime_overrides_hold_what_the_last_entry_sets(build_scope, entries, expected):
    assert build_scope(f"overrides: [{entries}]").runtime_overrides == expected


def test_lint_is_enabled_if_one_task_has_it(build_scope):
    assert not build_scope("overrides: [{lint: off}]").is_lint_enabled
    scope = build_scope("overrides: [{lint: off}, {task: a, lint: enforce}]")
    assert scope.is_lint_enabled
    assert (get_error_level(scope, "a"), get_error_level(scope, "b")) == (Level.ERROR, Level.OFF)


@pytest.mark.parametrize(
    ("glob", "matching", "others"),
    [
        ("etl.py", ["etl.py", "team/etl.py"], ["my_etl.py"]),
        ("/etl.py", ["etl.py"], ["team/etl.py"]),
        ("team", ["team/a.py", "x/team/y/a.py"], ["team_b/a.py", "team.py"]),
        ("team/", ["team/a.py", "x/team/y/a.py"], ["team_b/a.py"]),
        ("team/*", ["team/a.py", "x/team/y/a.py"], ["team_b/a.py"]),
        ("./team/*.py", ["team/a.py", "team/sub/a.py", "x/team/a.py"], ["steam/a.py"]),
        ("**/team/**/a.py", ["team/a.py", "x/team/y/a.py"], ["team/ba.py"]),
        ("team\\a.py", ["team/a.py"], ["a.py"]),
        ("pack.zip", ["pack.zip/a.py"], ["pack.py"]),
        ("![ab]?.py", ["!a1.py"], ["c1.py", "!c1.py"]),
        ("*", ["a.py", "team/a.py"], []),
    ],
)
def test_file_globs(glob, matching, others):
    assert list(filter(Entry(1, file=(glob,)).matches_file, matching + others)) == matching


def test_scope_file_is_relative_to_the_bundle_or_dags_directory():
    dag = DAG("dag")
    dag.fileloc = f"{airflow_settings.DAGS_FOLDER}/team/a.py"
    assert get_scope(dag).file == "team/a.py"
    dag.relative_fileloc = "bundle_team/a.py"
    assert get_scope(dag).file == "bundle_team/a.py"


@pytest.mark.parametrize("tag", ["skipguard:ignore:never-runs", "SkipGuard: ignore: past-ignored, Never-Runs"])
def test_ignore_tag_applies_unless_disallowed(tag):
    allowed, disallowed = (Scope(Settings(allow_ignore_tags=value), "dag", "", (), [tag]) for value in (True, False))
    assert (get_error_level(allowed), get_error_level(disallowed)) == (Level.OFF, Level.ERROR)
    assert allowed.get_level("join-after-branch", Level.ERROR, "a") is Level.ERROR
