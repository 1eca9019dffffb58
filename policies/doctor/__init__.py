"""Diagnose the installation. Importing this package does not import Airflow, which may fail to start."""

import os
import sys
import traceback

from policies.doctor.results import Check, Diagnosis, Status, format_exception
from policies.doctor.shadowing import check_shadowing


def diagnose_installation() -> Diagnosis:
    diagnosis = Diagnosis()
    try:
        from policies.airflow_compat.diagnostics import get_dags_directory
    except (Exception, SystemExit) as error:  # Importing Airflow runs the site's own code.
        diagnosis.checks.append(_report_import_failure(error))
        home = os.path.expanduser(os.environ.get("AIRFLOW_HOME", "~/airflow"))
        directories = [os.path.join(home, name) for name in ("config", "plugins", "dags")]
    else:
        directories = [get_dags_directory()]
        _run_checks(diagnosis)
    diagnosis.checks += check_shadowing([*sys.path, *directories])
    return diagnosis


def _run_checks(diagnosis: Diagnosis) -> None:
    from policies.doctor import cluster_policies, configuration, scheduler_checks

    for name, run_check in (
        ("airflow", scheduler_checks.check_airflow),
        ("policy", cluster_policies.check_policy),
        ("settings", configuration.check_settings),
        ("overrides", configuration.check_overrides),
        ("conflicts", cluster_policies.check_conflicts),
        ("scheduler", scheduler_checks.check_schedulers),
    ):
        try:
            diagnosis.checks += run_check(diagnosis)
        except Exception as error:  # `doctor` runs on broken installations, where the other checks still help.
            diagnosis.checks.append(Check(name, Status.PROBLEM, f"The check failed: {format_exception(error)}"))


def _report_import_failure(error: BaseException) -> Check:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    site_frames = [frame for frame in frames if os.path.basename(frame.filename) == "airflow_local_settings.py"]
    frame = (site_frames or frames)[-1]
    return Check(
        "airflow",
        Status.PROBLEM,
        f"`import airflow` fails, so no Airflow process can start here: {format_exception(error)} "
        f"({frame.filename}, line {frame.lineno})",
        "Correct that error, or run `doctor` with the Python that Airflow uses.",
    )
