import json

import pytest

from tests.support.dag_projects import CLEAN_DAG

SECRET = "s3cr3t"
LEAKS = {
    "variable.py": "int(Variable.get('api_token'))",
    "quoted.py": "int(Variable.get('quoted_password'))",
    "exported.py": "int(Variable.get('db_password'))",
    "decoded.py": "import json; raise KeyError(json.loads(Variable.get('config'))['password'])",
    "environment.py": "import os; raise OSError(os.environ['AIRFLOW_VAR_API_TOKEN'])",
    "connection.py": "raise OSError(Connection.get('db').password)",
    "uri.py": "raise OSError(Connection.get('db').get_uri())",
    "literal.py": f"from airflow.sdk.log import mask_secret\nmask_secret('{SECRET}_5'); int('{SECRET}_5')",
    "task_id.py": """\
        with DAG("flow"):
            EmptyOperator(task_id="a") >> EmptyOperator(task_id=Variable.get("api_token"), trigger_rule="always")
            task.short_circuit(bool, task_id="gate_" + Variable.get("api_token"))() >> EmptyOperator(task_id="b")
        """,
}


@pytest.mark.parametrize("call", ["check text", "check json", "check github", "check sarif", "plan text", "plan json"])
def test_no_output_contains_a_secret(run_check, monkeypatch, call):
    monkeypatch.setenv("AIRFLOW_VAR_API_TOKEN", f"{SECRET}_1")
    monkeypatch.setenv("AIRFLOW_VAR_QUOTED_PASSWORD", f"{SECRET}\\2")
    monkeypatch.setenv("AIRFLOW_CONN_DB", f"postgres://user:{SECRET}%2F3@127.0.0.1/db")
    variables = {"db_password": f"{SECRET}_4", "config": {"password": f"{SECRET}_6"}}
    command, output_format = call.split()
    files = LEAKS | {"variables.json": json.dumps(variables)}
    result = run_check(".", "--variables", "variables.json", "--format", output_format, files=files, command=command)
    output = result.stdout + result.stderr
    assert result.status == 1 and "***" in output and SECRET not in output


def test_masking_does_not_change_the_verdict(run_check, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DB", "postgres://user:postgres@127.0.0.1/db")
    files = {
        "source.py": "Connection.get('db')\n" + CLEAN_DAG.format("load_postgres"),
        "waits.py": "with DAG('waits'): ExternalTaskSensor(task_id='wait', external_dag_id='load_postgres')",
    }
    assert run_check(".", "--complete", files=files).status == 0
