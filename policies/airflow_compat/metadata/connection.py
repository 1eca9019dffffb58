"""Expose Airflow's database engine and session factory."""

from typing import TYPE_CHECKING

from airflow import settings

if TYPE_CHECKING:
    from sqlalchemy.orm import Session


def create_session() -> Session:
    """Return a new session. Airflow's own functions commit and close the scoped one, so this is not that one."""
    if settings.NonScopedSession is None:
        raise RuntimeError("Airflow's ORM is not configured")
    session: Session = settings.NonScopedSession()
    return session
