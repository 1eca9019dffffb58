import pytest

from policies.config.overrides import get_scope
from policies.lint.engine import run_dag_rules
from policies.model import bitmasks
from policies.model.findings import Level
from tests.support.sensors import build_dags, collect_findings, get_only_finding

RULE = "deadlock"
NEXT_RUN = "execution_delta=timedelta(days=-1)"
HELPERS = """
def create_task(task_id, **options):
    return EmptyOperator(task_id=task_id, **options)

def create_work(**options):
    return BashOperator(task_id='load', bash_command='true', **options)

def wait_for(task_id=None, dag_id="a", sensor_id="wait", **options):
    return ExternalTaskSensor(task_id=sensor_id, external_dag_id=dag_id, external_task_id=task_id, **options)

class Lenient(ExternalTaskSensor):
    def poke(self, context):
        return context["params"]["force"] or super().poke(context)

def shift_date(context):
    context["task"].execution_delta = timedelta(days=1)

def log_date(context):
    print(context["logical_date"], context["task"].execution_delta)

def configure_sensor(sensor):
    sensor.execution_delta = timedelta(days=1)

class Configured(ExternalTaskSensor):
    def pre_execute(self, context):
        configure_sensor(self)
"""


def build_daily_dags(**bodies):
    blocks = (
        f'with DAG("{name}", schedule="@daily", start_date=START) as {name}:\n    {body}\n'
        for name, body in bodies.items()
    )
    return build_dags(HELPERS + "".join(blocks))


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ("wait_for('load') >> create_task('load')", "wait load"),
        ("wait_for('load', '{{ dag.dag_id }}') >> create_task('load')", "wait load"),
        ("wait_for('load') >> create_task('mid') >> create_task('load', trigger_rule='all_done')", "wait mid load"),
        (
            "wait_for('load') >> [create_task('x'), create_task('y')] "
            ">> create_task('load', trigger_rule='one_success')",
            "wait x load",
        ),
        ("wait_for('load', allowed_states=['success', 'skipped']) >> create_task('load')", "wait load"),
        ("wait_for('load', on_execute_callback=log_date) >> create_task('load')", "wait load"),
        ("wait_for('wait')", "wait"),
        ("wait_for()", "wait"),
        ("wait_for(external_task_group_id='g') >> create_task('load', task_group=TaskGroup('g'))", "wait g.load"),
        (
            "ExternalTaskSensor.partial(task_id='wait', external_dag_id='a').expand(external_task_id=['x', 'y']) "
            ">> create_task('x') >> create_task('y')",
            "wait x y",
        ),
        (f"wait_for('load', {NEXT_RUN}) >> create_task('load', depends_on_past=True)", "wait load"),
        (f"wait_for('load', {NEXT_RUN}, depends_on_past=True) >> create_task('load')", "wait"),
        (f"create_task('extract', wait_for_downstream=True) >> wait_for('extract', {NEXT_RUN})", "wait"),
        (f"wait_for({NEXT_RUN}) >> create_task('load', depends_on_past=True)", "wait load"),
    ],
)
def test_found_at_import_and_reported_once(body, path):
    (dag,) = build_daily_dags(a=body)
    finding = get_only_finding(RULE, dag)
    assert finding in run_dag_rules(dag, get_scope(dag))
    assert (finding.task_id, finding.level, finding.counterexample.path) == ("wait", Level.ERROR, tuple(path.split()))
    assert "older data" in finding.fix


@pytest.mark.parametrize(
    "body",
    [
        "wait_for('load', execution_delta=timedelta(days=1)) >> create_task('load', depends_on_past=True)",
        "create_task('load') >> wait_for('load')",
        "create_task('load'), wait_for('load')",
        "wait_for('load', 'elsewhere') >> create_task('load')",
        "[wait_for('load'), create_task('other')] >> create_task('load', trigger_rule='one_success')",
        "wait_for('load') >> create_task('load', trigger_rule='always')",
        "wait_for(allowed_states=['running'])",
        "wait_for(skipped_states=['running'])",
        "wait_for('load', pre_execute=shift_date) >> create_task('load')",
        "wait_for('load', on_execute_callback=[log_date, shift_date]) >> create_task('load')",
        "ExternalTaskSensor.partial(task_id='wait', external_dag_id='a', on_execute_callback=shift_date)"
        ".expand(external_task_id=['load']) >> create_task('load')",
        "Configured(task_id='wait', external_dag_id='a', external_task_id='load') >> create_task('load')",
        "wait_for('load', execution_date_fn=lambda date, params: params['date']) >> create_task('load')",
        "Lenient(task_id='wait', external_dag_id='a', external_task_id='load') >> create_task('load')",
        f"create_task('extract', depends_on_past=True) >> wait_for('extract', {NEXT_RUN})",
        f"create_task('extract', wait_for_downstream=True) >> create_task('mid') >> wait_for('extract', {NEXT_RUN})",
    ],
)
def test_silent_within_one_dag(body):
    assert collect_findings(*build_daily_dags(a=body)) == {}


