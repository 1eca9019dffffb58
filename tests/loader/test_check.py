import pytest
import yaml

from policies import cluster_policy
from policies.cli import main
from policies.lint import registry
from policies.lint.rule import Rule
from tests.support.bags import use_policies
from tests.support.dag_projects import CLEAN_DAG, ERROR_DAG, ROOT, WARNING_DAG, write_files

SENSOR_DAG = """\
with DAG("waits", schedule="@daily", start_date=datetime(2024, 1, 1)):
    ExternalTaskSensor(task_id="wait", external_dag_id="elsewhere")
"""


def test_exit_status_follows_the_level(run_check):
    files = {"clean.py": CLEAN_DAG.format("a"), "warned.py": WARNING_DAG.format("b"), "bad.py": ERROR_DAG.format("c")}
    assert run_check("clean.py", "--strict", files=files).status == 0
    assert [run_check(*call).status for call in (["warned.py"], ["warned.py", "--strict"], ["bad.py"])] == [0, 1, 1]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("clean.py gone.py", "no such file or directory: gone.py"),
        ("empty", "no DAG found in empty"),
        ("clean.py --write-baseline", "give --overrides FILE"),
        ("clean.py --overrides gone.yaml", "gone.yaml"),
        ("clean.py --overrides typo.yaml", "never-run"),
        ("clean.py --plugins-folder clean.py", "no such directory: clean.py"),
        ("clean.py --variables gone.json", "no such file or directory: gone.json"),
        ("clean.py --variables broken.json", "broken.json: line 2 is invalid"),
        ("clean.py --bundle-name other", "which has: dags-folder"),
    ],
)
def test_rejects_invalid_arguments(run_check, arguments, expected_message):
    files = {
        "clean.py": CLEAN_DAG.format("clean"),
        "empty/notes.txt": "",
        "typo.yaml": "overrides: [{rules: {never-run: warning}}]",
        "broken.json": '{\n"password": "hunter22",,}',
    }
    result = run_check(*arguments.split(), files=files)
    assert (result.status, result.stdout) == (2, "")
    assert expected_message in result.stderr and "hunter22" not in result.stderr


def test_an_invalid_setting_fails_the_command(run_check, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SKIPGUARD__RUNTIME", "sometimes")
    result = run_check(".", files={"clean.py": CLEAN_DAG.format("clean")})
    assert result.status == 2 and "runtime is 'sometimes'" in result.stderr


def test_findings_do_not_depend_on_the_installed_policy_or_the_lint_mode(run_check, monkeypatch):
    with use_policies():
        expected = run_check(".", files={"bad.py": ERROR_DAG.format("bad")})
    assert expected.select_fields("severity", "dag_id", "task_id", "line") == [("error", "bad", "join", 5)]
    with use_policies(cluster_policy):
        assert run_check(".").findings == expected.findings
    monkeypatch.setenv("AIRFLOW__SKIPGUARD__LINT", "warn")
    assert run_check(".").findings == expected.findings


@pytest.mark.parametrize("method", ["check_dag", "check_collection"])
def test_a_crashed_rule_fails_the_command(run_check, monkeypatch, method):
    rule = type("Crashing", (Rule,), {"name": "crashing", method: lambda self, subject: 1 / 0})()
    monkeypatch.setattr(registry, "load_registry", lambda: registry._Registry({rule.name: rule}, {}, {}))
    result = run_check(".", files={"clean.py": CLEAN_DAG.format("clean")})
    assert (result.status, result.select_fields("rule")) == (1, [("rule-crash",)])


def test_a_duplicate_id_is_a_warning_in_the_later_file(run_check):
    result = run_check(".", files={"a.py": CLEAN_DAG.format("same"), "b.py": CLEAN_DAG.format("same")})
    assert (result.status, result.select_fields("rule", "file", "line")) == (0, [("duplicate-dag-id", "b.py", 2)])
    assert "`a.py`" in result.findings[0]["message"]


def test_complete_makes_an_unknown_dag_an_error_unless_a_file_is_unchecked(run_check):
    assert run_check(".", files={"waits.py": SENSOR_DAG}).findings == []
    assert run_check(".", "--complete").select_fields("rule", "line") == [("sensor-target-missing", 3)]
    result = run_check(".", "--complete", files={"target.py": "import no_such_module"})
    assert result.select_fields("rule") == [("import-error",)]


def test_the_summary_counts_unchecked_files_and_sensors(run_check):
    result = run_check(".", "--format", "text", files={"waits.py": SENSOR_DAG, "a.py": "1 / 0", "b.py": "1 / 0"})
    assert "1 error in 1 DAG from 3 files.\n2 files not checked: import error (2).\n" in result.stdout
    assert "1 sensor not checked: the target DAG is not among the checked DAGs (1)." in result.stdout


def test_a_baseline_accepts_only_existing_findings(run_check, tmp_path):
    call = ("dags", "--complete", "--strict", "--overrides", "accepted.yaml")
    result = run_check(*call, "--write-baseline", files={"dags/a.py": WARNING_DAG.format("a"), "dags/b.py": SENSOR_DAG})
    assert (result.status, result.findings) == (0, []) and "Accepted 2 findings in accepted.yaml" in result.stderr
    written = (tmp_path / "accepted.yaml").read_text()
    assert run_check(*call, "--write-baseline").status == 0 and (tmp_path / "accepted.yaml").read_text() == written
    result = run_check(*call, files={"dags/a.py": WARNING_DAG.format("a").replace("notify", "notify_2")})
    assert result.select_fields("rule") == [("unused-override",), ("always-with-parents",)]
    assert '"notify"' in written.splitlines()[result.findings[0]["line"] - 1]


@pytest.mark.parametrize(("path", "unused_count"), [(".", 1), ("dags", 1), ("dags/team", 0), ("dags/team/a.py", 0)])
def test_file_globs_start_at_the_dags_folder_for_any_path(run_check, path, unused_count):
    overrides = "overrides:\n- {file: /team/*.py, rules: {always-with-parents: error}}\n- {file: dags/, lint: off}"
    files = {"dags/team/a.py": WARNING_DAG.format("a"), "o.yaml": overrides}
    result = run_check(path, "--overrides", "o.yaml", files=files)
    assert result.select_fields("severity") == [("error",)] + [("warning",)] * unused_count


def test_the_pre_commit_hooks_are_valid_calls(run_check, tmp_path):
    write_files(tmp_path, {"dags/bad.py": ERROR_DAG.format("bad")})
    for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text()):
        assert hook["pass_filenames"] is False and main([*hook["entry"].split()[1:], *hook["args"]]) == 1


@pytest.mark.parametrize(
    "change", ["EmptyOperator(task_id='late', dag=dag)", "dag.end_date = datetime.now().astimezone()"]
)
def test_a_dag_that_changes_after_its_with_block_is_reported_once(run_check, change):
    source = WARNING_DAG.format("flow").replace("):", ") as dag:", 1) + change
    assert run_check(".", files={"flow.py": source}).select_fields("rule") == [("always-with-parents",)]


@pytest.mark.parametrize(("support_file", "status"), [("b/plugins/x.py", 2), ("a/config/x.py", 2), ("b/x.txt", 0)])
def test_several_projects_are_refused_if_one_has_plugins_or_config(run_check, support_file, status):
    files = {"a/dags/a.py": CLEAN_DAG.format("a"), "b/dags/b.py": CLEAN_DAG.format("b"), support_file: ""}
    result = run_check("a/dags", "b/dags", files=files)
    assert (result.status, "once for each project" in result.stderr) == (status, status == 2)
