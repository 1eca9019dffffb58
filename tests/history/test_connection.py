"""The commands with no usable database."""

import os
import subprocess
import sys

import pytest

from tests.support.installation import PROJECT_ROOT, get_base_environment
from tests.support.servers import find_free_port


def run_python(home, *arguments, **variables):
    environment = get_base_environment()
    environment |= {"AIRFLOW_HOME": str(home), **variables}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=PROJECT_ROOT, capture_output=True, text=True
    )


@pytest.mark.parametrize(("command", "file_names"), [("why --format json", []), ("force d r t", ["airflow.db"])])
def test_creates_nothing(tmp_path, command, file_names):
    for name in file_names:
        (tmp_path / name).touch()
    process = run_python(tmp_path, "-m", "policies", *command.split())
    assert (process.returncode, process.stdout) == (2, "")
    assert "There is no Airflow database at" in process.stderr
    assert "use --api-url" in process.stderr
    assert [(path.name, path.stat().st_size) for path in tmp_path.iterdir()] == [(name, 0) for name in file_names]


def test_api_url_imports_no_airflow_and_reports_an_unreachable_server(tmp_path):
    script = f"""if True:
        import sys
        from policies.cli import main
        for command in ("why", "why d r t", "clear d r t", "force d r t", "requeue d r"):
            print(main([*command.split(), "--api-url", "http://127.0.0.1:{find_free_port()}"]))
        print({{"airflow", "sqlalchemy"}} & set(sys.modules))
    """
    process = run_python(tmp_path, "-c", script, AIRFLOW_CLI_TOKEN="token")
    assert process.stdout.split() == [*"22222", "set()"]
    assert process.stderr.count("127.0.0.1") == 5


@pytest.mark.parametrize(
    "command",
    [
        "why ?",
        "why d ?",
        "why d r ?",
        "clear ? r t",
        "requeue d ?",
        "force d r ?",
        "force d r t --reason ?",
        "audit --dag ?",
    ],
)
def test_rejects_an_argument_that_is_not_utf_8(site, capsys, command):
    with pytest.raises(SystemExit, match="2"):
        site.get_text(command.replace("?", os.fsdecode(b"\xff")))
    assert "is not valid UTF-8" in capsys.readouterr().err


def test_rejects_the_schema_of_another_version(site):
    site.execute_sql("alter table dag_run rename column run_type to kind")
    assert "its table 'dag_run' is different" in site.get_text("audit", 2)


def test_rejects_an_unmigrated_database(site):
    site.execute_sql("drop table dag_run")
    before = site.dump_database()
    assert "has not been migrated" in site.get_text("force d r t", 2)
    assert site.dump_database() == before
