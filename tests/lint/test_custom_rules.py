"""Add rules from other packages: the installed example, and broken ones."""

import json
import os
import sys
import types
from importlib.metadata import EntryPoint

import pytest

from policies.lint import Problem, Rule, hookimpl, registry
from policies.lint.engine import run_collection_rules
from policies.sensors.dag_collection import DagCollection
from policies.testing import assert_lint_passes
from tests.support.bags import load_dag_source
from tests.support.dag_projects import CLEAN_DAG, ROOT, run_module, write_files
from tests.support.installation import install_package

EXAMPLE = ROOT / "examples" / "custom_rules"
OWNED_DAG = "with DAG('owned'): EmptyOperator(task_id='work', owner='data')\n"


@pytest.fixture(autouse=True)
def reset_registry():
    registry.load_registry.cache_clear()
    yield
    registry.load_registry.cache_clear()


@pytest.fixture
def installed_example(monkeypatch):
    monkeypatch.syspath_prepend(install_package(EXAMPLE))


def test_the_docs_show_the_example():
    assert (EXAMPLE / "platform_rules.py").read_text() in (ROOT / "docs" / "custom-rules.md").read_text()


def test_a_custom_rule_runs_at_import_on_a_dag_that_no_builtin_rule_examines(installed_example, tmp_path):
    bag = load_dag_source(tmp_path, CLEAN_DAG.format("unowned") + OWNED_DAG)
    (error,) = bag.import_errors.values()
    assert "[missing-owner] DAG `unowned`, task `work`" in error
    assert bag.dag_ids == ["owned"]


def test_a_custom_rule_takes_overrides(installed_example, tmp_path, monkeypatch):
    (tmp_path / "overrides.yaml").write_text("overrides:\n- rules: {missing-owner: warning}\n")
    monkeypatch.setenv("AIRFLOW__SKIPGUARD__OVERRIDES_FILE", str(tmp_path / "overrides.yaml"))
    assert "**missing-owner**" in load_dag_source(tmp_path, CLEAN_DAG.format("unowned")).dags["unowned"].doc_md


def run_in_project(tmp_path, source, *arguments):
    write_files(tmp_path / "project", {"dags/flow.py": source})
    path = os.pathsep.join(map(str, (tmp_path / "library", install_package(EXAMPLE))))
    return run_module(tmp_path / "project", *arguments, PYTHONPATH=path)


def test_check_reports_a_custom_finding_and_a_crash(tmp_path):
    # An operator that makes the example's rule raise AttributeError.
    source = CLEAN_DAG.format("unowned") + (
        "class Broken(EmptyOperator):\n"
        "    def __getattribute__(self, name):\n"
        "        import sys\n"
        "        if sys._getframe(1).f_globals['__name__'] == 'platform_rules': raise AttributeError(name)\n"
        "        return super().__getattribute__(name)\n"
        "with DAG('broken'): Broken(task_id='work')\n"
    )
    result = run_in_project(tmp_path, source, "policies", "check", "dags", "--format", "json")
    findings = {(each["rule"], each["dag_id"], each["severity"]) for each in json.loads(result.stdout)["findings"]}
    assert findings == {("missing-owner", "unowned", "error"), ("rule-crash", "broken", "error")}
    assert result.returncode == 1


def test_the_pytest_plugin_runs_a_custom_rule(tmp_path):
    result = run_in_project(
        tmp_path, CLEAN_DAG.format("unowned"), "pytest", "-p", "policies.testing.plugin", "--skipguard", "dags"
    )
    assert "missing-owner" in result.stdout and "1 failed" in result.stdout


def install_plugin(monkeypatch, get_rules):
    module = types.ModuleType("site_rules")
    if get_rules:
        module.skipguard_get_rules = hookimpl(get_rules)
    monkeypatch.setitem(sys.modules, "site_rules", module)
    monkeypatch.setattr(registry, "entry_points", lambda group: [EntryPoint("site", "site_rules", group)])


def define_rule(**attributes):
    return type("Custom", (Rule,), attributes)


@pytest.mark.parametrize(
    ("get_rules", "cause"),
    [
        (None, "decorated with `@hookimpl`"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(0), "SystemExit"),
        (lambda: [define_rule(name="custom")], "not an instance of `Rule`"),
        (lambda: [define_rule()()], "needs a `name`"),
        (lambda: [define_rule(name="Custom Rule")()], "needs a `name`"),
        (lambda: [define_rule(name="custom", level="error")()], "`level` that is a `Level`"),
        (lambda: [define_rule(name="never-runs")()], "`never-runs` is already registered"),
        (lambda: [define_rule(name="import-error")()], "`import-error` is already registered"),
    ],
)
def test_a_broken_plugin_is_reported_and_affects_no_builtin_rule_or_dag(monkeypatch, tmp_path, get_rules, cause):
    install_plugin(monkeypatch, get_rules)
    (finding,) = run_collection_rules(DagCollection([]))
    assert finding.rule == "rule-crash" and "site_rules" in finding.message and cause in finding.message
    assert type(registry.get_rules()["never-runs"]).__name__ == "NeverRuns"
    assert load_dag_source(tmp_path, OWNED_DAG).dags["owned"].doc_md is None


@pytest.mark.parametrize(
    ("check_dag", "cause"),
    [
        (lambda *_: 1 / 0, r"ZeroDivisionError: .* \(raised at .*test_custom_rules.py:\d+\)"),
        (lambda *_: sys.exit(0), "SystemExit"),
        (lambda *_: None, "TypeError"),
        (lambda *_: ["text"], "TypeError: expected a `Problem`, not 'text'"),
        (lambda *_: [Problem("work", ValueError(), "Fix.")], "TypeError: .* must be strings"),
    ],
    ids=["raises", "exits", "returns None", "yields text", "yields an invalid message"],
)
def test_a_crashing_rule_refuses_no_dag_but_fails_a_test(monkeypatch, tmp_path, check_dag, cause):
    install_plugin(monkeypatch, lambda: [define_rule(name="custom", check_dag=check_dag)()])
    dag = load_dag_source(tmp_path, OWNED_DAG).dags["owned"]
    with pytest.raises(AssertionError, match=f"The rule `custom` raised {cause}"):
        assert_lint_passes(dag)
