"""Build sensors and schedules for tests, and enumerate their runs with Airflow alone."""

import itertools
import json
import linecache
import pickle
import re
import textwrap
from collections import defaultdict
from datetime import timedelta
from types import SimpleNamespace

import pendulum
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.serialization.encoders import coerce_to_core_timetable
from airflow.serialization.serialized_objects import DagSerialization
from airflow.timetables import events, interval, trigger
from airflow.timetables.base import TimeRestriction

from policies import latest_run_of, runs_covering
from policies.config.overrides import get_scope
from policies.lint.engine import run_collection_rules, run_dag_rules
from policies.model.findings import Level
from policies.reader.dag_graph import read_graph
from policies.sensors.dag_collection import DagCollection
from policies.sensors.dag_summary import summarize_dag
from tests.support import dag_imports
from tests.support.dag_imports import DAG, START, EmptyOperator, ExternalTaskSensor

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
RULE_PREFIXES = ("sensor-", "trigger-", "marker-", "deadlock", "rule-crash")
NAMESPACE = {
    **vars(events),
    **vars(interval),
    **vars(trigger),
    **vars(dag_imports),
    "__name__": "dag_file",
    "TriggerDagRunOperator": TriggerDagRunOperator,
    "latest_run_of": latest_run_of,
    "pendulum": pendulum,
    "runs_covering": runs_covering,
}

_file_numbers = itertools.count()


def parse_date(text):
    return pendulum.parse(text)


def build_interval_cron(expression, timezone="UTC"):
    return interval.CronDataIntervalTimetable(expression, timezone=timezone)


def build_trigger_cron(expression, timezone="UTC", **options):
    return trigger.CronTriggerTimetable(expression, timezone=timezone, **options)


def list_scheduled_runs(timetable, start, until, end=None):
    """List the runs from `start` that are due by `until`, as the scheduler creates them one after another."""
    timetable = coerce_to_core_timetable(timetable)
    restriction = TimeRestriction(pendulum.instance(start).in_timezone("UTC"), end, True)
    runs, last_interval = [], None
    while run := timetable.next_dagrun_info(last_automated_data_interval=last_interval, restriction=restriction):
        if run.run_after > until:
            break
        assert not last_interval or run.logical_date > last_interval.start, "the timetable repeats a run"
        runs.append(run)
        last_interval = run.data_interval
    return runs


def get_requested_dates(sensor, logical_date, data_interval=None, run_after=None, run_type="scheduled"):
    """Return the logical dates that a real sensor requests in a run."""
    context = {"dag_run": SimpleNamespace(run_type=run_type, run_after=run_after)}
    if logical_date:
        context["logical_date"] = logical_date
    if data_interval:
        context["data_interval_start"], context["data_interval_end"] = data_interval
    return sensor._get_dttm_filter(context)


def get_requested_dates_in(sensor, run):
    return get_requested_dates(sensor, run.logical_date, run.data_interval, run.run_after)


def build_sensor(**options):
    return ExternalTaskSensor(**{"task_id": "wait", "external_dag_id": "producer", **options})


def build_producer(schedule, **options):
    with DAG("producer", schedule=schedule, **{"start_date": START, "catchup": True, **options}) as dag:
        EmptyOperator(task_id="done")
    return dag


def build_consumer(schedule, dag_options=None, **options):
    with DAG("consumer", schedule=schedule, **{"start_date": START, "catchup": True, **(dag_options or {})}) as dag:
        build_sensor(**options)
    return dag


def execute_source(source):
    """Return the variables that `source` defines. It can use every name in NAMESPACE, and its source is readable."""
    source, filename = textwrap.dedent(source), f"dag_file_{next(_file_numbers)}.py"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    variables = dict(NAMESPACE)
    exec(compile(source, filename, "exec"), variables)
    return variables


def build_dags(source):
    return [value for value in execute_source(source).values() if isinstance(value, DAG)]


def store_dag(dag):
    """Return `dag` as the API server reads it from the database."""
    return DagSerialization.from_dict(json.loads(json.dumps(DagSerialization.to_dict(dag))))


def build_collection(*dags, complete=False):
    """Pass the summaries through pickle, as `skipguard check` does."""
    return DagCollection(pickle.loads(pickle.dumps([summarize_dag(dag, read_graph(dag)) for dag in dags])), complete)


def group_findings(findings):
    findings_by_rule = defaultdict(list)
    for finding in findings:
        if finding.rule.startswith(RULE_PREFIXES) and finding.level is not Level.OFF:
            findings_by_rule[finding.rule].append(finding)
    return dict(findings_by_rule)


def collect_findings(*dags, complete=False):
    """Return the default findings of the sensor, trigger and marker rules, by rule."""
    findings = [finding for dag in dags for finding in run_dag_rules(dag, get_scope(dag))]
    return group_findings(findings + run_collection_rules(build_collection(*dags, complete=complete)))


def get_only_finding(rule, *dags, **options):
    findings = collect_findings(*dags, **options)
    assert findings.keys() == {rule}, findings
    (finding,) = findings[rule]
    return finding


def parse_offers(finding):
    """Return each piece of code in a fix that sets an option, as keyword arguments."""
    return [eval(f"dict({code})", dict(NAMESPACE)) for code in re.findall(r"`(\w+=[^`]+)`", finding.fix)]


def assert_fixes_work(finding, schedule, target, dag_options=None, **options):
    """Assert that each offer removes all findings, and that a real sensor then finds a real run 34 days in."""
    assert parse_offers(finding), finding.fix
    kept = {name: value for name, value in options.items() if name not in ("execution_delta", "execution_date_fn")}
    for offer in parse_offers(finding):
        fixed = build_consumer(schedule, dag_options, **kept, **offer)
        assert collect_findings(target, fixed) == {}, offer
        run = list_scheduled_runs(fixed.timetable, fixed.start_date, fixed.start_date + 34 * DAY)[-1]
        target_runs = list_scheduled_runs(target.timetable, target.start_date, run.run_after + 7 * DAY)
        assert set(get_requested_dates_in(fixed.task_dict["wait"], run)) <= {each.logical_date for each in target_runs}
