"""The SDK's routes, under `/api/v1`. An error is `{"error": message}`, which is what the SDK shows."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from superwitness.plugin import Context, Operation, Refusal, operation, operations_in
from superwitness.plugin.access import authenticate_token, token_in
from superwitness.plugin.http import host_of, json_response, parse_object, path_values, read_body
from superwitness.plugin.text import mend_surrogates
from superwitness_agentx import datasets, evaluations, feedback, gate, grading, results
from superwitness_agentx.traces import receive_span
from superwitness_otlp.public import export

BASE = "/api/v1"
MAX_SPAN_BYTES = 16 * 2**20


def _caller(request: Request) -> Context:
    # Never a cookie: the SDK's gate writes on a GET, which any web page could make a browser send.
    host = host_of(request)
    return Context(host, authenticate_token(host, token_in(request.headers)))


def _object(body: bytes) -> dict[str, Any]:
    # The SDK drops a span that is refused, so text that is cut inside a character is mended.
    return parse_object(mend_surrogates(body.decode(errors="replace")).encode())


def _refused(refusal: Refusal) -> Response:
    return json_response({"error": refusal.message, "code": refusal.code}, refusal.status, refusal.headers())


def _endpoint(
    admit: Callable[[Context], None], run: Callable[..., Any], max_bytes: int, about: str | None
) -> Callable[[Request], Any]:
    def admitted(request: Request) -> Context:
        admit(context := _caller(request))
        return context

    def answer(request: Request, context: Context, body: bytes) -> Response:
        values = _object(body) if request.method == "POST" else dict(request.query_params)
        return json_response(run(context, values | path_values(request)), context.status)

    async def endpoint(request: Request) -> Response:
        try:
            context = await run_in_threadpool(admitted, request)
            return await run_in_threadpool(answer, request, context, await read_body(request, max_bytes))
        except Refusal as refusal:
            return _refused(refusal)

    endpoint.__doc__ = about
    return endpoint


@operation("GET /monitor/patterns", grant=None)
def ping(context: Context) -> dict[str, Any]:
    """Answer the AgentX SDK's `ping()`. The list is always empty."""
    return {"patterns": []}


def _not_served(request: Request) -> Response:
    """Name a route of the AgentX SDK that is not served."""
    try:
        _caller(request)
    except Refusal as refusal:
        return _refused(refusal)
    route = f"{request.method} {request.scope['path']}"
    message = f"SuperWitness does not serve {route}; it serves the SDK's traces, feedback, outcomes, "
    # The SDK takes a 404 for a missing dataset or an older server, and retries most 5xx but this.
    return _refused(Refusal(501, "not_served", message + "datasets, evaluation runs and gates"))


def _router() -> APIRouter:
    router = APIRouter()
    router.add_route(f"{BASE}/otel/v1/traces", export, methods=["POST"])
    spans = _endpoint(
        lambda context: context.caller.require("telemetry:write"),
        receive_span,
        MAX_SPAN_BYTES,
        receive_span.__doc__,
    )
    router.add_route(f"{BASE}/ingest/traces", spans, methods=["POST"])
    served: list[Operation[Any]] = operations_in(feedback, datasets, grading, evaluations, results, gate)
    for one in (ping, *served):
        endpoint = _endpoint(one.admit, one.run, one.max_body_bytes, one.description)
        router.add_route(BASE + one.path, endpoint, methods=[one.method])
    router.add_route(BASE + "/{route:path}", _not_served, methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
    return router


router = _router()
