import io
import json
from dataclasses import replace

import pytest
from rich.console import Console

from policies.lint.formatters import as_json, github, sarif, text
from policies.lint.formatters.report import Location, Report, ReportedFinding
from policies.model.findings import Level

FINDING = ReportedFinding(
    "rule-crash", Level.ERROR, "dag", "join", Location("dags/a b,c.py", 7), "It is 100%\ndead.", "Change `x`."
)


@pytest.fixture(autouse=True)
def enter_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)


def build_report(*findings, **fields):
    return Report(findings, 1, ["a.py"], **fields)


def render_text(*findings, **console_options):
    output = io.StringIO()
    text.print_report(build_report(*findings), Console(file=output, **console_options))
    return output.getvalue()


def render_sarif_run(*findings, **fields):
    (run,) = json.loads(sarif.render_report(build_report(*findings, **fields)))["runs"]
    return run


def test_json_keeps_its_fields_and_parses_back(tmp_path):
    file = str(tmp_path / "a.py")
    finding = replace(FINDING, location=Location(file, 7), dag_files=(file,), related_locations=(Location("/b.py"),))
    report = Report([finding], 1, [file], {file: "import error"}, {"no schedule": 2})
    rendered = as_json.render_report(report)
    expected_fields = ["rule", "severity", "dag_id", "task_id", "file", "line", "message", "fix"]
    assert list(json.loads(rendered)["findings"][0])[:8] == expected_fields
    assert as_json.parse_report(rendered) == report


def test_github_escapes_its_separators():
    assert github.render_report(build_report(FINDING)) == (
        "::error file=dags/a b%2Cc.py,line=7,title=skipguard rule-crash::"
        "DAG `dag`, task `join`: It is 100%25%0Adead.%0AFix: Change `x`.\n"
    )


def test_github_paths_start_at_the_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path.parent))
    rendered = github.render_report(build_report(replace(FINDING, location=Location("a.py"))))
    assert rendered.startswith(f"::error file={tmp_path.name}/a.py,title")


def test_github_names_the_location_of_a_finding_past_the_annotation_limit():
    lines = github.render_report(build_report(*[FINDING] * 11, unchecked_sensors={"no schedule": 2})).splitlines()
    assert ["::dags/a b,c.py:7: [rule-crash]" in line for line in lines[9:11]] == [False, True]
    assert lines[11:] == [
        "::notice title=skipguard::GitHub annotates only 10 of 11 errors. This step's log has all.",
        "::notice title=skipguard::2 sensors not checked: no schedule (2).",
    ]


def test_sarif_has_what_github_requires():
    run = render_sarif_run(FINDING, replace(FINDING, rule="import-error", dag_id=None, location=Location("/srv/x.py")))
    rules = run["tool"]["driver"]["rules"]
    for rule in rules:
        assert rule["help"]["text"]
        assert all(0 < len(rule[key]["text"]) <= 1024 for key in ("shortDescription", "fullDescription"))
        assert rule["defaultConfiguration"].get("level", "warning") in ("error", "warning")
    assert all(rules[result["ruleIndex"]]["id"] == result["ruleId"] for result in run["results"])
    assert [result["locations"][0]["physicalLocation"] for result in run["results"]] == [
        {"artifactLocation": {"uri": "dags/a%20b%2Cc.py"}, "region": {"startLine": 7}},
        {"artifactLocation": {"uri": "file:///srv/x.py"}, "region": {"startLine": 1}},
    ]


def test_sarif_messages_contain_no_placeholder_or_link():
    (result,) = render_sarif_run(replace(FINDING, message="{0} {{ ds }} [a](1) x[0]"))["results"]
    assert r"{{0}} {{{{ ds }}}} \[a\](1) x[0]" in result["message"]["text"]


def test_sarif_fingerprints_are_unique_and_survive_a_move():
    def get_fingerprints(*findings):
        results = render_sarif_run(*findings)["results"]
        return [result["partialFingerprints"]["primaryLocationLineHash"] for result in results]

    first, second = get_fingerprints(FINDING, replace(FINDING, message="Another problem of the same task."))
    assert first != second
    assert get_fingerprints(replace(FINDING, location=Location("moved.py", 9))) == [first]


def test_sarif_drops_warnings_first_at_the_result_limit(monkeypatch):
    monkeypatch.setattr(sarif, "MAX_RESULTS", 2)
    run = render_sarif_run(*[replace(FINDING, level=Level.WARNING)] * 2, FINDING)
    assert [result["level"] for result in run["results"]] == ["error", "warning"]
    assert "Only 2 of 3 findings" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]


def test_text_quotes_the_source_and_groups_a_factory(tmp_path):
    (tmp_path / "factory.py").write_text("def make():\n    join = Join(tags=['[red]'])\n")
    finding = replace(FINDING, rule="never-runs", location=Location("factory.py", 2))
    output = render_text(*(replace(finding, dag_id=f"dag_{n}") for n in range(30)))
    assert output.count("[never-runs]") == 1
    assert "factory.py:2: error [never-runs] DAG `dag_0`, task `join`\n  2 | join = Join(tags=['[red]'])\n" in output
    assert "29 more from this line: `dag_1.join`" in output and "30 errors in 1 DAG" in output


def test_text_has_color_only_on_a_terminal_and_never_from_a_message():
    finding = replace(FINDING, message="[bold]\x1b[2J :smile:")
    assert "\x1b" not in render_text(finding, force_terminal=False) and ":smile:" in render_text(finding)
    colored = render_text(finding, force_terminal=True, color_system="standard", no_color=False)
    assert "\x1b[1;31m" in colored and "\x1b[2J" not in colored and "[bold]" in colored


def test_text_groups_crashes_by_cause_instead_of_by_line():
    crashes = [replace(FINDING, dag_id=f"dag_{n}", location=Location(f"{n}.py", 1)) for n in range(3)]
    output = render_text(*crashes, replace(crashes[0], message="Another cause."))
    assert output.count("[rule-crash]") == 2
    assert "2 more with this cause: `dag_1.join`" in output and "Another cause." in output
