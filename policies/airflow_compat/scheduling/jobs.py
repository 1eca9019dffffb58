"""What recording a scheduler's start needs. It is separate from `checks`, so that a failed self-check is recorded."""

from airflow.jobs.job import Job
from airflow.models.log import Log
from airflow.utils.session import create_session

__all__ = ["Job", "Log", "create_session"]
