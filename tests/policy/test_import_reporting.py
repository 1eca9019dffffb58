import inspect

import pytest
from airflow.serialization.serialized_objects import DagSerialization

from policies.config.overrides import get_scope
from policies.lint import rule as rule_module
from policies.lint.formatters.at_import import MAX_SHOWN
from policies.lint.registry import get_rules
from policies.model.stored_findings import FINDINGS_KEY, decode_findings
from policies.policy import import_reporting
from tests.support.bags import load_dag_source, serialize_dag

REFUSED = """
def build_dag(dag_id):
    with DAG(dag_id, schedule="@daily", start_date=START) as dag:
        paths = [EmptyOperator(task_id="a"), EmptyOperator(task_id="b")]
        paths >> BashOperator(task_id="first", bash_command="true")
        paths >> BashOperator(task_id="second", bash_command="true")
        BranchPythonOperator(task_id="pick", python_callable=lambda params: "a" if params else "b") >> paths
    return dag
one = build_dag("one")
"""
WARNED = """
TAGS, DEFAULTS = ["team"], {{"retries": 1}}
with DAG("warned", tags=TAGS, default_args=DEFAULTS, doc_md={docs!r}):
    EmptyOperator(task_id="work") >> EmptyOperator(task_id="notify", trigger_rule="always")
with DAG("clean", tags=TAGS, default_args=DEFAULTS):
    EmptyOperator(task_id="work")
"""


@pytest.fixture
def configure(monkeypatch, tmp_path):
    def set_options(overrides=None, **options):
        if overrides is not None:
            options["overrides_file"] = tmp_path / "overrides.yaml"
            options["overrides_file"].write_text(f"overrides:\n- {overrides}\n")
        for name, value in options.items():
            monkeypatch.setenv(f"AIRFLOW__SKIPGUARD__{name.upper()}", str(value))

    return set_options


def get_import_error(bag):
    (error,) = bag.import_errors.values()
    return error


def test_one_violation_has_every_error_of_the_file(tmp_path):
    error = get_import_error(load_dag_source(tmp_path, REFUSED + "two = build_dag('two')"))
    assert error.startswith("AirflowClusterPolicyViolation: skipguard found 4 errors.")
    for dag_id in ("one", "two"):
        for task_id, line in (("first", 6), ("second", 7)):
            assert f"[never-runs] DAG `{dag_id}`, task `{task_id}` ({tmp_path}/dag_file.py:{line})\n" in error
    assert "found 2 errors" in get_import_error(load_dag_source(tmp_path, REFUSED))


def test_a_file_of_many_refused_dags_is_parsed_once_and_shows_its_first_errors(tmp_path, monkeypatch):
    files, read_source = [], import_reporting.read_source
    monkeypatch.setattr(import_reporting, "read_source", lambda file: files.append(file) or read_source(file))
    error = get_import_error(
        load_dag_source(tmp_path, REFUSED + "for index in range(30): build_dag(f'dag_{index:02}')")
    )
    assert len(files) == 1
    assert error.count("[never-runs]") == MAX_SHOWN
    assert "found 62 errors" in error and "lists the other 42" in error
    assert "`dag_09`" in error and "`dag_10`" not in error


def test_warnings_are_stored_as_a_tag_docs_and_data(tmp_path):
    source = WARNED.format(docs=None)
    bag = load_dag_source(tmp_path, source)
    dag, stored = bag.dags["warned"], serialize_dag(bag.dags["warned"])
    assert dag.tags == {"skipguard:warning", "team"}
    assert dag.doc_md.startswith("### skipguard warnings\n\n- **always-with-parents** on `notify`: ")
    (finding,) = decode_findings(DagSerialization.from_dict(stored).default_args[FINDINGS_KEY], "warned")
    assert (finding.rule, finding.counterexample.path) == ("always-with-parents", ("work", "notify"))
    assert serialize_dag(bag.dags["clean"]) == serialize_dag(
        load_dag_source(tmp_path, source, plugins=()).dags["clean"]
    )


def test_stored_warnings_do_not_change_with_a_second_lint_or_the_location(tmp_path):
    source = WARNED.format(docs="\n    Text.\n    ")
    dag = load_dag_source(tmp_path, source).dags["warned"]
    before = serialize_dag(dag)
    import_reporting.lint_dag(dag, get_scope(dag))
    assert serialize_dag(dag) == before
    (tmp_path / "other").mkdir()
    moved = load_dag_source(tmp_path / "other", "\n\n" + source).dags["warned"]
    assert (moved.doc_md, moved.default_args) == (dag.doc_md, dag.default_args)


