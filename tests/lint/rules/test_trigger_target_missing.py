import pytest

from policies.model.findings import Level
from tests.support.sensors import build_dags, build_producer, collect_findings, get_only_finding

RULE = "trigger-target-missing"


def build_pair(call):
    return build_producer(None), *build_dags(f"""
        with DAG("controller", schedule=None) as dag:
            source = EmptyOperator(task_id="source")
            TriggerDagRunOperator{call}
    """)


@pytest.mark.parametrize(
    "call",
    [
        "(task_id='start', trigger_dag_id='%s')",
        ".partial(task_id='start').expand(trigger_dag_id=['producer', '%s'])",
        ".partial(task_id='start', trigger_dag_id='%s').expand(conf=source.output)",
        ".partial(task_id='start').expand_kwargs([{'trigger_dag_id': '%s'}])",
    ],
)
def test_error_only_in_a_complete_collection(call):
    finding = get_only_finding(RULE, *build_pair(call % "retired"), complete=True)
    assert (finding.task_id, finding.level) == ("start", Level.ERROR)
    assert "`retired`" in finding.message
    assert collect_findings(*build_pair(call % "retired")) == {}
    assert collect_findings(*build_pair(call % "producer"), complete=True) == {}


def test_misspelled_id_is_a_warning():
    finding = get_only_finding(RULE, *build_pair("(task_id='start', trigger_dag_id='prodcuer')"))
    assert finding.level is Level.WARNING
    assert "`producer`" in finding.fix


@pytest.mark.parametrize(
    "call",
    [
        "(task_id='start', trigger_dag_id='load_{{ params.table }}')",
        ".partial(task_id='start').expand(trigger_dag_id=source.output)",
        ".partial(task_id='start').expand_kwargs(source.output)",
    ],
)
def test_silent_if_the_id_is_known_only_at_run_time(call):
    assert collect_findings(*build_pair(call), complete=True) == {}
