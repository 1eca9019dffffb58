from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

from policies.lint.rule import Rule
from policies.lint.rules._dates import format_date, format_duration
from policies.model.findings import Problem

if TYPE_CHECKING:
    from policies.sensors.dag_collection import DagCollection

#: Authors add a few seconds or minutes to make a logical date unique, and the run reaches the task later than that.
_MIN_DELAY = timedelta(minutes=15)


class TriggerFutureDate(Rule):
    """A TriggerDagRunOperator renders a `logical_date` that is in the future when it runs.

    The task succeeds, but Airflow starts no task of the triggered run before that date.
    """

    name = "trigger-future-date"

    def check_collection(self, collection: DagCollection) -> Iterator[tuple[str, Problem]]:
        for dag in collection.summaries:
            for trigger in dag.triggers:
                # A template that renders a constant is in the future only until that date.
                if trigger.is_delayed or not trigger.samples or trigger.samples.is_constant:
                    continue
                for run, (date,) in trigger.samples.dates_by_run:
                    if (delay := date - run.run_after) < _MIN_DELAY:
                        continue
                    message = (
                        f"In the run that is due at {format_date(run.run_after)}, `{trigger.task_id}` renders the "
                        f"`logical_date` {format_date(date)}. The triggered run starts no task before then, "
                        f"{format_duration(delay)} later."
                    )
                    fix = (
                        f'On `{trigger.task_id}`, set `logical_date="{{{{ logical_date }}}}"`. The triggered run then '
                        f"starts at once, but its logical date is {format_duration(date - run.logical_date)} older: "
                        "if its tasks need the later date, pass that in `conf`."
                    )
                    if dag.schedule and dag.schedule.follows_setting and run.run_after == run.logical_date:
                        message += " This assumes that `[scheduler] create_cron_data_intervals` is False."
                    yield dag.id, Problem(trigger.task_id, message, fix)
                    break
