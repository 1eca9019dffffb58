"""Report that skipguard failed, and left the result to Airflow."""

import logging
import time

from policies.airflow_compat.metrics import increment_counter

_LOG_INTERVAL_SECONDS = 60
_next_log_times: dict[tuple[str, str], float] = {}


def report_fallback(step: str, dag_id: str, error: BaseException) -> None:
    """Count the failure of `step`, and log it at most once a minute for each DAG, as the scheduler repeats it."""
    increment_counter("fallbacks", step=step, dag_id=dag_id)
    if (now := time.monotonic()) >= _next_log_times.get((step, dag_id), now):
        _next_log_times[step, dag_id] = now + _LOG_INTERVAL_SECONDS
        logging.getLogger("airflow.skipguard").error(
            "skipguard: %s failed for DAG %r, so Airflow's own behaviour applies.", step, dag_id, exc_info=error
        )
