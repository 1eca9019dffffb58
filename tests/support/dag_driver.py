"""Control and observe one DAG of a cluster. `scripted_tasks` is the counterpart inside the tasks.

A run's key is the hour of its logical date, or its run id if it has no logical date.
"""

from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy

from tests.support.servers import wait_until

FINISHED_STATES = frozenset({"success", "failed", "skipped", "upstream_failed", "removed"})

_SELECT_STATES = sqlalchemy.text("""
    select r.run_id, r.logical_date, r.state as run_state, t.task_id, t.region_index, t.state, t.hostname
    from dag_run r left join task_instance t on t.dag_id = r.dag_id and t.run_id = r.run_id and t.working_set
    where r.dag_id = :dag_id order by r.logical_date, r.id
""").columns(logical_date=sqlalchemy.DateTime)


def format_logical_date(hour):
    return f"2024-01-01T{hour:02}:00:00+00:00"


@dataclass
class RunSnapshot:
    run_id: str
    state: str
    #: By label: the task id, with `[index]` for a map index or loop iteration.
    task_states: dict = field(default_factory=dict)
    #: The labels of the task instances whose current try reached a worker.
    executed_labels: set = field(default_factory=set)

    @property
    def is_finished(self):
        return FINISHED_STATES.issuperset([self.state, *self.task_states.values()])


