import pendulum
import pytest

from policies.sensors.date_sampling import sample_function
from policies.sensors.timeline import Timeline
from tests.support.dag_imports import START
from tests.support.sensors import build_interval_cron, build_sensor, execute_source, get_requested_dates

TIMELINE = Timeline(build_interval_cron("0 5 * * *"), START)


def define_function(source):
    return execute_source(f"import functools, os\n{source}")["function"]


@pytest.mark.parametrize(
    "source",
    [
        "function = lambda date: date - timedelta(hours=1)",
        "OFFSETS = {'a': [1, 2]}\nfunction = lambda date: [date.subtract(days=count) for count in OFFSETS['a']]",
        "function = lambda date, **context: context['data_interval_end'].in_timezone('Asia/Tokyo').start_of('day')",
        "function = lambda date, context: pendulum.instance(context['data_interval_end'])",
        "def shift(date, hours): return date.add(hours=hours)\nfunction = functools.partial(shift, hours=2)",
        "def build(hours):\n    return lambda date: date.add(hours=hours)\nfunction = build(3)",
        "def shift(date): return date.add(days=1)\ndef function(date, step=shift): return step(shift(date))",
    ],
)
def test_samples_equal_the_dates_that_a_real_sensor_requests(source):
    function = define_function(source)
    dates_by_run = sample_function(function, TIMELINE).dates_by_run
    assert (dates_by_run[-1][0].logical_date - START).days > 365
    for run, dates in dates_by_run[::20]:
        start, end = map(pendulum.instance, run[:2])
        assert list(dates) == get_requested_dates(build_sensor(execution_date_fn=function), start, (start, end), end)


@pytest.mark.parametrize(
    "body",
    [
        "open(PATH, 'w'); return date",
        "os.mkdir(PATH); return date",
        "import pathlib; pathlib.Path(PATH).touch(); return date",
        "return create_file() and date",
        "return pendulum.now()",
        "return date if date.is_past() else date.add(days=1)",
        "return date.subtract(days=context.get('params', {}).get('days', 0))",
        "return context['ti'].xcom_pull()",
        "return date.naive()",
        "return (date,)",
        "return []",
        "raise ValueError",
    ],
)
def test_function_that_needs_more_than_dates_has_no_samples_and_no_side_effect(tmp_path, body):
    function = define_function(
        f"PATH = {str(tmp_path / 'created')!r}\ndef create_file(): return open(PATH, 'w')\n"
        f"def function(date, **context): {body}"
    )
    assert sample_function(function, TIMELINE) is None
    assert not list(tmp_path.iterdir())


def test_parameter_that_the_real_context_would_replace_prevents_sampling():
    assert sample_function(define_function("def function(date, params=None): return date"), TIMELINE) is None
