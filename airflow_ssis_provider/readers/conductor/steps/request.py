"""HTTP. A request carries only what its task gives it, and only to the host that its task names."""

from __future__ import annotations

import json
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.effects import Reach
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.readers.conductor.steps.placeholders import java_text
from airflow_ssis_provider.readers.conductor.steps.task import Perform, TaskFailed
from airflow_ssis_provider.readers.conductor.steps.workflow import Json

if TYPE_CHECKING:
    import ssl

    import httpx

MAX_RESPONSE_BYTES = 10 * 2**20
MAX_REDIRECTS = 10
_JSON = "application/json"
_TIMEOUT_MS = 3000


@dataclass(frozen=True)
class HttpTask:
    """Sends ``http_request``, or the inputs themselves as a request. Only a 2xx status is a success."""

    def prepare(self, ctx: CompileContext) -> Perform:
        ctx.reach = Reach.OUTSIDE
        return _perform


def _perform(run: Run, inputs: Json) -> Json:
    import httpx

    given = inputs.get("http_request", inputs)
    if not isinstance(given, dict) or not given.get("uri") or not given.get("method"):
        raise StepError("an HTTP task needs a uri and a method, in http_request or in its inputs", permanent=True)
    try:
        request = _build(given)
    except (httpx.InvalidURL, ValueError, TypeError, AttributeError) as error:
        # The reason is left out, as it may quote a credential.
        message = f"the request's uri, headers or timeouts are not valid ({type(error).__name__})"
        raise TaskFailed(message, {"response": message}, permanent=True) from None
    place = f"{request.method} {request.url.copy_with(userinfo=b'', query=None)}"
    try:
        response = run.interrupts.call(_send, request)
    except (httpx.HTTPError, StepError) as error:
        reason = "a header is not valid" if isinstance(error, httpx.LocalProtocolError) else str(error)
        message = f"{place} failed: {reason or type(error).__name__}"
        raise TaskFailed(message, {"response": message}) from None
    if response["statusCode"] // 100 != 2:
        raise TaskFailed(f"{place} gave {response['statusCode']} {response['reasonPhrase']}", {"response": response})
    return {"response": response}


def _build(given: Json) -> httpx.Request:
    import httpx

    headers = httpx.Headers({"Accept": given.get("accept") or _JSON, "Accept-Encoding": "identity"})
    headers["Content-Type"] = given.get("contentType") or _JSON
    headers.update(
        {name: java_text(value) for name, value in (given.get("headers") or {}).items() if value is not None}
    )
    body = given.get("body")
    is_form = isinstance(body, dict) and headers["Content-Type"].startswith("application/x-www-form-urlencoded")
    if is_form:
        body = str(httpx.QueryParams(body))
    connect, read = (float(given.get(name) or _TIMEOUT_MS) / 1000 for name in ("connectionTimeOut", "readTimeOut"))
    return httpx.Request(
        str(given["method"]),
        given["uri"],
        headers=headers,
        content=body if body is None or isinstance(body, str) else json.dumps(body),
        extensions={"timeout": httpx.Timeout(read, connect=connect).as_dict()},
    )


def _send(request: httpx.Request) -> Json:
    import httpx

    with httpx.Client(verify=_certificates()) as client:
        for _ in range(MAX_REDIRECTS + 1):
            with closing(client.send(request, stream=True)) as response:
                if response.next_request is None or request.method not in ("GET", "HEAD"):
                    return _describe(response)
                request = _redirected(request, response.next_request)
    raise StepError(f"it was redirected more than {MAX_REDIRECTS} times")


def _redirected(request: httpx.Request, following: httpx.Request) -> httpx.Request:
    """Leave the task's headers behind on the way to another host: any of them may be a credential."""
    import httpx

    if (request.url.scheme, request.url.netloc) == (following.url.scheme, following.url.netloc):
        return following
    headers = {name: request.headers[name] for name in ("Accept", "Accept-Encoding")}
    return httpx.Request(following.method, following.url, headers=headers, extensions=request.extensions)


def _describe(response: httpx.Response) -> Json:
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > MAX_RESPONSE_BYTES:
            raise StepError(f"the response is larger than the limit of {MAX_RESPONSE_BYTES >> 20} MB")
    headers: dict[str, list[str]] = {}
    for name, value in response.headers.raw:
        headers.setdefault(name.decode("latin-1"), []).append(value.decode("latin-1"))
    body = _parsed(content.decode(response.encoding or "utf-8", "replace"))
    return {
        "body": body,
        "headers": headers,
        "statusCode": response.status_code,
        "reasonPhrase": response.reason_phrase,
    }


def _parsed(text: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"), parse_constant=str) if text else None
    except (ValueError, RecursionError):
        return text


@cache
def _certificates() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()
