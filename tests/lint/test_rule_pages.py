"""Check that every rule has a page, and that the page's examples behave as it says."""

import re
import textwrap
from pathlib import Path

import pytest

from policies.config.overrides import get_scope
from policies.lint.engine import run_collection_rules, run_dag_rules
from policies.lint.registry import get_catalogue, get_rules
from policies.model.findings import Level
from policies.reader.dag_graph import read_graph
from policies.sensors.dag_collection import DagCollection
from policies.sensors.dag_summary import summarize_dag
from tests.support.bags import load_dag_source

PAGES = Path(__file__).parents[2] / "docs" / "rules"
#: An example may omit its imports and its DAG.
DAG_HEADER = 'with DAG("example", schedule="@daily", start_date=START):\n'
IMPORTS = "from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator\n"


@pytest.fixture(params=sorted(get_rules()))
def name(request, monkeypatch, tmp_path):
    """The name of a rule, which is enabled if it is off by default."""
    if get_rules()[request.param].level is Level.OFF:
        (tmp_path / "overrides.yaml").write_text(f"overrides:\n- rules: {{{request.param}: warning}}\n")
        monkeypatch.setenv("AIRFLOW__SKIPGUARD__OVERRIDES_FILE", str(tmp_path / "overrides.yaml"))
    return request.param


def read_examples(name):
    bad, good = re.findall(r"^```python\n(.*?)^```", (PAGES / f"{name}.md").read_text(), re.M | re.S)
    return [source if "DAG(" in source else DAG_HEADER + textwrap.indent(source, "    ") for source in (bad, good)]


def list_reported_rules(directory, source, name):
    """List the rules that report on `source`, among `name` and those that are on by default."""
    bag = load_dag_source(directory, IMPORTS + source, plugins=())
    assert bag.dags and not bag.import_errors
    findings = [finding for dag in bag.dags.values() for finding in run_dag_rules(dag, get_scope(dag))]
    summaries = [summarize_dag(dag, read_graph(dag)) for dag in bag.dags.values()]
    findings += run_collection_rules(DagCollection(summaries, complete=name.endswith("-target-missing")))
    return [finding.rule for finding in findings if finding.rule == name or finding.level is not Level.OFF]


def test_the_bad_example_has_the_finding(name, tmp_path):
    assert name in list_reported_rules(tmp_path, read_examples(name)[0], name)


def test_the_good_example_has_no_finding(name, tmp_path):
    assert list_reported_rules(tmp_path, read_examples(name)[1], name) == []


def test_the_page_states_the_level(name):
    assert f"Level: {get_rules()[name].level.value}" in (PAGES / f"{name}.md").read_text()


def test_the_index_lists_every_rule_under_its_level_and_no_other_page_exists():
    rows = re.findall(r"^\| (error|warning|off) \|(.*)", (PAGES / "README.md").read_text(), re.M)
    listed = {name: level for level, cells in rows for name in re.findall(r"`([a-z-]+)`", cells)}
    assert listed == {name: rule.level.value for name, rule in get_catalogue().items()}
    assert {page.stem for page in PAGES.glob("*.md")} == {"README", *get_rules()}
