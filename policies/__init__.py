"""skipguard: an Airflow cluster policy that keeps skipped tasks skipped, and `depends_on_past` in order."""

import sys
from typing import TYPE_CHECKING

from policies.model.version import __version__ as __version__

# `from policies import *` in airflow_local_settings.py runs while Airflow is partially imported, so it leaves out
# the sensor functions, which need all of it.
__all__ = ["dag_policy", "task_policy"]

# Importing `cluster_policy` attaches the scheduler checks. A site's airflow_local_settings.py may only
# `import policies`, and the scheduler never calls a policy. Otherwise the import is deferred: Airflow loads
# `provider` before it knows its plugins directory, and pytest loads `testing` without Airflow.
if TYPE_CHECKING or "airflow_local_settings" in sys.modules:
    from policies.cluster_policy import dag_policy, task_policy

if TYPE_CHECKING:
    from policies.sensors.date_functions import latest_run_of as latest_run_of
    from policies.sensors.date_functions import runs_covering as runs_covering
else:

    def __getattr__(name):
        if name in __all__:
            import policies.cluster_policy as module
        elif name in ("latest_run_of", "runs_covering"):
            import policies.sensors.date_functions as module
        else:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}{_explain_conflict(name)}")
        return getattr(module, name)


def _explain_conflict(name: str) -> str:
    """Explain the missing attribute `name`, if a DAG may have meant a module of its own that is named `policies`."""
    # `cluster_policy` imports this in every Airflow process. Introspection probes each module for private names.
    conflicts = sys.modules.get("policies.config.module_conflicts")
    explanation = conflicts and not name.startswith("_") and conflicts.explain_conflict(sys.path)
    return f". {explanation}" if explanation else ""
