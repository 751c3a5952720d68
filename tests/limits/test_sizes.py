"""Requests past a limit, sent to a server whose processes may each use only so much memory and CPU."""

import base64
import gzip
import json
import resource
import socket
from contextlib import ExitStack, closing
from http.client import HTTPResponse

import psutil
import pytest
import zstandard
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from superwitness.rest import backlog
from superwitness.testing.servers import ServerProcess, eventually
from tests.conftest import on_sqlite
from tests.faults.books import warmed
from tests.support.api import judge, refusal
from tests.support.otlp import new_trace, send, send_run, span
from tests.support.surface import MCP_HEADERS, filled_path, routes_of

MB = 2**20
MEMORY_CAP, CPU_CAP_S = 600 * MB, 60
JSON, PROTOBUF = "application/json", "application/x-protobuf"


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    if not hasattr(psutil.Process, "rlimit"):
        pytest.skip("capping another process needs Linux")
    folder = tmp_path_factory.mktemp("capped")
    with closing(
        ServerProcess({"SW_HOME": str(folder / "home"), "SW_WORKERS": "1"}, folder / "log")
    ) as server:
        warmed(server).settle()
        main = psutil.Process(server.process.pid)
        family = [main, *main.children(recursive=True)]
        for process in family:
            process.rlimit(resource.RLIMIT_DATA, 2 * (process.memory_info().data + MEMORY_CAP,))
            process.rlimit(resource.RLIMIT_CPU, 2 * (CPU_CAP_S,))
        yield server
        assert all(process.is_running() for process in family)
        assert "MemoryError" not in server.log.read_text()


def field(number, content):
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def in_scope(spans, resource=b""):
    return field(1, resource + field(2, spans))


IDS = field(1, b"t" * 16) + field(2, b"s" * 8)
HUGE_RESOURCE = field(1, field(1, field(1, b"k") + field(2, field(1, b"v" * MB))))
SCOPE = b'{"resourceSpans":[{"scopeSpans":[{"spans":[%s{}]}]}]}'
OVERSIZED = {
    "inflated": (PROTOBUF, lambda: bytes(65 * MB), "SW_OTLP_MAX_BYTES"),
    "spans": (PROTOBUF, lambda: in_scope(field(2, b"") * 30 * MB), "100,000 spans"),
    "one span too many": (PROTOBUF, lambda: in_scope(field(2, IDS) * 100_001), "100,000 spans"),
    "resources": (PROTOBUF, lambda: field(1, b"") * 30 * MB, "100,000 spans"),
    "events": (PROTOBUF, lambda: in_scope(field(2, IDS + field(11, b"") * 30 * MB)), "2,000,000 items"),
    "a huge resource": (PROTOBUF, lambda: in_scope(field(2, IDS) * 50_000, HUGE_RESOURCE), "resources"),
    "spans in JSON": (JSON, lambda: SCOPE % (b"{}," * 20 * MB), "2,000,000 items"),
    "one span too many in JSON": (JSON, lambda: SCOPE % (b"{}," * 100_000), "100,000 spans"),
}


def export(server, kind, body):
    headers = {"Content-Type": kind, "Content-Encoding": "gzip"}
    request = server.http.build_request("POST", "/v1/traces", content=gzip.compress(body, 1), headers=headers)
    # A busy machine can miss the deadline, and then an exporter tries again.
    return eventually(lambda: (response := server.http.send(request)).status_code != 503 and response)


@pytest.mark.parametrize("name", OVERSIZED)
def test_an_oversized_export_is_refused_with_its_limit(capped, name):
    kind, build, limit = OVERSIZED[name]
    response = export(capped, kind, build())
    message = response.json()["message"] if kind == JSON else Status.FromString(response.content).message
    assert (response.status_code, limit in message) == (413, True), message


def test_the_largest_batches_that_real_senders_make_are_taken(capped):
    attributes = [{"key": f"key.{n}", "value": {"string_value": "some, [text] " * 3}} for n in range(30)]
    request = ExportTraceServiceRequest(
        resource_spans=[{"scope_spans": [{"spans": [{"attributes": attributes}]}]}]
    )
    rest = request.resource_spans[0].scope_spans[0].spans[0].SerializeToString()
    collected = b"".join(
        field(2, field(1, b"c" * 16) + field(2, n.to_bytes(8)) + rest) for n in range(1, 8193)
    )
    response = export(capped, PROTOBUF, in_scope(collected))
    assert (response.status_code, response.content) == (200, b"")
    # What looks like items inside a string is only text.
    assert send(capped.http, span(new_trace(), 1, 0, {"rows": '["\\", 1],' * 1_100_000})) == {}


def test_nesting_is_refused_for_one_value_or_for_the_body(capped):
    def nested(depth):
        return json.loads("[" * depth + "]" * depth)

    trace = new_trace()
    partial = send(capped.http, span(trace, 1, 0, {"a": nested(30)}), span(trace, 2, 1, {"a": nested(31)}))
    assert partial["partialSuccess"] == {
        "rejectedSpans": "1",
        "errorMessage": "span 2 ('work'): has a value nested more than 30 deep",
    }
    value = b""
    for _ in range(2000):
        value = field(5, field(1, value))
    assert export(capped, PROTOBUF, in_scope(field(2, IDS + field(9, field(2, value))))).status_code == 400
    deep = b'{"value":' + b"[" * 30_000 + b"]" * 30_000 + b"}"
    for path in ("/v1/traces", "/v1/verdicts", "/mcp"):
        response = capped.http.post(path, content=deep, headers={"Content-Type": JSON, **MCP_HEADERS})
        assert response.status_code == 400


