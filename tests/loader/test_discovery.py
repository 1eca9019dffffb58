import json
import zipfile

import pytest

from policies.loader import loading
from tests.support.dag_projects import CLEAN_DAG, IMPORTS, WARNING_DAG


def test_follows_airflowignore_and_reads_archives(run_check, tmp_path):
    (tmp_path / "src").mkdir()
    for name in ("one", "two"):
        with zipfile.ZipFile(tmp_path / "src" / f"{name}.zip", "w") as archive:
            archive.writestr("names.py", f"NAME = {name!r}")
            archive.writestr("zipped.py", IMPORTS + "from names import NAME\n" + WARNING_DAG.replace("{!r}", "NAME"))
    files = {"src/.airflowignore": "old", "src/team/old/x.py": "1 / 0", "src/team/a.py": WARNING_DAG.format("a")}
    assert run_check("src", "src/team/a.py", files=files).select_fields("dag_id", "file", "line", "dag_files") == [
        ("one", "src/one.zip/zipped.py", 4, ["src/one.zip"]),
        ("a", "src/team/a.py", 3, ["src/team/a.py"]),
        ("two", "src/two.zip/zipped.py", 4, ["src/two.zip"]),
    ]
    assert run_check("src/team", "--dags-folder", "src").select_fields("dag_id") == [("a",)]


def test_an_unreadable_airflowignore_is_a_usage_error(run_check, tmp_path):
    run_check("dags", files={"dags/.airflowignore": "old", "dags/team/a.py": CLEAN_DAG.format("a")})
    (tmp_path / "dags/team/.airflowignore").write_text("old", encoding="utf-16")
    result = run_check("dags")
    assert result.status == 2 and "dags/team/.airflowignore: 'utf-8' codec can't decode" in result.stderr


def test_a_symbolic_link_loop_is_a_usage_error(run_check, tmp_path):
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/loop").symlink_to(tmp_path / "dags")
    result = run_check("dags")
    assert result.status == 2 and "recursive loop" in result.stderr


def test_each_symbolic_link_to_a_file_is_a_dag_file(run_check, tmp_path):
    (tmp_path / "b.py").symlink_to("a.py")
    assert run_check(".", files={"a.py": "dag = DAG(__file__[-4])"}).summary["dag_count"] == 2


@pytest.mark.parametrize("path", [".", "dags", "dags/team", "dags/team/a.py"])
def test_only_the_bundle_root_joins_the_import_path(run_check, tmp_path, path):
    source = (
        f"import sys\nassert [p for p in sys.path if p.startswith({str(tmp_path)!r})] == [{str(tmp_path / 'dags')!r}]"
    )
    result = run_check(path, files={"dags/team/a.py": f"{source}\ndag = DAG('a')", "plugins/hooks.py": "1 / 0"})
    assert (result.findings, result.summary["dag_files"]) == ([], ["dags/team/a.py"])


def test_a_configured_bundle_gives_its_root_and_name(run_check, tmp_path, monkeypatch):
    local = "airflow.dag_processing.bundles.local.LocalDagBundle"
    bundles = [{"name": name, "classpath": local, "kwargs": {"path": str(tmp_path / name)}} for name in ("x", "sales")]
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST", json.dumps(bundles))
    # `validate` is the first method that Airflow calls after it has set both attributes.
    source = """\
        import shared
        class Reporting(DAG):
            def validate(self): raise ValueError(f"{self.bundle_name} {self.relative_fileloc}")
        dag = Reporting("a")
        """
    files = {"sales/shared.py": "", "sales/team/a.py": source}
    assert run_check("sales/team", files=files).select_fields("message") == [("ValueError: sales team/a.py",)]
    assert run_check("sales/team", "--bundle-name", "x").select_fields("message") == [("ValueError: x team/a.py",)]


def test_an_invalid_bundle_list_is_a_usage_error(run_check, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST", '{"name": "x"}')
    result = run_check(".")
    assert result.status == 2 and "`dag_bundle_config_list` must be list" in result.stderr


def test_a_file_of_another_language_is_reported_as_unchecked(run_check, monkeypatch):
    monkeypatch.setattr(loading, "needs_language_runtime", lambda file, bundle_name: file.stem == "native")
    result = run_check(".", files={"a.py": CLEAN_DAG.format("a"), "native.py": "1 / 0"})
    assert (result.status, list(result.summary["unchecked_files"])) == (0, ["native.py"])
