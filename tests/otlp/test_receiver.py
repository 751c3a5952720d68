import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from superwitness.plugin import Refusal, hookimpl
from superwitness.plugin.telemetry import TraceEngine
from superwitness_otlp import http, intake
from tests.conftest import on_sqlite
from tests.support.api import address, listed
from tests.support.otlp import chat, log, new_trace, pairs, send, send_logs, span, tool

PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json"}


def protobuf(*spans):
    return ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}]).SerializeToString()


def test_parts_of_a_trace_sent_at_once_and_resent_are_each_stored_once(server):
    trace = new_trace()
    parts = [
        [span(trace, n, n > 1 and 1, chat(1) if n > 1 else None) for n in range(first, 41, 4)]
        for first in range(1, 5)
    ]
    with ThreadPoolExecutor(4) as clients:
        for _ in range(2):
            assert list(clients.map(lambda part: send(server.http, *part), parts)) == [{}] * 4
    (run,) = listed(server)
    assert (run["usage"]["spans"], run["usage"]["input_tokens"]) == (40, 39)


@on_sqlite
def test_a_bad_span_is_named_and_costs_nothing_else(server):
    trace = new_trace()
    ids = {"trace_id": bytes.fromhex(trace)}
    body = protobuf(
        {**ids, "span_id": b"1" * 8},
        {**ids, "span_id": b"2" * 8, "attributes": [{"key": "empty"}]},
        {"span_id": b"3" * 8, "name": "lost"},
    )
    partial = ExportTraceServiceResponse.FromString(
        server.http.post("/v1/traces", content=body, headers=PROTOBUF).content
    )
    assert partial.partial_success.rejected_spans == 1
    assert partial.partial_success.error_message == "span 3 ('lost'): has no trace id"
    bad = [span(trace, 5) | {"startTimeUnixNano": "soon"}, span(trace, 6) | {"spanId": "zz" * 8}]
    assert send(server.http, span(trace.upper(), 4), *bad)["partialSuccess"]["rejectedSpans"] == "2"
    assert server.get(f"/v1/runs/otlp/{trace}/spans")["total"] == 3
    assert "belongs to no run" in send_logs(server.http, log("", "stray"))["partialSuccess"]["errorMessage"]


@on_sqlite
def test_bad_requests_get_the_protocols_own_errors(serve):
    server = serve(SW_OTLP_MAX_BYTES="100000")
    zipped = PROTOBUF | {"Content-Encoding": "gzip"}
    good = protobuf({"trace_id": b"t" * 16, "span_id": b"s" * 8})
    for client, body, headers, status, cause in (
        (server.http, b"\xff\xff", PROTOBUF, 400, "not OTLP traces in protobuf"),
        (server.http, gzip.compress(good)[:-9], zipped, 400, "gzip"),
        (server.http, gzip.compress(bytes(10**7)), zipped, 413, "SW_OTLP_MAX_BYTES"),
        (server.http, bytes(100_001), PROTOBUF, 413, "100000"),
        (server.http, good, PROTOBUF | {"Content-Encoding": "br"}, 415, "gzip"),
        (server.client(), good, PROTOBUF, 401, "key"),
        (server.caller("reader", "human", "read"), good, PROTOBUF, 403, "telemetry:write"),
    ):
        response = client.post("/v1/traces", content=body, headers=headers)
        assert (response.status_code, cause in Status.FromString(response.content).message) == (status, True)
    for body in (b"{", b"[]", b'{"resourceSpans": 1}', b'{"x":' + b"[" * 90_000):
        response = server.http.post("/v1/traces", content=body, headers=JSON)
        assert (response.status_code, response.json()["code"]) == (400, 3)
    assert (
        server.http.post("/v1/traces", content=good, headers={"Content-Type": "text/plain"}).status_code
        == 415
    )
    assert server.http.post("/v1/traces", content=b"", headers=PROTOBUF).status_code == 200
    assert "not kept" in server.http.post("/v1/metrics", json={}).json()["partialSuccess"]["errorMessage"]
    assert listed(server) == []
    assert (
        server.http.post(
            "/api/public/otel/v1/traces", content=gzip.compress(good), headers=zipped
        ).status_code
        == 200
    )
    assert len(listed(server)) == 1