def test_a_dense_body_and_a_long_selector_are_refused(capped):
    dense = b'{"cases":[' + b"[]," * 15 * MB + b"[]]}"
    assert refusal(capped.http.post("/v1/datasets/dense", content=dense)) == (413, "too_many_items")
    assert refusal(capped.http.get("/v1/runs", params={"config": " " * 3999 + "x"})) == (
        400,
        "invalid_config",
    )


def test_dense_files_and_import_batches_are_refused(capped):
    for text, limit in (("input\n" + "a\n" * 8 * MB, "100,000"), ("[" + "{}," * 8 * MB, "2,000,000")):
        response = capped.http.post("/v1/datasets/dense/import", json={"text": text})
        assert (response.is_client_error, limit in response.text) == (True, True), response.text
    maps = b"\xdd" + (60 * MB).to_bytes(4) + b"\x80" * 60 * MB
    batch = {"importer": "otlp", "batch": base64.b64encode(zstandard.compress(maps)).decode()}
    assert refusal(capped.http.post("/v1/imports", json=batch)) == (413, "too_many_items")


def begin_upload(server, method, path, size):
    """Announces a body and sends none of it."""
    connection = socket.create_connection(tuple(server.host.settings.listen), 60)
    headers = {"Host": "localhost", "x-api-key": server.key, "Content-Type": JSON, "Content-Length": size}
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers | MCP_HEADERS).items())
    connection.sendall(f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode())
    return connection


def status_on(connection):
    return int(connection.recv(100).split()[1])


def test_every_route_refuses_a_huge_body_without_reading_it(capped):
    class Anything(dict):
        def __missing__(self, _name):
            return "x"

    statuses = {}
    for route in routes_of(capped):
        if route.method not in ("GET", "DELETE"):
            with begin_upload(
                capped, route.method, filled_path(route.path, Anything()), 65 * MB
            ) as connection:
                statuses[route] = status_on(connection)
    # Some routes are not for a key, or take no body and do not look.
    others = {route: status for route, status in statuses.items() if status != 413}
    assert (len(others) < len(statuses) / 4, 500 not in others.values()) == (True, True), others


def test_a_head_that_stalls_or_never_ends_is_cut_off_and_a_slow_body_is_not(capped):
    address, head = tuple(capped.host.settings.listen), b"GET /health HTTP/1.1\r\nHost: localhost\r\n"
    with ExitStack() as stack:
        uploading = stack.enter_context(begin_upload(capped, "POST", "/v1/traces", 2))
        silent, stalled, reused, endless = (
            stack.enter_context(socket.create_connection(address, 60)) for _ in range(4)
        )
        reused.sendall(head + b"\r\n")
        with closing(HTTPResponse(reused)) as answer:
            answer.begin()
            assert b"verdicts" in answer.read()
        for connection in (stalled, reused):
            connection.sendall(head)
        endless.sendall((head + b"X: ").ljust(MB + 1, b"x"))
        assert status_on(endless) == 400
        assert [connection.recv(1) for connection in (silent, stalled, reused)] == [b""] * 3
        uploading.sendall(b"{}")
        assert status_on(uploading) == 200


def test_a_body_with_no_stated_length_is_cut_off_at_the_limit(capped):
    response = capped.http.post("/v1/verdicts", content=(b" " * 1024 for _ in range(65)))
    assert refusal(response) == (413, "body_too_large")


def test_reports_are_limited_in_rate_and_say_how_long_to_wait(capped):
    reporter = capped.caller("reporter", "service", "runs:write")
    refused = eventually(
        lambda: next(
            (r for _ in range(200) if (r := reporter.post("/v1/runs", json={})).status_code == 429), None
        )
    )
    assert (refused.json()["error"]["retryable"], 1 <= int(refused.headers["retry-after"]) <= 10) == (
        True,
        True,
    )


@on_sqlite
def test_waiting_requests_are_bounded_in_bytes_and_in_number(server, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", MB)
    ref = send_run(server.http)

    def upload():
        return server.http.post("/v1/traces", content=b"{}".ljust(MB // 2), headers={"Content-Type": JSON})

    def crowd_out(request, sent_bytes):
        # A slow upload may itself be the one that is refused, so they are added until the request is.
        slow.enter_context(begin_upload(server, "POST", "/v1/traces", 2 * MB)).sendall(b" " * sent_bytes)
        return (response := request()).is_error and response

    with ExitStack() as slow:
        refused = eventually(lambda: crowd_out(upload, MB - 1))
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert judge(server.http, ref).status_code == 201
        monkeypatch.setattr(backlog, "MAX_REQUESTS", 8)
        refused = eventually(lambda: crowd_out(lambda: server.http.get("/v1/me"), 0))
        assert refusal(refused) == (503, "overloaded")
    eventually(lambda: upload().is_success)
