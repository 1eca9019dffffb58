import json

from airflow.sdk.importers import reset_importer_registry
from airflow.sdk.importers.yaml_importer.migrator import DAG_SCHEMA_PREFIX

from tests.support.dag_projects import WARNING_DAG


def test_a_finding_is_at_the_line_that_constructs_the_task(run_check):
    source = """\
        import enum
        class Id(str, enum.Enum):
            DAG, TASK = "flow", "named"
        class Notify(EmptyOperator):
            def __init__(self, **options):
                super().__init__(trigger_rule="always", **options)
        @task(trigger_rule="always")
        def step(x=None): ...
        late = Notify(task_id="late")
        late_mapped = BashOperator.partial(task_id="mapped", trigger_rule="always").expand(bash_command=["true"])
        with DAG(Id.DAG):
            work = EmptyOperator(task_id="work")
            work >> step()
            work >> Notify(
                task_id=Id.TASK
            )
        work >> [late, late_mapped]
        """
    assert run_check(".", files={"flow.py": source}).select_fields("task_id", "line") == [
        ("late", 10),
        ("mapped", 11),
        ("step", 14),
        ("named", 15),
    ]


def test_a_finding_is_in_the_file_that_constructs_the_dag_and_names_the_others(run_check):
    helpers = """\
        def create_task(**options):
            return EmptyOperator(task_id="notify", **options)
        def create_dag(dag_id):
            with DAG(dag_id) as dag:
                EmptyOperator(task_id="work") >> create_task(trigger_rule="always")
            return dag
        """
    flow = """\
        from lib.helpers import create_dag, create_task
        with DAG("own"):
            EmptyOperator(task_id="work") >> create_task(trigger_rule="always")
        generated = create_dag("generated")
        """
    result = run_check(".", files={"dags/lib/helpers.py": helpers, "dags/flow.py": flow})
    assert result.select_fields("dag_id", "file", "line", "related_locations", "dag_files") == [
        ("own", "dags/flow.py", 4, [{"file": "dags/lib/helpers.py", "line": 3}], ["dags/flow.py"]),
        ("generated", "dags/lib/helpers.py", 3, [{"file": "dags/flow.py", "line": 5}], ["dags/flow.py"]),
    ]


def test_an_installed_bundle_is_not_taken_for_a_library(run_check):
    result = run_check("site-packages/dags", files={"site-packages/dags/a.py": WARNING_DAG.format("a")})
    assert result.select_fields("file", "line", "related_locations") == [("site-packages/dags/a.py", 3, [])]


def test_a_finding_in_a_yaml_dag_is_at_its_task(run_check, monkeypatch, request):
    importers = [{"classpath": "airflow.sdk.importers.yaml_importer.YamlDagImporter"}]
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_IMPORTER_CONFIGS", json.dumps(importers))
    reset_importer_registry()
    request.addfinalizer(reset_importer_registry)
    source = f"""\
        $schema: {DAG_SCHEMA_PREFIX}2026-10-30.json
        dag_id: flow
        tasks:
          - id: work
            uses: airflow.providers.standard.operators.empty.EmptyOperator
          - id: notify
            uses: airflow.providers.standard.operators.empty.EmptyOperator
            needs: [work]
            trigger_rule: always
        """
    result = run_check(".", files={"flow.yaml": source})
    assert result.select_fields("rule", "file", "line") == [("always-with-parents", "flow.yaml", 6)]
