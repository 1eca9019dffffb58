"""Airflow DAGs whose sensors wait for a producer that runs every two hours on the morning of 8 March."""

import pendulum
from airflow.timetables.events import EventsTimetable
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable

from policies import latest_run_of, runs_covering
from tests.support.dag_imports import DAG, UTC, EmptyOperator, ExternalTaskSensor, datetime, timedelta
from tests.support.scripted_tasks import append_event

EVERY_TWO_HOURS = "0 */2 * * *"


def build_date_options(first_hour, last_hour, day=8):
    start_date, end_date = (datetime(2024, 3, day, hour, tzinfo=UTC) for hour in (first_hour, last_hour))
    return {"start_date": start_date, "end_date": end_date, "catchup": True}


class RecordingSensor(ExternalTaskSensor):
    """A sensor that records the logical dates that it waited for."""

    def post_execute(self, context, result=None):
        append_event(self.dag_id, ",".join(date.strftime("%dT%H") for date in self._get_dttm_filter(context)))


def create_sensor(date_function):
    RecordingSensor(
        task_id="sensor",
        external_dag_id="sensor_producer",
        external_task_id="done",
        execution_date_fn=date_function,
        poke_interval=1,
        timeout=300,
    )


with DAG("sensor_producer", schedule=EVERY_TWO_HOURS, **build_date_options(6, 12)):
    EmptyOperator(task_id="done")

with DAG(
    "interval_sensor", schedule=CronDataIntervalTimetable("0 11 * * *", "UTC"), **build_date_options(11, 11, day=7)
):
    create_sensor(latest_run_of(EVERY_TWO_HOURS))

with DAG(
    "covering_sensor",
    schedule=CronTriggerTimetable("0 12 * * *", timezone="Europe/Berlin", interval=timedelta(hours=5)),
    **build_date_options(6, 11),
):
    create_sensor(runs_covering(EVERY_TWO_HOURS))

with DAG("manual_sensor", schedule=None, start_date=datetime(2024, 3, 8, tzinfo=UTC)):
    create_sensor(latest_run_of(EventsTimetable([pendulum.datetime(2024, 3, 8, hour) for hour in (8, 10, 12)])))
