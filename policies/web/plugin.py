"""Register the plugin. Workers and the scheduler import this module too, so it imports the application lazily."""

import logging
from functools import cached_property
from typing import TYPE_CHECKING

from policies.airflow_compat.api_server.plugin_base import AirflowPlugin
from policies.web import URL_PREFIX

if TYPE_CHECKING:
    from airflow.plugins_manager import ExternalViewDict, FastAPIAppDict

log = logging.getLogger(__name__)


class SkipguardPlugin(AirflowPlugin):
    """Add the overview, the DAG tab, the task instance tab and their endpoints.

    Only the API server and `airflow plugins` read the two properties.
    """

    name = "skipguard"

    @cached_property
    def fastapi_apps(self) -> list[FastAPIAppDict]:  # type: ignore[override]
        try:
            from policies.web.app import create_app

            return [{"name": "skipguard", "app": create_app(), "url_prefix": f"/{URL_PREFIX}"}]
        except Exception:
            # Airflow reads this attribute outside its own error handling, so an exception would stop the API server.
            log.exception("The skipguard plugin failed to load. The API server runs without its pages and endpoints.")
            return []

    @cached_property
    def external_views(self) -> list[ExternalViewDict]:  # type: ignore[override]
        if not self.fastapi_apps:
            return []
        # A URL with no leading slash resolves against `[api] base_url`.
        return [
            {
                "name": "Skipguard",
                "destination": "nav",
                "nav_top_level": True,
                "url_route": "skipguard",
                "href": f"{URL_PREFIX}/overview.html",
                "icon": f"{URL_PREFIX}/icon.svg",
                "icon_dark_mode": f"{URL_PREFIX}/icon-dark.svg",
            },
            {
                "name": "Skipguard",
                "destination": "dag",
                "url_route": "skipguard-dag",
                "href": f"{URL_PREFIX}/dag.html?dag_id={{DAG_ID}}",
            },
            {
                "name": "Skipguard",
                "destination": "task_instance",
                "url_route": "skipguard-task",
                "href": f"{URL_PREFIX}/task.html?dag_id={{DAG_ID}}&run_id={{RUN_ID}}&task_id={{TASK_ID}}"
                "&map_index={MAP_INDEX}",
            },
        ]
