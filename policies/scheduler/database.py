"""Run skipguard's statements inside the scheduler's transaction without endangering it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from sqlalchemy.exc import DBAPIError, OperationalError

if TYPE_CHECKING:
    from sqlalchemy import Executable, Row
    from sqlalchemy.orm import Session

_NO_SAVEPOINTS_KEY = "skipguard_no_savepoints"


def fetch_rows(session: Session, statement: Executable, **parameters: object) -> Sequence[Row[*tuple[Any, ...]]]:
    """Execute `statement` in a SAVEPOINT, because an SQL error otherwise aborts the whole transaction.

    The connection bypasses the ORM's filter on `working_set`, so a statement must name the attempts that it reads.
    """
    connection = session.connection()
    with nullcontext() if _NO_SAVEPOINTS_KEY in session.info else connection.begin_nested():
        return connection.execute(statement, parameters).all()


@contextmanager
def disable_savepoints(session: Session) -> Iterator[None]:
    """Save two round trips in each `fetch_rows`, for a caller that ends the transaction on any SQL error."""
    session.info[_NO_SAVEPOINTS_KEY] = True
    try:
        yield
    finally:
        session.info.pop(_NO_SAVEPOINTS_KEY, None)


def is_database_outage(error: Exception) -> bool:
    """Return whether `error` must propagate: Airflow's own answer after a timeout would let a later run overtake."""
    return isinstance(error, OperationalError) or (isinstance(error, DBAPIError) and error.connection_invalidated)
