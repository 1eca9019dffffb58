"""Drive a DAG through Airflow's own scheduler code, and call the commands on its database. Both run in this process."""

import contextlib
import json
import shlex
import sqlite3
import textwrap
from datetime import UTC, datetime

from airflow.models.task_coordinates import LOOP_GATE_OPERATOR, enclosing_loop
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from sqlalchemy import select

from policies import cli
from tests.support import dag_imports, scripted_tasks
from tests.support.in_process_scheduler import InProcessScheduler

GATED_LOAD = "create_gate() >> create_task('load', depends_on_past=True)"
DYNAMIC_MAPPING = """
    source = create_task('source')
    late = PythonOperator.partial(task_id='late', python_callable=print).expand(op_args=source.output)
"""


class DagHarness(InProcessScheduler):
    """The run of hour 3 has the id `scheduled__3`."""

    def get_grid(self, hour):
        """Return the states by task id, with `[index]` for a map index or loop iteration."""
        return {_format_label(ti): ti.state for ti in self._get_run_tis(hour)}

    def _get_run_tis(self, hour):
        query = select(TaskInstance).filter_by(dag_id=self.dag_id, run_id=self._run_ids[hour])
        return self.session.scalars(query.execution_options(populate_existing=True)).all()

    def run_until_idle(self, hour, *, failing=(), running=(), closed=(), branches=None, lengths=None):
        """Schedule the DAG and play the workers of one run. Return the labels that started, in order.

        `closed` are short-circuits that skip, `branches` maps a branch to its choice, and `lengths` maps a task to
        the length of its result. A loop runs its `max_iterations`.
        """
        started, previous_grid = [], None
        while previous_grid != (previous_grid := self.get_grid(hour)):
            self.run_pass(2)
            for ti in [ti for ti in self._get_run_tis(hour) if ti.state == "scheduled"]:
                label = _format_label(ti)
                started.append(label)
                ti.hostname, ti.start_date = "worker", datetime.now(UTC)
                ti.state = "running" if label in running else "failed" if label in failing else "success"
                if ti.state != "running":
                    ti.end_date = datetime.now(UTC)
                if ti.state == "success":
                    self._store_result(
                        hour, ti, label in closed, (branches or {}).get(label), (lengths or {}).get(label)
                    )
                self.session.commit()
        return started

    def _store_result(self, hour, ti, is_closed, choice, length):
        task = self.dag.get_task(ti.task_id)
        options = {"task_instance_id": ti.id, "serialize": False, "session": self.session}
        skipped_ids = set()
        if is_closed:
            skipped_ids = task.get_flat_relative_ids(upstream=False)
            if loop := enclosing_loop(task):
                skipped_ids &= {member.task_id for member in loop.iter_tasks()} - {loop.gate_task_id}
            XComModel.set_for_attempt(key="skipmixin_key", value={"skipped": sorted(skipped_ids)}, **options)
        if choice:
            skipped_ids = task.downstream_task_ids - {choice}
            XComModel.set_for_attempt(key="skipmixin_key", value={"followed": [choice]}, **options)
        if length is not None:
            XComModel.set_for_attempt(key="return_value", value=[[]] * length, mapped_length=length, **options)
        if ti.region_index < 0:  # Otherwise the scheduler applies the decision.
            self.session.flush()
            for other in self._get_run_tis(hour):
                if other.task_id in skipped_ids and other.state is None:
                    other.set_state("skipped", session=self.session)
        if ti.operator == LOOP_GATE_OPERATOR:
            loop, run = enclosing_loop(task), ti.dag_run
            run.dag = self.dag
            is_last = ti.region_index == loop.max_iterations
            run.complete_loop_gate(ti, loop, "success", stop=is_last, reason=None, session=self.session)

    def play_run(self, hour, **options):
        """Create a queued run, and call `run_until_idle`."""
        self.create_run(hour, "queued")
        return self.run_until_idle(hour, **options)

    def get_xcoms(self, hour, task_id, index=0):
        ti_id = self.get_tis(hour, task_id)[index].id
        return dict(
            self.session.execute(select(XComModel.key, XComModel.value).filter_by(task_instance_id=ti_id)).all()
        )

    def update_instances(self, hour, task_id, **values):
        for ti in self.get_tis(hour, task_id):
            for name, value in values.items():
                setattr(ti, name, value)
        self.session.commit()


def _format_label(ti):
    return ti.task_id if ti.region_index < 0 else f"{ti.task_id}[{ti.region_index}]"


class Site:
    def __init__(self, database_path, session, capsys):
        self._database_path, self.session, self._capsys = database_path, session, capsys

    def add_dag(self, body, dag_id="d", **options):
        """Store an hourly DAG. `body` can use the names of `dag_imports` and `scripted_tasks`."""
        options = {"schedule": "@hourly", "start_date": dag_imports.START, "catchup": True} | options
        with dag_imports.DAG(dag_id, **options) as dag:
            source = "\n".join(textwrap.dedent(part) for part in ([body] if isinstance(body, str) else body))
            exec(source, vars(dag_imports) | vars(scripted_tasks))
        return DagHarness(dag, self.session)

    def get_text(self, command, status=0):
        """Return what a command prints: to stderr if `status` is 2, and otherwise to stdout."""
        self.session.commit()
        self._capsys.readouterr()
        actual_status = cli.main(shlex.split(command.removeprefix("skipguard ")))
        output = self._capsys.readouterr()
        assert actual_status == status, output
        self.session.expire_all()
        return output.err if status == 2 else output.out

    def get_json(self, command, status=0):
        return json.loads(self.get_text(f"{command} --format json", status))

    def get_refusal(self, command):
        before = self.dump_database()
        result = self.get_json(command, 1)
        assert not result["done"]
        assert self.dump_database() == before
        return result

    def apply_remedy(self, result, index=0):
        for command in result["remedies"][index]["commands"]:
            self.get_text(command)

    def execute_sql(self, query):
        self.session.commit()
        self.session.expire_all()
        with contextlib.closing(sqlite3.connect(self._database_path)) as connection, connection:
            return connection.execute(query).fetchall()

    def dump_database(self):
        with contextlib.closing(sqlite3.connect(self._database_path)) as connection:
            return list(connection.iterdump())
