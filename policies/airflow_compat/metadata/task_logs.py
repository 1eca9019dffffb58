"""Locate and read the log of a task instance's current attempt."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.configuration import conf
from airflow.utils.log.log_reader import TaskLogReader
from airflow.utils.log.task_log_address import prepare_task_log_contexts, render_task_log_filename

if TYPE_CHECKING:
    from airflow.models.taskinstance import TaskInstance
    from sqlalchemy.orm import Session


def get_local_log_path(ti: TaskInstance, session: Session) -> Path:
    context = prepare_task_log_contexts([ti], session=session)[ti.id]
    directory = Path(conf.get_mandatory_value("logging", "base_log_folder")).expanduser()
    return directory / render_task_log_filename(ti, ti.try_number, context=context)


def read_log_events(ti: TaskInstance) -> Iterator[str]:
    """Read through Airflow's log handler, which may call remote storage, the executor or the worker."""
    messages, _ = TaskLogReader().read_log_chunks(ti, ti.try_number, {"end_of_log": False})
    return (message.event for message in messages)
