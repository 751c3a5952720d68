"""Every route of a running server, with plausible requests for each, whichever plugins it has."""

import re
import socket
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from importlib import import_module
from pkgutil import iter_modules
from types import SimpleNamespace
from typing import NamedTuple
from urllib.parse import quote

import msgspec
import pytest
from fastapi.routing import iter_route_contexts

import superwitness_agentx as agentx
from superwitness.operations import operations_in
from superwitness.rest.app import create_app
from superwitness.rest.openapi import describe
from superwitness.testing.servers import Server
from superwitness_agentx.traces import SentSpan
from superwitness_demo.fleet import fill_store
from tests.support.api import judge
from tests.support.evals import run_experiment, send_refund_run
from tests.support.models import Models
from tests.support.otlp import span_id

AGENTX = "/api/v1"
MCP_HEADERS = {"Accept": "application/json, text/event-stream"}
PRIVATE = "zanzibar"
"""A word that only the content of one run holds."""


class Route(NamedTuple):
    method: str
    path: str

    def __repr__(self):
        return f"{self.method} {self.path}"


def routes_of(server):
    found = iter_route_contexts(create_app(server.host).routes)
    # A route with no methods is an application of its own, as MCP is.
    return sorted({Route(m, r.path) for r in found for m in r.methods or ["POST"] if m != "HEAD"})


def openapi_of(server):
    """The server's own document, with the routes of the AgentX SDK, which it leaves out."""
    modules = (
        import_module(f"superwitness_agentx.{module.name}") for module in iter_modules(agentx.__path__)
    )
    served = {one.name: replace(one, path=AGENTX + one.path) for one in operations_in(*modules)}
    paths = describe(SimpleNamespace(operations=served, settings=server.host.settings))["paths"]
    body = {"content": {"application/json": {"schema": msgspec.json.schema(SentSpan)["$defs"]["SentSpan"]}}}
    paths[f"{AGENTX}/ingest/traces"] = {"post": {"requestBody": body, "responses": {}}}
    document = server.get("/openapi.json")
    return document | {"paths": document["paths"] | paths}


@contextmanager
def filled_server(environ):
    """A server with something of every kind in it, which can call nothing but a mock of the models."""
    resolve = socket.getaddrinfo

    def only_loopback(name, *rest, **more):
        if name != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "tests resolve no names")
        return resolve(name, *rest, **more)

    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(socket, "getaddrinfo", only_loopback)
        patch.setenv("no_proxy", "*")
        models = stack.enter_context(closing(Models()))
        confined = models.environ | {"SW_OUTBOUND_ALLOW": models.url.removeprefix("http://")}
        server = stack.enter_context(closing(Server({"SW_SOURCE_TIMEOUT": "20s"} | environ | confined)))
        fill_store(server.host, trials=1)
        server.known = _fill(server) | {"url": models.url}
        yield server


def _fill(server):
    """Returns a value that exists, for each name of an argument, and each path, that has one."""
    ref = send_refund_run(server, f"Fly me to {PRIVATE}", f"{PRIVATE} it is", {"session.id": "known"})
    server.settle()
    judge(server.http, ref, "fail", comment=PRIVATE).raise_for_status()
    server.post("/v1/datasets/known/captures", ref=ref, expected="No.")
    run_experiment(server, dataset="known", scorers=["exact"])
    evaluations = f"{AGENTX}/custom-agent-evaluations/runs"
    ended, running = (server.post(evaluations, datasetId="known")["runId"] for _ in range(2))
    server.post(f"{evaluations}/{ended}/finalize")
    return {
        evaluations: ended,
        evaluations + "/{id}/results": running,
        "traceId": ref.partition(":")[2],
        "questions": [{"main_question": {"query": "Why?"}}],
        "results": [{"questionIndex": 0, "output": {"text": "No."}}],
        **dict.fromkeys(("ref", "subject_ref", "left", "right"), ref),
        **dict.fromkeys(("session_id", "dataset", "datasetId", "idempotency_key"), "known"),
        **dict.fromkeys(("baseline", "candidate"), "agent=support"),
        "source": "otlp",
        "run_id": ref.partition(":")[2],
        "span_id": span_id(2),
        "step": "1",
        "version": "1",
        "subject_kind": "run",
        "standard": "rubric:success@1",
        "scorer": "exact",
        "value": {"decision": "pass"},
    }


def path_values(server, path):
    """A value for each parameter. Where none is known, it is taken from the list that the path is under."""
    values = {}
    for match in re.finditer(r"\{(\w+)(:\w+)?\}", path):
        name, parent = match[1], path[: match.start() - 1]
        values[name] = server.known.get(path) or server.known.get(parent) or server.known.get(name, "known")
        if values[name] == "known" and name not in server.known and not re.search("{|datasets", parent):
            answer = server.http.get(parent if parent.startswith("/v1") else f"/v1{parent}")
            lists = [v for v in answer.json().values() if isinstance(v, list)] if answer.is_success else []
            first = next((item for items in lists for item in items if isinstance(item, dict)), {})
            values[name] = str(first.get(name) or values[name])
    return values


def filled_path(path, values):
    return re.sub(r"\{(\w+)(:\w+)?\}", lambda match: quote(values[match[1]], safe=""), path)


def destroys(method, path):
    """Such requests go last, so that the others find something there."""
    return method.upper() == "DELETE" or "forget" in path
