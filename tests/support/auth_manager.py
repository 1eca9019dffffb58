"""An auth manager with per-DAG permissions, which Airflow's simple auth manager lacks."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager

SINGLE_DAG_PREFIX = "only_"


class PerDagAuthManager(SimpleAuthManager):
    """Limit a user named `only_<dag_id>` to that DAG."""

    def is_authorized_dag(self, *, user, details=None, **options):
        dag_id = user.username.removeprefix(SINGLE_DAG_PREFIX)
        if dag_id != user.username and details and details.id not in (None, dag_id):
            return False
        return super().is_authorized_dag(user=user, details=details, **options)

    def is_authorized_configuration(self, *, user, **options):
        is_limited = user.username.startswith(SINGLE_DAG_PREFIX)
        return not is_limited and super().is_authorized_configuration(user=user, **options)
