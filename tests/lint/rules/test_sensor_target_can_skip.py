from unittest.mock import Mock

import pytest

from policies.lint.rules import sensor_target_can_skip
from tests.support.sensors import (
    build_consumer,
    build_dags,
    collect_findings,
    get_only_finding,
    parse_offers,
)

RULE = "sensor-target-can-skip"

(PRODUCER,) = build_dags("""
    def create_task(task_id, **options):
        return EmptyOperator(task_id=task_id, **options)

    def create_gate(task_id):
        return ShortCircuitOperator(task_id=task_id, python_callable=bool, ignore_downstream_trigger_rules=False)

    with DAG("producer", schedule="@daily", start_date=START) as dag:
        below_gate = create_gate("gate") >> create_task("mid") >> create_task("below_gate")
        below_gate >> create_task("clean_up", trigger_rule="all_done")
        PythonSensor(task_id="soft", python_callable=bool, soft_fail=True) >> create_task("below_soft")
        with TaskGroup("arms") as arms:
            create_task("a"), create_task("b")
        pick = BranchPythonOperator(task_id="pick", python_callable=lambda ds: "arms.a" if ds else "arms.b")
        pick >> arms >> create_task("join", trigger_rule="none_failed_min_one_success")
        either = create_task("either", trigger_rule="none_failed_min_one_success")
        create_gate("one") >> create_task("x") >> either
        create_gate("two") >> create_task("y") >> either
""")


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"external_task_id": "below_gate"}, "When `gate` is false: `below_gate` is skipped"),
        ({"external_task_ids": ["gate", "soft"]}, "`soft` can skip itself (`soft_fail`)"),
        ({"external_task_id": "below_soft"}, "When `soft` skips itself"),
        ({"external_task_id": "arms.b"}, "When `pick` chooses `arms.a`"),
        ({"external_task_group_id": "arms"}, "When `pick` chooses"),
        ({"external_task_id": "either"}, "`either` is skipped"),
        ({"external_task_id": "mid", "failed_states": ["failed"]}, "`mid` is skipped"),
    ],
)
def test_found_and_fixed(options, expected_text):
    finding = get_only_finding(RULE, PRODUCER, build_consumer("@daily", **options))
    assert expected_text in finding.message
    assert parse_offers(finding)
    for offer in parse_offers(finding):
        assert collect_findings(PRODUCER, build_consumer("@daily", **options, **offer)) == {}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"external_task_id": "gate"},
        {"external_task_id": "clean_up"},
        {"external_task_id": "join"},
        {"external_task_id": "mid", "failed_states": ["failed", "skipped"]},
    ],
)
def test_silent(options):
    assert collect_findings(PRODUCER, build_consumer("@daily", **options)) == {}


def test_fix_keeps_the_existing_states_and_states_its_effects():
    options = {"external_task_group_id": "arms", "allowed_states": ["success", "failed"]}
    finding = get_only_finding(RULE, PRODUCER, build_consumer("@daily", **options))
    assert parse_offers(finding) == [
        {"skipped_states": ["skipped"]},
        {"allowed_states": ["failed", "success", "skipped"]},
    ]
    assert "even one of its target tasks" in finding.fix
    assert "need no output" in finding.fix


@pytest.mark.parametrize("branch_count", [3, 60])
def test_simulation_count_does_not_grow_with_the_dag(monkeypatch, branch_count):
    simulate_run = Mock(wraps=sensor_target_can_skip.simulate_run)
    monkeypatch.setattr(sensor_target_can_skip, "simulate_run", simulate_run)
    dags = build_dags(f"""
        with DAG("producer", schedule="@daily", start_date=START) as producer:
            previous = EmptyOperator(task_id="start")
            for index in range({branch_count}):
                arms = [EmptyOperator(task_id=f"{{name}}_{{index}}") for name in "ab"]
                join = EmptyOperator(task_id=f"join_{{index}}", trigger_rule="none_failed_min_one_success")
                branch = BranchPythonOperator(task_id=f"pick_{{index}}", python_callable=min)
                previous = previous >> branch >> arms >> join
        with DAG("consumer", schedule="@daily", start_date=START) as consumer:
            for task_id in producer.task_ids:
                ExternalTaskSensor(task_id=task_id, external_dag_id="producer", external_task_id=task_id)
    """)
    reported_ids = {finding.task_id for finding in collect_findings(*dags)[RULE]}
    assert reported_ids == {f"{name}_{index}" for name in "ab" for index in range(branch_count)}
    assert simulate_run.call_count == 2


@pytest.mark.parametrize(("choice_count", "expected_text"), [(5, "is skipped"), (101, "unchecked")])
def test_target_that_only_the_last_choice_skips(choice_count, expected_text):
    dags = build_dags(f"""
        with DAG("producer", schedule="@daily", start_date=START) as producer:
            arms = [EmptyOperator(task_id=f"arm_{{index:03}}") for index in range({choice_count})]
            BranchPythonOperator(task_id="pick", python_callable=min) >> arms
            arms[:-1] >> EmptyOperator(task_id="join", trigger_rule="none_failed_min_one_success")
    """)
    finding = get_only_finding(RULE, *dags, build_consumer("@daily", external_task_id="join"))
    assert expected_text in finding.message


def test_marker_is_silent():
    dags = build_dags("""
        with DAG("parent", schedule=None) as dag:
            ExternalTaskMarker(task_id="mark", external_dag_id="producer", external_task_id="mid")
    """)
    assert RULE not in collect_findings(PRODUCER, *dags)
