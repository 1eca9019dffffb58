"""Airflow's own API client, answered by Airflow's own route functions on this thread.

The in-process server of `dag.test()` takes seconds to build, and spends most of a call on threads, versioning
and authentication.
"""

import asyncio
import functools
import inspect
import json
from types import SimpleNamespace

from airflow.api_fastapi.execution_api.routes import dag_runs, task_instances, task_state_store, xcoms
from airflow.sdk.api import client as client_module
from fastapi import HTTPException, Response
from fastapi.dependencies.utils import request_params_to_args
from fastapi.encoders import jsonable_encoder
from sqlalchemy.ext.asyncio import AsyncSession
from starlette.datastructures import QueryParams

from tests.generated.deployment import open_session

_httpx = getattr(client_module, "httpx2", None) or client_module.httpx
_ROUTES = {
    "task-instances": [*task_instances.ti_id_router.routes, *task_instances.router.routes],
    "xcoms": xcoms.router.routes,
    "dag-runs": dag_runs.router.routes,
    "store/ti": task_state_store.router.routes,
}

#: What FastAPI would inject into the routes for the running task.
_dependencies = {"services": None}


def get_client(dag_bag, attempt_id):
    """Return the client, authenticated as `attempt_id` until the next call."""
    token = SimpleNamespace(id=attempt_id, claims=SimpleNamespace(scope="execution"))
    _dependencies.update(dag_bag=dag_bag, token=token)
    return _create_client()


@functools.cache
def _create_client():
    return client_module.Client(base_url=None, token="", dry_run=True, transport=_httpx.MockTransport(_handle_request))


def _handle_request(request):
    prefix = next(prefix for prefix in _ROUTES if request.url.path.startswith(f"/{prefix}/"))
    path = request.url.path.removeprefix(f"/{prefix}/")
    route, match = next(
        (route, match)
        for route in _ROUTES[prefix]
        if request.method in getattr(route, "methods", ()) and (match := route.path_regex.match(f"/{path}"))
    )
    signature = route.dependant
    arguments = _get_valid_value(request_params_to_args(signature.path_params, match.groupdict()))
    arguments |= _get_valid_value(request_params_to_args(signature.query_params, QueryParams(request.url.query)))
    for body in signature.body_params:
        arguments[body.name] = _get_valid_value(body.validate(json.loads(request.content or "null")))
    response = Response()
    if signature.response_param_name:
        arguments[signature.response_param_name] = response
    try:
        with open_session() as session:
            values = {**_dependencies, "session": session}
            arguments |= {each.name: values[each.name] for each in signature.dependencies if each.name}
            result = _call_endpoint(route.endpoint, arguments)
            result = jsonable_encoder(result, exclude_unset=route.response_model_exclude_unset)
    except HTTPException as error:
        return _build_response(error.status_code, {"detail": jsonable_encoder(error.detail)})
    headers = {name: value for name, value in response.headers.items() if name != "content-length"}
    return _build_response(route.status_code or 200, result, **headers)


def _call_endpoint(endpoint, arguments):
    if not inspect.iscoroutinefunction(endpoint):
        return endpoint(**arguments)
    session = arguments["session"]
    return asyncio.run(endpoint(**{**arguments, "session": AsyncSession(sync_session_class=lambda **_: session)}))


def _build_response(status_code, value, **headers):
    headers["content-type"] = "application/json"
    return _httpx.Response(status_code, content=json.dumps(value), headers=headers)


def _get_valid_value(result):
    value, errors = result
    assert not errors, errors
    return value
