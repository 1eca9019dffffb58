"""A fault in skipguard gives Airflow's own answer, and a DAG that needs no check costs no query."""

import subprocess
import sys

import pytest
from airflow.jobs.job import Job
from sqlalchemy.exc import OperationalError, ProgrammingError

from policies.scheduler import earlier_runs, skip_check
from policies.scheduler.activation import read_first_activation_time, read_scheduler_statuses
from tests.scheduler.dags import build_gate_dag, build_load_dag, create_dag, create_task


def raise_error(error):
    def fail(*args, **kwargs):
        raise error

    return fail


@pytest.mark.parametrize("error", [RuntimeError("fault"), ProgrammingError("select", {}, Exception())])
@pytest.mark.parametrize(("previous_state", "expected"), [("skipped", "scheduled"), ("failed", None)])
def test_history_fault_gives_airflow_answer(create_scheduler, monkeypatch, fallbacks, error, previous_state, expected):
    scheduler = create_scheduler(build_load_dag())
    scheduler.create_run(0, "failed", tasks={"load": previous_state})
    scheduler.create_run(1)
    monkeypatch.setattr(earlier_runs, "fetch_rows", raise_error(error))
    scheduler.run_pass()
    assert scheduler.get_state(1, "load") == expected
    assert fallbacks.pop() is error


def test_skip_check_fault_gives_airflow_answer(create_scheduler, monkeypatch, fallbacks):
    scheduler = create_scheduler(build_gate_dag())
    scheduler.create_run(0, tasks={"gate": "success", "mid": "success"})
    monkeypatch.setattr(skip_check, "fetch_rows", raise_error(RuntimeError("fault")))
    scheduler.run_pass()
    assert scheduler.get_state(0, "report") == "scheduled"
    assert {str(error) for error in fallbacks} == {"fault"}
    fallbacks.clear()


def test_operational_error_propagates(create_scheduler, monkeypatch):
    scheduler = create_scheduler(build_load_dag())
    scheduler.create_run(0)
    monkeypatch.setattr(earlier_runs, "fetch_rows", raise_error(OperationalError("select", {}, Exception("timeout"))))
    with pytest.raises(OperationalError):
        scheduler.run_pass()


def test_dag_without_gate_or_past_costs_no_query(create_scheduler, statements):
    with create_dag() as dag:
        create_task("extract") >> create_task("load")
    scheduler = create_scheduler(dag)
    scheduler.create_run(0)
    statements.clear()
    scheduler.run_pass()
    assert scheduler.get_state(0, "extract") == "scheduled"
    assert not [statement for statement in statements if "SAVEPOINT" in statement]


def test_scheduler_start_is_recorded(session):
    Job(job_type="SchedulerJob").prepare_for_execution(session=session)
    session.add(Job(job_type="SchedulerJob", state="running"))
    session.commit()
    with_package, without_package = read_scheduler_statuses(session)
    assert (with_package.is_active, with_package.runtime) == (True, "on")
    assert not without_package.is_active
    assert "started without skipguard" in without_package.inactive_reason


@pytest.mark.parametrize("mode", ["off", "guard"])
def test_start_with_runtime_off_is_no_activation(session, monkeypatch, mode):
    monkeypatch.setenv("AIRFLOW__SKIPGUARD__RUNTIME", mode)
    Job(job_type="SchedulerJob").prepare_for_execution(session=session)
    assert (read_first_activation_time(session) is None) is (mode == "off")


MOVED_INTERNAL = """
import airflow, policies
from airflow.ti_deps.dep_context import DepContext
from airflow.ti_deps.deps.prev_dagrun_dep import PrevDagrunDep
from policies.scheduler.attachment import find_inactive_reason

del DepContext.upstream_tis
statuses = PrevDagrunDep().get_dep_statuses(None, DepContext(ignore_task_deps=True), session=object())
print([status.passed for status in statuses])
print(find_inactive_reason())
"""


def test_moved_internal_gives_airflow_answer_and_logs_error():
    result = subprocess.run([sys.executable, "-c", MOVED_INTERNAL], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-2:] == ["[True]", "ImportError: DepContext has no attribute 'upstream_tis'"]
    assert "Airflow's own behaviour applies" in result.stdout + result.stderr
