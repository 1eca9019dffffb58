"""Check that this Airflow has the internals that skipguard uses, and that each running scheduler has the checks."""

import importlib
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING

from policies.airflow_compat.diagnostics import create_session, get_airflow_version
from policies.config.settings import load_settings
from policies.doctor.results import Check, Diagnosis, Status, format_exception
from policies.scheduler.attachment import find_inactive_reason

if TYPE_CHECKING:
    from policies.scheduler.activation import SchedulerStatus

DATABASE_TIMEOUT_SECONDS = 15


def check_airflow(diagnosis: Diagnosis) -> Iterator[Check]:
    version = diagnosis.airflow = get_airflow_version()
    if reason := find_inactive_reason() or _find_guard_import_error():
        message = f"The self-check fails on Airflow {version}, so its own behaviour applies: {reason}"
        yield Check("airflow", Status.PROBLEM, message, "Install a skipguard release that supports this Airflow.")
    else:
        yield Check("airflow", Status.OK, f"Airflow {version} has every internal that skipguard uses.")


def check_schedulers(diagnosis: Diagnosis) -> Iterator[Check]:
    try:
        statuses = _read_statuses()
    except Exception as error:  # A worker has no database access, and that is no fault.
        # SQLAlchemy appends the statement to the driver's message.
        cause = format_exception(getattr(error, "orig", None) or error).partition("\n")[0]
        message = f"Unknown, because the metadata database cannot be read: {cause}"
        yield Check("scheduler", Status.WARNING, message, "Run `doctor` on a host with database access.")
        return
    diagnosis.schedulers = [{**status._asdict(), "active": status.is_active} for status in statuses]
    if not statuses:
        yield Check("scheduler", Status.WARNING, "No scheduler is running.", "Start one, and run `doctor` again.")
    yield from map(_report_scheduler, statuses)


def _find_guard_import_error() -> str | None:
    try:
        importlib.import_module("policies.guard.decision_check")
    except Exception as error:  # It also loads the site's XCom backend.
        return format_exception(error)
    return None


def _read_statuses() -> list[SchedulerStatus]:
    from policies.scheduler.activation import read_scheduler_statuses

    future: Future[list[SchedulerStatus]] = Future()

    def read() -> None:
        try:
            with create_session() as session:
                future.set_result(read_scheduler_statuses(session))
        except Exception as error:
            future.set_exception(error)

    # A firewall that drops packets would block the connection for minutes, and an executor would wait for it at exit.
    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    thread.join(DATABASE_TIMEOUT_SECONDS)
    if not future.done():
        raise TimeoutError(f"no answer in {DATABASE_TIMEOUT_SECONDS} seconds")
    return future.result()


def _report_scheduler(status: SchedulerStatus) -> Check:
    subject = f"The scheduler on {status.hostname} (job {status.job_id})"
    if status.inactive_reason:
        return Check("scheduler", Status.PROBLEM, f"{subject} runs without the checks. {status.inactive_reason}")
    if status.runtime != (local_runtime := load_settings().runtime):
        message = f"{subject} started with `runtime = {status.runtime}`, but it is `{local_runtime}` here."
        fix = "Give every component the same settings, and restart the scheduler."
        return Check("scheduler", Status.WARNING if status.is_active else Status.PROBLEM, message, fix)
    if not status.is_active:
        return Check("scheduler", Status.WARNING, f"{subject} has the checks off (`runtime = off`).")
    return Check("scheduler", Status.OK, f"{subject} has the checks active, with `runtime = {status.runtime}`.")
