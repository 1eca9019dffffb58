import pytest

from policies.airflow_compat import timetables
from tests.support.dag_imports import ExternalTaskMarker
from tests.support.sensors import build_producer, collect_findings


@pytest.fixture
def dag():
    dag = build_producer("@daily")
    ExternalTaskMarker(task_id="mark", external_dag_id="consumer", external_task_id="wait", dag=dag)
    return dag


def test_support_is_detected_as_the_provider_detects_it():
    from airflow.providers.standard.sensors.external_task import ExternalClearTarget

    assert timetables.SUPPORTS_MARKERS is (ExternalClearTarget is not None)


@pytest.mark.parametrize(("is_supported", "expected_rules"), [(False, ["marker-has-no-effect"]), (True, [])])
def test_reported_only_while_airflow_lacks_support(monkeypatch, dag, is_supported, expected_rules):
    monkeypatch.setattr(timetables, "SUPPORTS_MARKERS", is_supported)
    assert list(collect_findings(dag)) == expected_rules
