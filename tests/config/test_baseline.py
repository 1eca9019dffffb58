import pytest

from policies.config.overrides import load_overrides
from policies.config.overrides.baseline import write_baseline
from policies.config.problems import ConfigurationError
from policies.model.findings import Finding, Level
from tests.config.test_scope import VERSION_1


def build_finding(dag_id, task_id):
    return Finding("never-runs", Level.ERROR, dag_id, task_id, "dag.py", None, "message", "fix")


@pytest.mark.parametrize(
    "old_text",
    [
        None,
        "",
        "# Only a comment",
        VERSION_1,
        "\ufeff" + VERSION_1.replace("\n", "\r\n"),
        "version: 1\noverrides:\n- {dag: x, lint: off}  # no final newline",
        "version: 1\nbaseline:  # ours\n\n# first\n- dag: x\n  ignore: never-runs\n  reason: y\noverrides: []\n",
        "baseline:\n    - {dag: x, ignore: never-runs, reason: y}\n",
        "baseline:  # empty\noverrides: []",
        "# form\u2028# feed\nbaseline:\n",
    ],
)
def test_keeps_every_line(build_scope, path, old_text):
    if old_text is not None:
        path.write_bytes(old_text.encode())
    ids = [("a*", "t[0]"), ("off", None), ("größe", "null")]
    write_baseline(str(path), [build_finding(*pair) for pair in ids])
    new_text = path.read_bytes().decode()
    new_lines = iter(new_text.splitlines())
    assert all(line in new_lines for line in (old_text or "").splitlines())
    assert new_text.count("\r\n") in (0, new_text.count("\n"))

    def is_ignored(dag_id, task_id):
        return bool(build_scope(None, dag_id).find_ignoring_entries("never-runs", task_id))

    assert all(is_ignored(*pair) for pair in ids)
    assert not is_ignored("ab", "t[0]") and not is_ignored("a*", "t0")


@pytest.mark.parametrize("empty_value", ["[]", "null", "~ # comment"])
def test_fills_an_empty_list_through_a_link_and_keeps_the_mode(path, settings, tmp_path, empty_value):
    target = tmp_path / "target.yaml"
    target.write_text(f"version: 1\nbaseline: {empty_value}\n")
    target.chmod(0o640)
    path.symlink_to(target)
    write_baseline(str(path), [build_finding("dag", "a")])
    assert path.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    assert len(load_overrides(settings).baseline.entries) == 1
    assert sorted(tmp_path.iterdir()) == [path, target]


@pytest.mark.parametrize(
    ("text", "message"), [('{"version": 1, "overrides": []}', "block style"), ("overrides: [", "invalid YAML")]
)
def test_leaves_a_file_that_it_cannot_extend(path, text, message):
    path.write_text(text)
    with pytest.raises(ConfigurationError, match=message):
        write_baseline(str(path), [build_finding("dag", "a")])
    assert path.read_text() == text