class DagDriver:
    def __init__(self, cluster, dag_id):
        self.cluster, self.dag_id = cluster, dag_id

    @property
    def is_stock(self):
        return not self.cluster.package

    def unpause(self, *flags):
        """Set `flags`, then let the scheduler create runs."""
        self.set_flags(*flags)
        self.cluster.execute_sql("update dag set is_paused = false where dag_id = :dag_id", dag_id=self.dag_id)

    def set_flags(self, *flags):
        """Set flags such as "block:load@2", "fail:load@2" or "invert:gate@3". `*` stands for every run."""
        for flag in flags:
            self._get_control_path(flag).touch()

    def unset_flags(self, *flags):
        for flag in flags:
            self._get_control_path(flag).unlink()

    def call_api(self, method, path="", body=None):
        """Call the REST API below `/api/v2/dags/<dag_id>`."""
        return self.cluster.call_api(method, f"dags/{self.dag_id}{path}", body)

    def clear_tasks(self, *task_ids, run=None, **options):
        """Clear tasks as the UI does, in the run with key `run` or in all runs."""
        body = {"dry_run": False, "only_failed": False, "task_ids": task_ids or None, **options}
        if run is not None:
            body["dag_run_id"] = self.get_run_id(run)
        self.call_api("POST", "/clearTaskInstances", body)

    def mark_tasks(self, state, *task_ids, run):
        for task_id in task_ids:
            self.call_api("PATCH", f"/dagRuns/{self.get_run_id(run)}/taskInstances/{task_id}", {"new_state": state})

    def store_state(self, state, task_id, *, run, index=-1):
        """Write a task instance's state to the database, for a state or a loop iteration that the UI cannot mark."""
        query = "update task_instance set state = :state where id = :id"
        self.cluster.execute_sql(query, state=state, id=self.get_instance_id(task_id, run, index))

    def trigger_run(self, hour=None):
        """Create a manual run, with no logical date if `hour` is None, and return its key."""
        logical_date = None if hour is None else format_logical_date(hour)
        run_id = self.call_api("POST", "/dagRuns", {"logical_date": logical_date})["dag_run_id"]
        return run_id if hour is None else hour

    def create_backfill(self, first_hour, last_hour, **options):
        """Create a backfill, and return its id."""
        dates = {"from_date": format_logical_date(first_hour), "to_date": format_logical_date(last_hour)}
        body = {"dag_id": self.dag_id, "reprocess_behavior": "failed", **dates, **options}
        return self.cluster.call_api("POST", "backfills", body)["id"]

    def deploy_new_version(self):
        """Make `is_new_version` true in the DAG file, and wait until the DAG processor has stored the result."""
        query = "select count(*) from dag_version where dag_id = :dag_id"
        previous_count = self.cluster.execute_sql(query, dag_id=self.dag_id)
        path = Path(self.call_api("GET")["fileloc"])
        self.set_flags("new_version")

        def is_stored():
            path.touch()  # Repeated, because the DAG processor misses a change made during a parse.
            return self.cluster.execute_sql(query, dag_id=self.dag_id) != previous_count

        self.wait_until(is_stored, "a new DAG version")

    def get_wait_reasons(self, task_id, run):
        """Return the failed dependencies that the UI shows in a task instance's details, as one string."""
        response = self.call_api("GET", f"/dagRuns/{self.get_run_id(run)}/taskInstances/{task_id}/dependencies")
        return "\n".join(dependency["reason"] for dependency in response["dependencies"])

    def get_instance_id(self, task_id, run, index=-1):
        query = """select id from task_instance where dag_id = :dag_id and run_id = :run_id and task_id = :task_id
                   and region_index = :index and working_set"""
        parameters = {"dag_id": self.dag_id, "run_id": self.get_run_id(run), "task_id": task_id, "index": index}
        [(instance_id,)] = self.cluster.execute_sql(query, **parameters)
        return str(instance_id)

    def get_runs(self):
        """Return a `RunSnapshot` by run key."""
        runs = {}
        with self.cluster.engine.connect() as connection:
            rows = connection.execute(_SELECT_STATES, {"dag_id": self.dag_id}).all()
        for row in rows:
            key = row.logical_date.hour if row.logical_date else row.run_id
            run = runs.setdefault(key, RunSnapshot(row.run_id, row.run_state))
            if row.task_id is not None:
                label = row.task_id if row.region_index < 0 else f"{row.task_id}[{row.region_index}]"
                run.task_states[label] = row.state
                if row.hostname:
                    run.executed_labels.add(label)
        return runs

    def get_run_id(self, run):
        return self.get_runs()[run].run_id

    def get_grid(self):
        """Return the task states by run key and label."""
        return {key: run.task_states for key, run in self.get_runs().items()}

    def get_states(self, task_id, run):
        """Return the set of states of all instances of a task in one run."""
        return {state for label, state in self.get_grid().get(run, {}).items() if label.split("[")[0] == task_id}

    def get_events(self):
        """Return what the tasks' own code recorded, in order, such as "start:load@2" and "done:load[0]@2"."""
        path = self._get_control_path("events")
        return path.read_text().split() if path.exists() else []

    def wait_until(self, condition, description):
        return wait_until(condition, lambda: f"{description} in {self.dag_id}: {self.get_runs()} {self.get_events()}")

    def wait_for_state(self, task_id, run, *states):
        """Wait until all instances of a task are in `states`, by default in any finished state."""
        expected = set(states) or FINISHED_STATES
        self.wait_until(
            lambda: (actual := self.get_states(task_id, run)) and actual <= expected,
            f"{task_id}@{run} to be in {set(expected)}",
        )

    def wait_for_event(self, event, count=1):
        self.wait_until(lambda: self.get_events().count(event) >= count, f"{count} x {event}")

    def wait_for_runs(self, *keys):
        """Wait until the runs with these keys have finished, and return the grid."""

        def are_finished():
            runs = self.get_runs()
            return all(key in runs and runs[key].is_finished for key in keys)

        self.wait_until(are_finished, f"runs {keys} to finish")
        return self.get_grid()

    def wait_for_scheduler_loops(self, count=3):
        """Wait until the scheduler has examined each running run `count` more times."""
        query = "select min(last_scheduling_decision) from dag_run where dag_id = :dag_id and state = 'running'"

        def get_decision_time():
            return self.cluster.execute_sql(query, dag_id=self.dag_id)[0][0]

        for _ in range(count):
            previous = get_decision_time()
            self.wait_until(
                lambda previous=previous: (current := get_decision_time()) is None or current != previous,
                "a scheduler loop",
            )

    def _get_control_path(self, name):
        return self.cluster.home / "control" / f"{self.dag_id}.{name}"
