"""Record in the audit log whether a starting scheduler has the checks active, and read that for `doctor` and the UI."""

import json
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import select

from policies.airflow_compat.fallback import report_fallback
from policies.airflow_compat.scheduling.jobs import Job, Log, create_session
from policies.config.settings import load_settings
from policies.model.runtime_modes import RuntimeMode
from policies.scheduler.attachment import find_inactive_reason

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

START_EVENT = "skipguard_scheduler_start"
_JOB_TYPE = "SchedulerJob"
_NO_RECORD = (
    f"The audit log has no `{START_EVENT}` event for it: it started without skipguard, or the event was deleted. "
    "Install skipguard there, and restart it."
)


class SchedulerStatus(NamedTuple):
    """One running scheduler."""

    job_id: int
    hostname: str
    #: Its `[skipguard] runtime`, or None if it recorded no start.
    runtime: RuntimeMode | None
    #: Why it runs without the checks, whatever `runtime` says. None if it has them.
    inactive_reason: str | None

    @property
    def is_active(self) -> bool:
        return self.inactive_reason is None and self.runtime != "off"


def record_scheduler_start(
    wrapped: Callable[..., object], job: Job, args: tuple[object, ...], kwargs: Mapping[str, object]
) -> object:
    """Wrap `Job.prepare_for_execution`, after which the job has its id."""
    result = wrapped(*args, **kwargs)
    try:
        if job.job_type == _JOB_TYPE:
            record = {"job_id": job.id, "runtime": load_settings().runtime, "inactive_reason": find_inactive_reason()}
            with create_session(scoped=False) as session:
                session.add(Log(START_EVENT, owner="skipguard", extra=json.dumps(record)))
    except Exception as error:  # The scheduler must start even without this record.
        report_fallback("start-record", "*", error)
    return result


def read_first_activation_time(session: Session) -> datetime | None:
    """Return when a scheduler first started with a `runtime` other than `off`."""
    rows = session.execute(select(Log.dttm, Log.extra).where(Log.event == START_EVENT).order_by(Log.dttm))
    return next((time for time, extra in rows if json.loads(extra or "{}").get("runtime") != "off"), None)


def read_scheduler_statuses(session: Session) -> list[SchedulerStatus]:
    """Return the status of each scheduler whose heartbeat is current."""
    running_jobs = session.scalars(
        select(Job).where(Job.job_type == _JOB_TYPE, Job.state == "running").order_by(Job.id)
    )
    if not (jobs := [job for job in running_jobs if job.is_alive()]):
        return []
    first_start_date = min(job.start_date for job in jobs if job.start_date)
    extras = session.scalars(select(Log.extra).where(Log.event == START_EVENT, Log.dttm >= first_start_date))
    records = {record["job_id"]: record for record in (json.loads(extra) for extra in extras if extra)}
    missing = {"runtime": None, "inactive_reason": _NO_RECORD}
    return [
        SchedulerStatus(job.id, job.hostname or "", record["runtime"], record["inactive_reason"])
        for job in jobs
        for record in [records.get(job.id, missing)]
    ]