@pytest.mark.parametrize(
    ("body", "level"),
    [
        ("wait_for('load', soft_fail=True) >> create_work()", Level.ERROR),
        ("wait_for('load', soft_fail=True) >> create_work(trigger_rule='none_failed')", Level.WARNING),
        ("wait_for('load', never_fail=True) >> create_task('load')", Level.WARNING),
        ("wait_for(soft_fail=True)", Level.WARNING),
    ],
)
def test_a_sensor_that_skips_on_timeout_is_an_error_only_if_work_is_lost(body, level):
    (finding,) = collect_findings(*build_daily_dags(a=body))[RULE]
    assert finding.level is level


def test_a_target_that_another_upstream_task_skips_is_not_an_error():
    body = (
        "[wait_for('load'), create_task('start') >> create_task('alert', trigger_rule='one_failed')] >> create_work()"
    )
    (finding,) = collect_findings(*build_daily_dags(a=body))[RULE]
    assert (finding.level, finding.counterexample) == (Level.WARNING, None)


def test_sensors_past_the_mask_width_are_reported_as_unchecked(monkeypatch):
    monkeypatch.setattr(bitmasks, "MAX_BITS", 1)
    body = "create_task('load') >> wait_for('load'), wait_for('last', sensor_id='last')"
    finding = get_only_finding(RULE, *build_daily_dags(a=body))
    assert (finding.level, finding.task_id) == (Level.WARNING, None)
    assert "unchecked" in finding.message


def build_step(dag_id, options=""):
    return f"wait_for('load', '{dag_id}', {options}) >> create_task('load')"


TRIGGER = "TriggerDagRunOperator(task_id='start', trigger_dag_id='b', logical_date='{{ ts }}', wait_for_completion=%s)"


@pytest.mark.parametrize(
    ("bodies", "expected_text"),
    [
        ({"a": build_step("b"), "b": build_step("a")}, "the same run"),
        ({"a": build_step("b"), "b": build_step("c"), "c": build_step("a")}, "`wait` in `c` waits for `load` in `a`"),
        ({"a": "wait_for(None, 'b')", "b": "wait_for(None, 'a')"}, "the run of `b`"),
        ({"a": build_step("b", NEXT_RUN), "b": build_step("a", "execution_delta=timedelta(days=1)")}, "the same run"),
        ({"a": build_step("b", NEXT_RUN), "b": build_step("a")}, "1 day later"),
        ({"a": build_step("b", "execution_date_fn=latest_run_of('@daily')"), "b": build_step("a")}, "the same run"),
        ({"a": build_step("a", "execution_date_fn=lambda date: date")}, "the same run"),
        ({"a": "wait_for('y') >> create_task('x'), wait_for('x', sensor_id='other') >> create_task('y')"}, "`other`"),
        ({"a": f"{TRIGGER % True} >> create_task('load')", "b": build_step("a")}, "`start` in `a`"),
    ],
)
def test_cycle_is_found_in_the_collection(bodies, expected_text):
    finding = get_only_finding(RULE, *build_daily_dags(**bodies))
    assert (finding.dag_id, finding.level, finding.related_dag_ids) == ("a", Level.ERROR, tuple(bodies)[1:])
    assert expected_text in finding.message


@pytest.mark.parametrize(
    "first_body",
    [
        build_step("b", "execution_delta=timedelta(days=1)"),
        build_step("b", "allowed_states=['running', 'success']"),
        "create_task('load') >> wait_for('load', 'b')",
        "[wait_for('load', 'b'), create_task('other')] >> create_task('load', trigger_rule='one_success')",
        f"{TRIGGER % False} >> create_task('load')",
        "BranchPythonOperator(task_id='pick', python_callable=min) >> [wait_for('load', 'b'), create_task('other')] "
        ">> create_task('load', trigger_rule='none_failed')",
    ],
)
def test_silent_across_dags(first_body):
    assert collect_findings(*build_daily_dags(a=first_body, b=build_step("a"))) == {}
