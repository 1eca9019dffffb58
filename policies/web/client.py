"""Call the plugin's REST endpoints, for the commands' `--api-url`. Imports no Airflow."""

import os
import re

import httpx2
from pydantic import BaseModel, ValidationError

from policies.history.results import (
    ActionRequest,
    ActionResult,
    Explanation,
    HistoryError,
    RootCausePage,
    RootCauseQuery,
    Selector,
)
from policies.web import API_PREFIX, URL_PREFIX

TOKEN_VARIABLE = "AIRFLOW_CLI_TOKEN"
_TIMEOUT = httpx2.Timeout(120, connect=10)


class _ErrorResponse(BaseModel):
    detail: str


class ApiClient:
    """Mirror `policies.history.service` over HTTP. Every failure raises `HistoryError` with its cause."""

    def __init__(self, api_url: str) -> None:
        self._api_url = _normalize_url(api_url)
        self._token = _read_token()

    def explain_task_instance(self, selector: Selector) -> Explanation:
        return self._send_request("GET", "explanation", selector, Explanation)

    def list_root_causes(self, query: RootCauseQuery) -> RootCausePage:
        return self._send_request("GET", "root-causes", query, RootCausePage)

    def apply_action(self, request: ActionRequest) -> ActionResult:
        return self._send_request("POST", "actions", request, ActionResult)

    def _send_request[T: BaseModel](self, method: str, path: str, request: BaseModel, result_type: type[T]) -> T:
        fields = request.model_dump(mode="json", exclude_none=True)
        try:
            response = httpx2.request(
                method,
                f"{self._api_url}/{URL_PREFIX}/{API_PREFIX}/{path}",
                params=fields if method == "GET" else None,
                json=fields if method == "POST" else None,
                headers={"Authorization": f"Bearer {self._token}"},
                timeout=_TIMEOUT,
            )
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise HistoryError(f"Cannot connect to {self._api_url}: {error}") from error
        except (OSError, ImportError) as error:  # The library reads these variables before it connects.
            raise HistoryError(f"Check SSL_CERT_FILE, SSL_CERT_DIR and the proxy variables: {error}") from error
        except httpx2.HTTPError as error:
            caution = " The action may have been applied." if method == "POST" else ""
            raise HistoryError(f"No response from {self._api_url}: {error!r}.{caution}") from error
        try:
            if response.is_success:
                return result_type.model_validate_json(response.content, context={"api_url": self._api_url})
            detail = _ErrorResponse.model_validate_json(response.content).detail
        except ValidationError as error:
            raise HistoryError(self._describe_unexpected_response(response)) from error
        if response.status_code in (httpx2.codes.UNAUTHORIZED, httpx2.codes.FORBIDDEN):
            raise HistoryError(f"{self._api_url} rejected {TOKEN_VARIABLE} (HTTP {response.status_code}): {detail}")
        # Airflow's router answers an unknown path or method with the bare reason phrase.
        is_generic = detail == httpx2.codes.get_reason_phrase(response.status_code)
        raise HistoryError(self._describe_unexpected_response(response) if is_generic else detail)

    def _describe_unexpected_response(self, response: httpx2.Response) -> str:
        summary = f"{self._api_url} answered with HTTP {response.status_code} {response.reason_phrase}"
        if response.has_redirect_location:
            return f"{summary}, a redirect to {response.headers['Location']}. Check --api-url."
        if response.is_success or response.status_code in (httpx2.codes.NOT_FOUND, httpx2.codes.METHOD_NOT_ALLOWED):
            # Airflow answers an unknown path with its UI's index page.
            return (
                f"{summary}, but not with skipguard's data. Check that --api-url is Airflow's base URL, and that "
                "the API server has loaded the same version of the skipguard plugin."
            )
        return f"{summary}."


def _normalize_url(api_url: str) -> str:
    try:
        url = httpx2.URL(api_url.strip())
    except httpx2.InvalidURL as error:
        raise HistoryError(f"--api-url is not a valid URL: {error}") from error
    if url.userinfo:
        raise HistoryError(f"--api-url must not contain credentials. Set {TOKEN_VARIABLE} instead.")
    if url.scheme not in ("http", "https") or not url.host or url.query or url.fragment:
        raise HistoryError("--api-url must be Airflow's base URL, such as https://airflow.example.com.")
    return str(url).rstrip("/").removesuffix("/api/v2")


def _read_token() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token:
        raise HistoryError(f"--api-url needs an Airflow API token in {TOKEN_VARIABLE}, which is not set.")
    # The HTTP library's own error for an invalid header would print the token.
    if not re.fullmatch(r"[!-~]+", token):
        raise HistoryError(f"{TOKEN_VARIABLE} contains whitespace or non-ASCII characters. Set it to the token alone.")
    return token
