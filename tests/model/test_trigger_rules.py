"""Compare the model with Airflow's own scheduler code."""

from itertools import combinations_with_replacement

import pytest
from airflow import settings
from airflow.sdk import TriggerRule

from policies.model.findings import Scenario
from policies.model.simulation import simulate_run
from policies.model.trigger_rules import (
    FINISHED_STATES,
    PENDING,
    REMOVED,
    RUNNING,
    TRIGGER_RULES,
    Action,
    evaluate_trigger_rule,
)
from tests.support import database
from tests.support.dag_specs import MAPPED, define_dag, use_rule
from tests.support.in_process_scheduler import InProcessScheduler


@pytest.fixture(scope="module")
def metadata_database(tmp_path_factory):
    with database.use_temporary_database(tmp_path_factory.mktemp("model") / "airflow.db"):
        yield


@pytest.fixture
def session(metadata_database):
    yield settings.Session()
    settings.Session.remove()
    database.reset_database()


def test_the_model_has_every_trigger_rule():
    assert {rule.value for rule in TriggerRule} == TRIGGER_RULES


def test_each_rule_acts_as_in_the_scheduler(session):
    spec = define_dag(f"a b >> {' '.join(TRIGGER_RULES)}", **{name: use_rule(name) for name in TRIGGER_RULES})
    scheduler = InProcessScheduler(spec.build_dag(), session)
    state_pairs = combinations_with_replacement(sorted({*FINISHED_STATES, REMOVED, RUNNING}), 2)
    actions = {None: Action.WAIT, "scheduled": Action.RUN, "skipped": Action.SKIP, "upstream_failed": Action.FAIL}
    for hour, (first, second) in enumerate(state_pairs):
        scheduler.create_run(hour, tasks={"a": first, "b": second})
        run = scheduler.get_run(hour)
        run.dag = scheduler.dag
        # A scheduler pass would first restore the removed instances, because the DAG still has their tasks.
        run.schedule_tis(run.task_instance_scheduling_decisions(session=session).schedulable_tis, session=session)
        states = {PENDING if state == RUNNING else state for state in (first, second)}
        expected = {name: actions[scheduler.get_state(hour, name)] for name in TRIGGER_RULES}
        assert {name: evaluate_trigger_rule(name, states) for name in TRIGGER_RULES} == expected, states


@pytest.mark.parametrize("source", [{}, MAPPED], ids=["unmapped", "mapped"])
@pytest.mark.parametrize("state", ["failed", "skipped"])
def test_a_consumer_of_missing_output_ends_as_in_the_scheduler(session, source, state):
    consumers = {name: use_rule(name) | {"expand": "source"} for name in ("all_success", "all_done", "none_failed")}
    spec = define_dag(f"source >> {' '.join(consumers)}", source=source, **consumers)
    scheduler = InProcessScheduler(spec.build_dag(), session)
    scheduler.create_run(0)
    scheduler.run_pass()
    scheduler.set_states(0, source=state)
    scheduler.run_pass(2)
    scenario = Scenario(**{"failing_ids" if state == "failed" else "skipping_ids": frozenset({"source"})})
    states = simulate_run(spec.build_graph(), scenario).states
    assert {name: states[name] for name in consumers} == {name: scheduler.get_state(0, name) for name in consumers}
