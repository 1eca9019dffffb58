from types import SimpleNamespace

import pytest

from policies.config.overrides import Scope, load_overrides
from policies.config.settings import Settings
from policies.lint.unused_overrides import find_unused_entries, find_unused_tags
from tests.config.test_scope import VERSION_1


@pytest.fixture(autouse=True)
def install_rules(monkeypatch):
    rules = {
        "never-runs": SimpleNamespace(is_cross_dag=False),
        "sensor-never-matches": SimpleNamespace(is_cross_dag=True),
    }
    monkeypatch.setattr("policies.lint.unused_overrides.get_rules", lambda: rules)


@pytest.fixture
def find_unused(tmp_path):
    def find(text, *, whole):
        (path := tmp_path / "overrides.yaml").write_text(text)
        settings = Settings(overrides_file=str(path))
        scope = Scope(settings, "reports", "team/r.py", ["join", "start"])
        return list(find_unused_entries(load_overrides(settings), [scope], set(), whole=whole, complete=False))

    return find


@pytest.mark.parametrize(
    ("entry", "message", "is_found_in_part"),
    [
        ("dag: reprots, lint: off", "No DAG matches `reprots`. Did you mean `reports`?", False),
        ("dag: reports, task: jion, lint: off", "No task matches `jion`. Did you mean `join`?", True),
        ("file: dags/team/r.py, lint: off", "matches `dags/team/r.py`. Did you mean `team/r.py`?", False),
        ("dag: reports, ignore: never-runs, reason: x", "no `never-runs` finding", True),
        ("dag: other, order: all", "The option `order` no longer exists", True),
        ("dag: reports, ignore: sensor-never-matches, reason: x", None, False),
        ("dag: 'rep*', task: 'j*', lint: off", None, False),
    ],
)
def test_finds_unused_entry(find_unused, entry, message, is_found_in_part):
    text = f"overrides:\n- {{{entry}}}"
    findings = find_unused(text, whole=True)
    assert [(finding.line, message in finding.message) for finding in findings] == ([(2, True)] if message else [])
    assert find_unused(text, whole=False) == (findings if is_found_in_part else [])


def test_reports_removed_names_in_a_version_1_file(find_unused):
    findings = [finding for finding in find_unused(VERSION_1, whole=False) if "no longer" in finding.message]
    assert [(finding.line, finding.message) for finding in findings] == [
        (11, "The rule `past-released` no longer exists."),
        (15, "The option `order` no longer exists."),
        (27, "The rule `past-released` no longer exists."),
    ]


@pytest.mark.parametrize(
    ("rule", "is_allowed", "message"),
    [
        ("never-runs", True, None),
        ("never-runs", False, "allow_ignore_tags"),
        ("nevr-runs", True, "Did you mean `never-runs`?"),
        ("unorderable-past", True, "no longer exists"),
    ],
)
def test_finds_unused_tag(rule, is_allowed, message):
    scope = Scope(Settings(allow_ignore_tags=is_allowed), "dag", "", (), [f"skipguard:ignore:{rule}"])
    assert [message in finding.message for finding in find_unused_tags(scope, "")] == ([True] if message else [])
