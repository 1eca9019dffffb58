"""The promises hold, or give way to stock behaviour, when components differ, fail or are killed."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import servers
from tests.support.dag_driver import DagDriver
from tests.support.installation import PROJECT_ROOT
from tests.support.programs import require_program

DIRECTORY = Path(__file__).parent


class Behaviour(NamedTuple):
    keeps_order: bool
    keeps_skip: bool


FULL = Behaviour(keeps_order=True, keeps_skip=True)
GUARD_ONLY = Behaviour(keeps_order=False, keeps_skip=True)
STOCK = Behaviour(keeps_order=False, keeps_skip=False)


@pytest.fixture(scope="module", autouse=True)
def _deploy_dags(cluster):
    """Deploy the DAGs, and stop the scheduler, since each test starts its own."""
    cluster.deploy_dag_file(DIRECTORY / "dags/deployments.py")
    cluster.stop_component("scheduler")
    yield
    cluster.start_component("scheduler")


@contextlib.contextmanager
def run_component(cluster, name, *arguments, **options):
    cluster.start_component(name, *arguments, **options)
    try:
        yield
    finally:
        cluster.stop_component(name)


def wait_behind_failure(dag):
    """Fail `load` at 02:00, and wait until nothing else keeps it from starting at 04:00."""
    dag.unpause("fail:load@2")
    dag.wait_for_runs(2, 3)
    dag.wait_for_state("extract", 4)
    dag.wait_for_scheduler_loops()


def clear_failure(dag, hours=(2, 3, 4)):
    """Clear `load` at 02:00, and return the hours in which it then has succeeded, in order of execution."""
    dag.unset_flags("fail:load@2")
    dag.clear_tasks("load", "report", run=2)
    assert {dag.get_runs()[hour].state for hour in dag.wait_for_runs(*hours)} == {"success"}
    return get_loaded_hours(dag)


def get_loaded_hours(dag):
    return [int(event.split("@")[1]) for event in dag.get_events() if event.startswith("done:load")]


def observe_behaviour(cluster, dag_id):
    dag = DagDriver(cluster, dag_id)
    wait_behind_failure(dag)
    if dag.get_states("load", 4) != {None}:
        dag.wait_for_runs(4)
    dag.clear_tasks("report", run=3)
    loaded_hours = clear_failure(dag)
    assert sorted(loaded_hours) == [2, 4]
    keeps_skip = dag.get_states("report", 3) == {"skipped"}
    assert keeps_skip == ("start:report@3" not in dag.get_events())
    return Behaviour(keeps_order=loaded_hours == [2, 4], keeps_skip=keeps_skip)


def observe_behaviours(cluster, *dag_ids):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda dag_id: observe_behaviour(cluster, dag_id), dag_ids))


@pytest.mark.parametrize(("runtime", "expected"), [("guard", GUARD_ONLY), ("off", STOCK)])
def test_runtime_setting_selects_checks(cluster, runtime, expected):
    with run_component(cluster, "scheduler", SKIPGUARD__RUNTIME=runtime):
        assert observe_behaviour(cluster, f"runtime_{runtime}") == expected


def test_overrides_reach_scheduler_that_lacks_file(cluster, tmp_path):
    overrides_file = tmp_path / "overrides.yaml"
    overrides_file.write_text("""
        version: 1
        overrides:
          - {dag: dag_override, runtime: guard}
          - {dag: task_override, task: load, runtime: guard}
    """)
    cluster.run_shell("airflow dags reserialize", SKIPGUARD__OVERRIDES_FILE=overrides_file)

    with run_component(cluster, "scheduler"):
        behaviours = observe_behaviours(cluster, "dag_override", "task_override", "no_override")

    assert behaviours == [GUARD_ONLY, GUARD_ONLY, FULL]


def test_behaves_as_stock_when_airflow_internals_have_moved(cluster, tmp_path):
    # Removing a name from Airflow would break Airflow too, so this copy of the package imports one that is absent.
    shutil.copytree(PROJECT_ROOT / "policies", tmp_path / "policies")
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT_ROOT / name, tmp_path)
    for name in ("worker.py", "scheduling/checks.py"):
        path = tmp_path / "policies/airflow_compat" / name
        path.write_text(f"{path.read_text()}\nfrom airflow.sdk import moved_name\n")

    with run_component(cluster, "moved", "scheduler", package=tmp_path):
        assert observe_behaviour(cluster, "moved_internals") == STOCK

    assert "moved_name" in cluster.read_component_log("moved")
    assert "moved_name" in cluster.read_task_log("moved_internals", "report")


class TestSqlFaults:
    @pytest.fixture
    def inject_sql(self, cluster):
        """Run a scheduler, and return a function that sets the SQL which replaces each of our queries."""
        if cluster.database != "postgresql":
            require_program("initdb")
        path = cluster.home / "control/plugin.sql_fault"
        path.write_text("")
        with run_component(cluster, "faulty", "scheduler", CORE__PLUGINS_FOLDER=DIRECTORY / "plugins"):
            yield path.write_text

    def test_sql_error_gives_airflows_answer(self, cluster, inject_sql):
        inject_sql("select * from missing_table")

        assert observe_behaviour(cluster, "sql_error") == GUARD_ONLY
        assert "faulty: running" in cluster.describe_health()
        assert 'relation "missing_table" does not exist' in cluster.read_component_log("faulty")
        assert "InFailedSqlTransaction" not in cluster.read_component_log("faulty")

    def test_database_timeout_permits_no_overtaking(self, cluster, inject_sql):
        dag = DagDriver(cluster, "sql_timeout")
        wait_behind_failure(dag)

        inject_sql("set local statement_timeout = 1; select pg_sleep(1)")
        # Airflow's scheduler exits if a database error outlasts its retries, and a deployment then restarts it.
        dag.wait_until(
            lambda: (
                "Exception when executing SchedulerJob" in cluster.read_component_log("faulty")
                or dag.get_states("load", 4) != {None}
            ),
            "the timeout to take effect",
        )
        assert "canceling statement due to statement timeout" in cluster.read_component_log("faulty")
        cluster.stop_component("faulty")
        cluster.start_component("faulty", "scheduler")
        dag.wait_for_scheduler_loops()

        assert dag.get_states("load", 4) == {None}
        assert clear_failure(dag) == [2, 4]


class TestCelery:
    @pytest.fixture(scope="class")
    @classmethod
    def celery_settings(cls, cluster):
        """Run a worker with the package, and one without it on the queue `stock`. Return a scheduler's settings."""
        if cluster.database != "postgresql":
            require_program("initdb")  # Two schedulers need row locks.
        with contextlib.ExitStack() as stack:
            settings = {
                "CORE__EXECUTOR": "CeleryExecutor",
                "CELERY__BROKER_URL": stack.enter_context(servers.run_redis()),
                "CELERY__OPERATION_TIMEOUT": 60,
                "CELERY__SYNC_PARALLELISM": 1,
            }
            for queue, package in (("default", True), ("stock", False)):
                arguments = ["celery", "worker", "--queues", queue, "--concurrency", "4", "--celery-hostname", queue]
                arguments += ["--without-mingle", "--without-gossip", "--pid", str(cluster.home / f"{queue}.pid")]
                stack.enter_context(run_component(cluster, f"worker-{queue}", *arguments, package=package, **settings))
            yield settings

    def test_guard_keeps_skip_when_scheduler_lacks_package(self, cluster, celery_settings):
        with run_component(cluster, "scheduler", package=False, **celery_settings):
            assert observe_behaviour(cluster, "scheduler_without_package") == GUARD_ONLY

        assert "report" in DagDriver(cluster, "scheduler_without_package").get_runs()[3].executed_labels

    @pytest.fixture(scope="class")
    @classmethod
    def two_schedulers(cls, cluster, celery_settings):
        names = ("scheduler-1", "scheduler-2")
        with contextlib.ExitStack() as stack:
            for name in names:
                stack.enter_context(run_component(cluster, name, "scheduler", **celery_settings))
            yield names

    def test_worker_without_package_runs_no_skipped_task(self, cluster, two_schedulers):
        assert observe_behaviours(cluster, "load_on_stock_worker", "gate_on_stock_worker") == [FULL, FULL]

    def test_two_schedulers_keep_order_and_requeue(self, cluster, two_schedulers):
        dag = DagDriver(cluster, "two_schedulers")
        dag.unpause("fail:load@2")
        dag.wait_for_runs(2, 3, 5, 7)
        for hour in (4, 6, 8):
            dag.wait_for_state("extract", hour)
        dag.wait_for_scheduler_loops()

        assert clear_failure(dag, range(2, 13)) == [2, 4, 6, 8, 10, 12]
        assert not [event for event in dag.get_events() if ":gate" not in event and int(event.split("@")[1]) % 2]
        assert all("Starting the scheduler" in cluster.read_component_log(name) for name in two_schedulers)

    def test_order_survives_killed_schedulers(self, cluster, celery_settings, two_schedulers):
        dag = DagDriver(cluster, "killed_schedulers")
        dag.unpause("block:load@2")
        dag.wait_for_event("start:load@2")
        dag.wait_for_runs(3)
        dag.wait_for_state("extract", 4)

        for name in two_schedulers:
            cluster.stop_component(name)
        for name in two_schedulers:
            cluster.start_component(name, "scheduler", **celery_settings)
        dag.wait_for_scheduler_loops()
        assert [dag.get_states("load", hour) for hour in (2, 3, 4)] == [{"running"}, {"skipped"}, {None}]

        dag.unset_flags("block:load@2")
        dag.wait_for_runs(2, 3, 4)
        assert get_loaded_hours(dag) == [2, 4]
