"""Make Airflow serve only the latest version of its execution API, which is the one that the installed Task SDK uses.

Each process that serves the API otherwise spends over 5 s on generating the routes of the older versions.
"""

import wrapt


@wrapt.when_imported("airflow.api_fastapi.execution_api.versions")
def _drop_old_versions(versions):
    original = versions.bundle
    latest = versions.Version(original.versions[0].value)
    # Airflow's routes ask the original bundle for the version of a request.
    versions.bundle = versions.VersionBundle(versions.HeadVersion(), latest, api_version_var=original.api_version_var)


@wrapt.when_imported("cadwyn")
def _drop_old_routes(cadwyn):
    def remove_route(router, endpoint):
        router.routes[:] = [route for route in router.routes if route.endpoint is not endpoint]
        return endpoint

    cadwyn.VersionedAPIRouter.only_exists_in_older_versions = remove_route
