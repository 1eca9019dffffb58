"""An Airflow plugin that replaces the SELECT statements of `policies` by the SQL in the control file `sql_fault`."""

import traceback

from sqlalchemy import Engine, event

import tests.support.worker_preload  # noqa: F401
from tests.support.scripted_tasks import get_control_path


def is_called_by_package():
    """Return whether the innermost caller outside SQLAlchemy is in `policies`, which also wraps Airflow's queries."""
    module_names = (frame.f_globals["__name__"] for frame, _ in traceback.walk_stack(None))
    return next(name for name in module_names if not name.startswith(("sqlalchemy", __name__))).startswith("policies.")


@event.listens_for(Engine, "before_cursor_execute", retval=True)
def replace_statement(connection, cursor, statement, parameters, context, executemany):
    path = get_control_path("plugin", "sql_fault")
    if "SELECT" in statement and is_called_by_package() and (replacement := path.read_text()):
        return replacement, {}
    return statement, parameters
