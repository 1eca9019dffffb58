import json

from tests.support.dag_projects import CLEAN_DAG


def test_variables_come_from_the_environment_and_an_export(run_check, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_REGION", "eu")
    export = {"region": "us", "tables": ["a"], "limit": 5, "described": {"value": {"value": 1}, "description": "x"}}
    source = """\
        assert Variable.get("region") == "eu"
        assert Variable.get("limit") == "5"
        assert Variable.get("tables", deserialize_json=True) == ["a"]
        assert Variable.get("described", deserialize_json=True) == {"value": 1}
        assert Variable.get("absent", default=1) == 1
        assert list(Variable.keys(prefix="t")) == ["tables"]
        Variable.set("written", "yes")
        Variable.delete("limit")
        assert list(Variable.keys()) == ["described", "region", "tables", "written"]
        """
    files = {"export.json": json.dumps(export), "a.py": source, "b.py": source, "c.py": CLEAN_DAG.format("c")}
    assert run_check(".", "--variables", "export.json", "-j", "1", files=files).findings == []


def test_the_fix_for_a_missing_value_says_how_to_supply_it(run_check):
    files = {"connection.py": "Connection.get('db')", "keys.py": "assert not list(Variable.keys())"}
    connection, variable = run_check(".", files=files | {"variable.py": "Variable.get('absent')"}).findings
    assert "AIRFLOW_CONN_<ID>" in connection["fix"] and "--variables FILE" in variable["fix"]
