"""Assemble the FastAPI application that Airflow mounts at `/skipguard`."""

from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response, status
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from policies.airflow_compat.api_server.dependencies import CachedDBDagBag, get_user
from policies.history.results import HistoryError, NotFoundError, is_valid_text
from policies.web import API_PREFIX, history_routes, lint_routes, status_routes
from policies.web.access import reject_cross_site_request
from policies.web.finding_index import FindingIndex

_STATIC_HEADERS = {
    "Cache-Control": "private, no-cache",
    # `frame-ancestors` stops another site from framing a page and luring a click onto an action.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
}


async def _reject_invalid_text(request: Request) -> None:
    """Reject a parameter that would make the database driver raise an exception."""
    body = await request.json() if request.method == "POST" and await request.body() else {}
    for name, value in [*request.query_params.items(), *(body.items() if isinstance(body, dict) else ())]:
        if isinstance(value, str) and not (is_valid_text(name) and is_valid_text(value)):
            raise HistoryError(f"{name!a} contains a null character or invalid UTF-8.")


def create_app() -> FastAPI:
    # Airflow does not authenticate a plugin's requests. These dependencies cover every route, but would cover
    # neither a mount nor the OpenAPI pages, so the application has none.
    checks = [Depends(get_user), Depends(reject_cross_site_request), Depends(_reject_invalid_text)]
    app = FastAPI(dependencies=checks, openapi_url=None)
    # The overview reads every blocked DAG in turn, so Airflow's own cache of 64 would evict each before its reuse.
    app.state.dag_bag = CachedDBDagBag(cache_size=512, cache_ttl=3600, stats_prefix="skipguard.dag_bag")
    app.state.finding_index = FindingIndex()
    for routes in (history_routes, lint_routes, status_routes):
        app.include_router(routes.router, prefix=f"/{API_PREFIX}")
    static_files = StaticFiles(directory=Path(__file__).with_name("static"))

    @app.get("/{path:path}")
    async def get_static_file(path: str, request: Request) -> Response:
        response = await static_files.get_response(path, request.scope)
        response.headers.update(_STATIC_HEADERS)
        return response

    @app.exception_handler(HistoryError)
    async def handle_history_error(request: Request, error: HistoryError) -> Response:
        status_code = status.HTTP_404_NOT_FOUND if isinstance(error, NotFoundError) else status.HTTP_400_BAD_REQUEST
        return JSONResponse({"detail": str(error)}, status_code)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        detail = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        return JSONResponse({"detail": detail}, status.HTTP_422_UNPROCESSABLE_CONTENT)

    return app
