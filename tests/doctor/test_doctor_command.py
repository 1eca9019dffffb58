import json
import os
import subprocess
import sys

from tests.support.installation import PROJECT_ROOT, copy_drop_in, install_package


def run_doctor(home, *options, python_path="", cwd=PROJECT_ROOT, **variables):
    environment = {**os.environ, "AIRFLOW_HOME": str(home), "PYTHONPATH": str(python_path), "COLUMNS": "999"}
    command = [sys.executable, "-m", "policies", "doctor", *options]
    return subprocess.run(command, env=environment | variables, cwd=cwd, capture_output=True, text=True)


def test_both_installations_without_a_database(tmp_path):
    with open(copy_drop_in(tmp_path) / "airflow_local_settings.py", "a") as file:
        file.write("print('a site that prints')\n")
    (tmp_path / "airflow.cfg").write_text("[skipguard]\nlint = Warn\n")

    process = run_doctor(
        tmp_path, "--format", "json", python_path=install_package(), cwd=tmp_path, AIRFLOW__SKIPGUARD__RUNTIME="on"
    )
    report = json.loads(process.stdout)
    assert (process.returncode, report["ok"], report["active"]) == (0, True, True), process.stdout
    assert report["ways"] == ["entry point", "airflow_local_settings"]
    assert [check["name"] for check in report["checks"] if check["status"] != "ok"] == ["scheduler", "shadowing"]
    assert "lint = warn (airflow.cfg), runtime = on (environment), allow_ignore_tags = on (default)" in process.stdout
    assert not (tmp_path / "airflow.db").exists()


def test_working_directory_is_not_an_installation(tmp_path):
    process = run_doctor(tmp_path)
    assert process.returncode == 1
    assert "Not active" in process.stdout


def test_reports_failing_import_and_shadowing_module(tmp_path):
    config = copy_drop_in(tmp_path)
    (config / "airflow_local_settings.py").write_text("\nraise RuntimeError('no vault')\n")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/policies.py").touch()

    process = run_doctor(tmp_path, python_path=tmp_path / "site", cwd=config)
    assert process.returncode == 1
    assert f"RuntimeError: no vault ({config}/airflow_local_settings.py, line 2)" in process.stdout
    assert f"{tmp_path}/site/policies.py and skipguard's package {config}/policies" in process.stdout
