"""Record and restore the database rows that release 0.1 (commit 70530c2) wrote for `dags/upgrade.py`.

To record them again: `python -m tests.cluster.upgrade_fixture CHECKOUT_OF_THAT_COMMIT`.
"""

import json
import sys
from datetime import datetime
from pathlib import Path
from uuid import UUID

import sqlalchemy

from tests.support.cluster import Cluster
from tests.support.dag_driver import DagDriver

DAG_FILE = Path(__file__).parent / "dags/upgrade.py"
FIXTURE_FILE = Path(__file__).parents[1] / "fixtures/release_0_1_runs.json"
HELD_DAG_IDS = ("upgraded_short_circuit", "upgraded_branch", "upgraded_sensor")
FORCED_DAG_ID = "upgraded_force"

#: In the order that their foreign keys require.
_TABLE_NAMES = ("dag", "dag_version", "serialized_dag", "dag_run", "task_instance", "xcom_v2")
_OMITTED_COLUMNS = {
    *("hostname", "unixname", "pid", "context_carrier"),  # These identify the recording machine.
    *("creating_job_id", "queued_by_job_id", "scheduled_by_job_id"),  # The fixture has no jobs.
    *("executor_config", "duration", "last_heartbeat_at", "queued_dttm", "scheduled_dttm"),
}
_HOME_PLACEHOLDER = "$AIRFLOW_HOME"


def record_runs(old_checkout):
    """Leave 00:00 loaded, 01:00 skipped, 02:00 failed, the skip of 03:00 held, and 04:00 waiting."""
    with Cluster(package=old_checkout, database="postgresql") as cluster:
        cluster.deploy_dag_file(DAG_FILE)
        dags, forced_dag = [DagDriver(cluster, dag_id) for dag_id in HELD_DAG_IDS], DagDriver(cluster, FORCED_DAG_ID)
        for dag in dags:
            dag.unpause("fail:load@2")
        forced_dag.unpause()
        for dag in dags:
            dag.wait_for_runs(0, 1, 2)
            dag.wait_for_state("gate", 3)
            dag.wait_for_state("gate", 4)
            dag.wait_for_scheduler_loops()
        forced_dag.wait_for_runs(3)
        cluster.run_shell(f"skipguard force {FORCED_DAG_ID} {forced_dag.get_run_id(3)} load --reason 'late file'")
        forced_dag.wait_for_state("load", 3, "success")
        forced_dag.wait_for_runs(3)
        cluster.stop_component("scheduler")

        sections = []
        for name in _TABLE_NAMES:
            rows = [row._asdict() for row in cluster.execute_sql(f"select * from {name} order by 1")]
            rows = [{k: v for k, v in row.items() if v is not None and k not in _OMITTED_COLUMNS} for row in rows]
            lines = ",\n".join(json.dumps(row, default=str, separators=(",", ":")) for row in rows)
            sections.append(f'"{name}": [\n{lines}\n]')
    text = "{\n" + ",\n".join(sections) + "\n}\n"
    FIXTURE_FILE.write_text(text.replace(str(cluster.home), _HOME_PLACEHOLDER))


def restore_runs(cluster):
    """Insert the recorded rows, with the DAGs paused."""
    # Imported here, because importing Airflow from the checkout's root activates the drop-in.
    from airflow.models import Base, import_all_models

    import_all_models()
    rows_by_table = json.loads(FIXTURE_FILE.read_text().replace(_HOME_PLACEHOLDER, str(cluster.home)))
    for row in rows_by_table["dag"]:
        row["is_paused"] = True
    for row in rows_by_table["dag_run"]:
        del row["id"]  # The cluster has runs of its own.
    for row in rows_by_table["task_instance"]:
        row.setdefault("working_set", None)  # NULL marks an archived attempt, and the default is true.
    with cluster.engine.begin() as connection:
        for name, rows in rows_by_table.items():
            table = Base.metadata.tables[name]
            for row in rows:
                connection.execute(table.insert().values({k: _decode_value(table.c[k], v) for k, v in row.items()}))


def _decode_value(column, value):
    column_type = getattr(column.type, "impl_instance", column.type)
    if isinstance(column_type, sqlalchemy.DateTime):
        return datetime.fromisoformat(value)
    return UUID(value) if isinstance(column_type, sqlalchemy.Uuid) else value


if __name__ == "__main__":
    record_runs(Path(sys.argv[1]))