@pytest.mark.parametrize(
    "docs", ["Text.", "Run this:\n\n    rm *.tmp\n", "\n    # Title\n\n        code\n    ", "A\n\tB"]
)
def test_the_authors_docs_are_unchanged_in_the_dag_and_as_the_api_serves_them(tmp_path, docs):
    doc_md = load_dag_source(tmp_path, WARNED.format(docs=docs)).dags["warned"].doc_md
    assert doc_md.startswith(docs.rstrip())
    assert inspect.cleandoc(doc_md).startswith(f"{inspect.cleandoc(docs).rstrip()}\n\n### skipguard warnings\n\n- ")


def test_a_task_whose_docs_are_a_tuple_imports(tmp_path):
    source = """
    with DAG("dag", schedule="@daily", start_date=START):
        load = EmptyOperator(task_id="load", depends_on_past=True)
        ShortCircuitOperator(task_id="gate", python_callable=bool) >> load
        load.doc_md = ("one", "two")
    """
    assert load_dag_source(tmp_path, source).dags["dag"].get_task("load").doc_md == ("one", "two")


@pytest.mark.parametrize("options", [{"lint": " WARN "}, {"overrides": "{dag: 'o*', lint: warn}"}])
def test_lint_warn_shows_errors_as_warnings(tmp_path, configure, options):
    configure(**options)
    dag = load_dag_source(tmp_path, REFUSED).dags["one"]
    assert "skipguard:warning" in dag.tags and "**never-runs** on `second`" in dag.doc_md


@pytest.mark.parametrize("options", [{"lint": "off"}, {"overrides": "{ignore: never-runs, reason: known}"}])
def test_a_hidden_finding_leaves_the_dag_as_on_stock_airflow(tmp_path, configure, options):
    configure(**options)
    assert serialize_dag(load_dag_source(tmp_path, REFUSED).dags["one"]) == serialize_dag(
        load_dag_source(tmp_path, REFUSED, plugins=()).dags["one"]
    )


def test_an_entry_can_enforce_what_the_site_does_not(tmp_path, configure):
    configure("{task: second, lint: enforce}", lint="off")
    error = get_import_error(load_dag_source(tmp_path, REFUSED))
    assert "found 1 error." in error and "task `second`" in error


def test_an_ignore_tag_can_be_forbidden(tmp_path, configure):
    source = REFUSED.replace("START", "START, tags=['skipguard:ignore:never-runs']")
    assert load_dag_source(tmp_path, source).dag_ids == ["one"]
    configure(allow_ignore_tags="False")
    assert "[never-runs]" in get_import_error(load_dag_source(tmp_path, source))


def test_a_crashing_rule_refuses_no_dag_and_the_other_rules_run(tmp_path, monkeypatch):
    monkeypatch.setattr(get_rules()["never-runs"], "check_dag", lambda context: 1 / 0)
    bag = load_dag_source(tmp_path, REFUSED + WARNED.format(docs=None))
    assert not bag.import_errors
    assert bag.dags["one"].doc_md is None and "always-with-parents" in bag.dags["warned"].doc_md


@pytest.mark.parametrize(("module", "name"), [(rule_module, "read_graph"), (import_reporting, "format_errors")])
def test_an_internal_error_refuses_no_dag(tmp_path, monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_: 1 / 0)
    assert load_dag_source(tmp_path, REFUSED).dag_ids == ["one"]


def test_findings_are_counted(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(import_reporting, "increment_counter", lambda *args, **tags: calls.append((*args, tags)))
    load_dag_source(tmp_path, REFUSED)
    assert calls == [("findings", {"dag_id": "one", "rule": "never-runs", "severity": "error"})] * 2


def test_no_graph_is_built_if_no_rule_can_apply(tmp_path, monkeypatch):
    dags = []
    monkeypatch.setattr(rule_module, "read_graph", dags.append)
    source = """
    with DAG("dag", schedule="@daily", start_date=START, default_args={"depends_on_past": True}):
        ShortCircuitOperator(task_id="gate", python_callable=bool) >> EmptyOperator(task_id="load")
    """
    assert load_dag_source(tmp_path, source).dag_ids == ["dag"]
    assert dags == []
