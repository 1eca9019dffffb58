"""Expose whether the scheduler checks are active, and the configuration errors."""

from fastapi import APIRouter
from pydantic import BaseModel

from policies.airflow_compat.api_server.dependencies import SessionDep
from policies.config.overrides import find_configuration_problems
from policies.config.settings import load_settings
from policies.lint.registry import get_rules
from policies.model.formatting import format_count
from policies.scheduler.activation import SchedulerStatus, read_scheduler_statuses
from policies.web.access import PermissionsDep

router = APIRouter()


class Status(BaseModel):
    #: Whether a scheduler is running, and every running one has the checks active.
    scheduler_checks_active: bool
    scheduler_message: str
    #: The errors in the API server's `[skipguard]` section and overrides file.
    configuration_errors: list[str]


@router.get("/status")
def get_status(permissions: PermissionsDep, session: SessionDep) -> Status:
    permissions.require("GET", None)
    schedulers = read_scheduler_statuses(session)
    errors = [str(problem) for problem in find_configuration_problems(load_settings(), get_rules())]
    if errors and not permissions.can_read_configuration():
        # An error can quote a setting, or an entry for a DAG that the user may not read.
        errors = [f"{format_count(len(errors), 'problem')}. The details need permission to read the configuration."]
    return Status(
        scheduler_checks_active=bool(schedulers) and all(scheduler.is_active for scheduler in schedulers),
        scheduler_message=" ".join(map(_describe_scheduler, schedulers)) or "No scheduler is running.",
        configuration_errors=errors,
    )


def _describe_scheduler(scheduler: SchedulerStatus) -> str:
    subject = f"Scheduler job {scheduler.job_id}"
    if scheduler.inactive_reason:
        return f"{subject} runs without the checks. {scheduler.inactive_reason}"
    checks = {"on": "all checks active", "guard": "only the skip check active", "off": "the checks turned off"}
    return f"{subject} has {checks[scheduler.runtime or 'off']} (`runtime = {scheduler.runtime}`)."