@on_sqlite
def test_a_stalled_engine_means_503_with_a_bounded_queue(serve, monkeypatch):
    monkeypatch.setattr(http, "DEADLINE_S", 2)
    monkeypatch.setattr(intake, "_QUEUE_BYTES", 50_000)
    recovered, written = Event(), []

    class Stalled(TraceEngine):
        name = "stalled"

        def write(self, streams):
            recovered.wait()
            written.append(streams)
            raise Refusal(500, "internal", "whatever an engine raises")

    server = serve({"stalled": SimpleNamespace(register_trace_engine=hookimpl(lambda: Stalled()))})
    body = protobuf({"trace_id": b"t" * 16, "span_id": b"s" * 8, "name": "x" * 20_000})

    def post(_):
        response = server.http.post("/v1/traces", content=body, headers=PROTOBUF)
        return response.status_code, "retry-after" in response.headers

    with ThreadPoolExecutor(12) as clients:
        assert set(clients.map(post, range(12))) == {(503, True)}
    recovered.set()
    assert post(None) == (503, True)
    assert len(written) <= 3


def test_awkward_text_and_big_numbers_are_kept(server):
    trace = new_trace()
    arguments = '{"a": 9007199254740993, "b": 18446744073709551617, "c": 0.10000000000000000001}'
    call = {"type": "tool_call", "id": "1", "name": "f", "arguments": "@"}
    answer = json.dumps([{"role": "assistant", "parts": [call]}]).replace('"@"', arguments)
    asked = "nul\0 and half \ud83d a pair"
    send(
        server.http,
        span(
            trace,
            1,
            0,
            {"n": 2**53 + 1, "huge": 2**64 + 1, "session.id": "s\0", "config.k\0": "v\0"},
            name=asked,
        ),
        span(trace, 2, 1, chat(asked=asked, model="m\0", output__messages=answer)),
        span(trace, 3, 1, tool("f\0", arguments), error=asked),
    )
    (run,) = listed(server)
    assert run["title"] == "nul\ufffd and half \ufffd a pair"
    assert server.get(run["links"]["self"])["input"] == "nul\0 and half \ufffd a pair"
    model, used = server.get(run["links"]["steps"])["steps"]
    assert (model["output"][0]["parts"][0]["text"], used["arguments"]) == (
        arguments.replace(" ", ""),
        arguments,
    )
    root = server.get(run["links"]["spans"])["spans"][0]
    assert (root["typed_attributes"]["n"], root["attributes"]["huge"]) == (2**53 + 1, str(2**64 + 1))


@on_sqlite
def test_a_string_that_is_not_utf8_does_not_cost_the_batch(server):
    body = protobuf({"trace_id": b"t" * 16, "span_id": b"s" * 8, "name": "cut é"}).replace(
        "é".encode(), b"\xc3!"
    )
    assert server.http.post("/v1/traces", content=body, headers=PROTOBUF).status_code == 200
    assert listed(server)[0]["title"] == "cut \ufffd!"


@on_sqlite
def test_dropped_attributes_are_told_and_lost_usage_is_unknown(server):
    trace = new_trace()
    send(server.http, span(trace, 1, 0, chat(100, None), droppedAttributesCount=4))
    document = server.get(address(f"otlp:{trace}"))
    assert [notice["kind"] for notice in document["notices"]] == ["dropped"]
    assert [document["usage"][name] for name in ("input_tokens", "usd", "unpriced_calls")] == [None, None, 1]


@on_sqlite
def test_secrets_are_masked_before_storage_and_the_run_says_so(server):
    trace, secret = new_trace(), "sk-ant-" + "a1B2" * 8
    event = {"name": "note", "attributes": pairs({"deep": {"list": [secret]}})}
    send(
        server.http,
        span(trace, 1, 0, tool("f", json.dumps({"k": f"x\n{secret}"})), error=secret, events=[event]),
    )
    send_logs(server.http, log(trace, f"key={secret}"))
    (run,) = listed(server)
    shown = "".join(server.http.get(run["links"][part]).text for part in ("self", "spans", "logs", "steps"))
    assert (secret in shown, "[redacted:anthropic-key]" in shown) == (False, True)
    assert [notice["kind"] for notice in run["notices"]] == ["masked"]


@on_sqlite
def test_null_in_json_is_a_fields_default(server):
    nulls = dict.fromkeys(("parentSpanId", "status", "events", "flags", "kind"))
    assert send(server.http, span(new_trace(), 1) | nulls, scope=None) == {}
    assert [run["status"] for run in listed(server)] == ["succeeded"]
