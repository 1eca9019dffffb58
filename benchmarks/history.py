"""`skipguard why` and `audit` on PostgreSQL, without the time that importing Airflow takes, and the plugin's endpoints.

The baseline of an explanation is Airflow's own dependency check of that task instance. That of the list is the same
check of every waiting instance, estimated from 20 runs. That of the audit is fetching the rows that it reads.
"""

import multiprocessing
import os
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tabulate import tabulate

from benchmarks import web
from benchmarks.history_data import GROUP_SIZE, TASK_COUNT, create_history_database

#: The number of DAGs, and of finished runs in each.
SIZES = ((20, 10), (1000, 50))
#: The audit reads this many DAGs, to keep the benchmark short. Its time is linear in their number.
AUDITED_DAG_COUNT = 100
SAMPLED_RUN_COUNT = 20
HEADERS = ("Command", "skipguard", "Baseline", "Queries", "Baseline queries")


def measure_database(variables, dag_count, run_count):
    """Return the table rows for one database. Airflow reads `variables` on import, so this needs a new process."""
    os.environ.update(variables)
    from airflow import settings
    from airflow.models.dagbag import DBDagBag
    from airflow.models.dagrun import DagRun
    from airflow.ti_deps.dep_context import DepContext
    from sqlalchemy import event, select, text

    from policies.history import service
    from policies.history.audit.scan import Audit
    from policies.history.results import RootCauseQuery, Selector

    statements = []
    event.listen(settings.engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2]))
    audited_ids = [f"dag_{index}" for index in range(min(dag_count, AUDITED_DAG_COUNT))]
    selector = Selector(dag_id="dag_0", run_id=f"scheduled__{run_count + 1}", task_id="t1")

    def measure_call(function, repeat_count=3):
        """Return the shortest time and the query count. Each call has a new session, and no cached DAG."""
        durations = []
        for _ in range(repeat_count):
            with settings.NonScopedSession() as session:
                statements.clear()
                start_time = time.perf_counter()
                function(session)
                durations.append(time.perf_counter() - start_time)
        return min(durations), len(statements)

    def check_dependencies(session, query, task_id=None):
        for run in session.scalars(query).all():
            run.dag, context = DBDagBag().get_dag_for_run(run, session), DepContext()
            for ti in run.get_task_instances(state=[None], session=session):
                if task_id in (None, ti.task_id):
                    ti.task = run.dag.get_task(ti.task_id)
                    list(ti.get_failed_dep_statuses(context, session=session))

    def list_root_causes(session):
        page = service.list_root_causes(session, RootCauseQuery(limit=50))
        assert (page.total_count, page.errors) == (dag_count // GROUP_SIZE, []), page

    def explain_instance(session):
        assert service.explain_task_instance(session, selector).blocker.state == "failed"

    def audit_dags(session):
        audit = Audit(session, audited_ids, None)
        kinds = Counter(finding.kind for findings in audit.check_runs() for finding in findings)
        assert kinds == {"out-of-order": len(audited_ids) // 2, "ran-against-gate": len(audited_ids) // 10}, kinds
        assert len(audit.new_waits) == (TASK_COUNT - 1) * len(audited_ids) // GROUP_SIZE

    def fetch_audited_rows(session):
        columns = "run_id, task_id, region_index, try_number, state, start_date, end_date, hostname"
        session.execute(
            text(f"select {columns} from task_instance where dag_id = any(:ids)"), {"ids": audited_ids}
        ).all()

    # The baselines come first, because an explanation attaches skipguard's checks to Airflow's.
    running = select(DagRun).where(DagRun.state == "running", DagRun.run_id == f"scheduled__{run_count}")
    sample = running.where(DagRun.dag_id.in_(audited_ids[:SAMPLED_RUN_COUNT]))
    one_run = select(DagRun).filter_by(dag_id=selector.dag_id, run_id=selector.run_id)
    explanation_baseline = measure_call(lambda session: check_dependencies(session, one_run, selector.task_id))
    sample_baseline = measure_call(lambda session: check_dependencies(session, sample), 1)
    list_baseline = [value * (dag_count // SAMPLED_RUN_COUNT) for value in sample_baseline]
    cases = {
        "why, the list": (measure_call(list_root_causes), list_baseline),
        "why, one task": (measure_call(explain_instance), explanation_baseline),
        f"audit, {len(audited_ids)} DAGs": (measure_call(audit_dags, 1), measure_call(fetch_audited_rows, 1)),
    }
    return [
        [name, f"{duration * 1000:,.0f} ms", f"{baseline_duration * 1000:,.0f} ms", query_count, baseline_count]
        for name, ((duration, query_count), (baseline_duration, baseline_count)) in cases.items()
    ]


def main():
    for dag_count, run_count in SIZES:
        print(f"\n{dag_count:,} DAGs, {dag_count * run_count * TASK_COUNT:,} task instances")
        with create_history_database(dag_count, run_count) as variables:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print_table(process.submit(measure_database, variables, dag_count, run_count).result(), HEADERS)
            print_table(web.measure_endpoints(variables["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"], run_count), web.HEADERS)


def print_table(rows, headers):
    print(f"\n{tabulate(rows, headers, 'github', disable_numparse=True)}", flush=True)


if __name__ == "__main__":
    main()
