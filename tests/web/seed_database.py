"""Create Airflow's database with the DAGs in `dags/` and runs in fixed states. Runs in a process of its own."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.dag_processing.dagbag import BundleDagBag, sync_bag_to_db
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.task_coordinates import LOOP_GATE_OPERATOR, enclosing_loop
from airflow.models.trigger import Trigger
from airflow.models.xcom import XComModel
from airflow.providers.standard.triggers.external_task import WorkflowTrigger
from airflow.utils.db import initdb
from airflow.utils.session import create_session
from airflow.utils.types import DagRunTriggeredByType, DagRunType

BUNDLE_NAME = "dags-folder"


def get_logical_date(hour):
    return datetime(2024, 1, 1, hour, tzinfo=UTC)


def create_run(session, dag_id, hour, run_state, task_states, xcoms=(), run_id=None):
    """Create the run `run_<hour>`, and return its task instances by id. `xcoms` has (task id, key, value) tuples."""
    logical_date, started = get_logical_date(hour), datetime.now(UTC) - timedelta(hours=12 - hour)
    run = SerializedDagModel.get_dag(dag_id, session=session).create_dagrun(
        run_id=run_id or f"run_{hour}",
        logical_date=logical_date,
        data_interval=(logical_date, logical_date),
        run_after=logical_date,
        run_type=DagRunType.SCHEDULED,
        triggered_by=DagRunTriggeredByType.TIMETABLE,
        state=run_state,
        start_date=None if run_state == "queued" else started,
        session=session,
    )
    instances = {instance.task_id: instance for instance in run.get_task_instances(session=session)}
    for task_id, state in task_states.items():
        instance = instances[task_id]
        instance.state, instance.start_date, instance.end_date = state, started, started
    session.flush()
    for task_id, key, value in xcoms:
        XComModel.set(key, value, dag_id=dag_id, task_id=task_id, run_id=run.run_id, serialize=False, session=session)
    return instances


def create_runs(session):
    guarded_ids = ["load_orders", "publish"]
    skipped = {"gate": "success", **dict.fromkeys(guarded_ids, "skipped")}
    decision = [("gate", "skipmixin_key", {"skipped": guarded_ids})]
    create_run(session, "orders", 0, "success", dict.fromkeys(skipped, "success"))
    create_run(session, "orders", 1, "success", skipped, decision)
    create_run(
        session, "orders", 2, "failed", {"gate": "success", "load_orders": "failed", "publish": "upstream_failed"}
    )
    create_run(session, "orders", 3, "success", skipped, decision)
    create_run(session, "orders", 4, "running", {"gate": "success"})
    create_run(session, "orders", 6, "running", {"gate": "success"}, run_id="<img src=x> a+b&c")

    instances = create_run(session, "report", 4, "running", {"wait": "deferred", "wait_for_typo": "success"})
    trigger = WorkflowTrigger(
        external_dag_id="orders",
        external_task_ids=["publish"],
        logical_dates=[get_logical_date(4)],
        allowed_states=["success"],
    )
    instances["wait"].trigger = Trigger.from_object(trigger)

    create_run(session, "serial", 3, "queued", {"extract": "success"})
    create_run(session, "serial", 4, "running", {"extract": "success"})

    create_run(session, "many", 8, "failed", {f"task_{index}": "failed" for index in range(12)})
    create_run(session, "many", 9, "running", {})

    create_loop_run(session)


def create_loop_run(session):
    """Create a run whose loop succeeded in iteration 1 and failed in iteration 2."""
    instances = create_run(session, "looping", 0, "failed", {"batch.fetch": "success"})
    [gate] = [instance for instance in instances.values() if instance.operator == LOOP_GATE_OPERATOR]
    run, dag = gate.dag_run, SerializedDagModel.get_dag("looping", session=session)
    run.dag, gate.state = dag, "success"
    loop = enclosing_loop(dag.get_task(gate.task_id))
    run.complete_loop_gate(gate, loop, "success", stop=False, reason=None, session=session)
    session.flush()
    for instance in run.get_task_instances(session=session):
        instance.state = instance.state or ("failed" if instance.task_id == "batch.fetch" else "upstream_failed")


if __name__ == "__main__":
    initdb()
    DagBundlesManager().sync_bundles_to_db()
    directory = Path(__file__).with_name("dags")
    dag_bag = BundleDagBag(directory, bundle_path=directory, bundle_name=BUNDLE_NAME)
    assert not dag_bag.import_errors, dag_bag.import_errors
    sync_bag_to_db(dag_bag, BUNDLE_NAME, None)
    with create_session() as session:
        create_runs(session)
