import base64
import json
import random

import sqlalchemy as sa
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from superwitness.testing.servers import eventually
from superwitness_embedded.packing import PACK
from superwitness_embedded.tables import chunks, database_of, packs
from tests.conftest import on_sqlite
from tests.support.api import listed
from tests.support.clock import Clock
from tests.support.otlp import T0, chat, log, messages, new_trace, pairs, send, send_logs, span, span_id


def stored_bytes(server, table):
    with server.host.shared(database_of).read() as connection:
        return connection.scalar(sa.select(sa.func.sum(sa.func.length(table.c.data)))) or 0


def pack(server, clock):
    server.settle()
    clock.advance(minutes=1)
    eventually(lambda: PACK.run(server.host, None) is None and not stored_bytes(server, chunks))


def test_everything_is_kept_through_packing_and_resends(serve):
    clock = Clock()
    server, trace = serve(clock=clock), new_trace()
    typed = {
        "int": 0,
        "float": 1.0,
        "no": False,
        "list": [1, "a", None],
        "map": {"k": {"deep": 2.5}},
        "none": None,
    }
    event = {"name": "retry", "timeUnixNano": T0 + 5, "attributes": pairs({"n": 2})}
    link = {"traceId": "ab" * 16, "spanId": span_id(7), "attributes": pairs({"why": "cause"})}
    whole = span(trace, 1, 0, typed | {"text": ""}, events=[event], links=[link], kind=3, error="no")
    whole["attributes"].append({"key": "raw", "value": {"bytesValue": "AP8="}})

    def send_all():
        send(server.http, whole, resource={"host.cpus": 2})
        send_logs(server.http, log(trace, "tick"), log(trace, "tick"), log(trace, {"k": 1}, at=2))
        return [server.get(f"/v1/runs/otlp/{trace}/{part}")[part] for part in ("spans", "logs")]

    (shown,), logs = before = send_all()
    assert json.dumps(shown["typed_attributes"]) == json.dumps(typed | {"raw": "AP8="})
    assert (shown["attributes"]["text"], shown["attributes"]["float"], shown["kind"]) == ("", "1.0", 3)
    assert (shown["events"][0]["at"][-11:], shown["events"][0]["attributes"]) == (".000000005Z", {"n": 2})
    assert (shown["links"][0]["attributes"], shown["resource"]["host.cpus"]) == ({"why": "cause"}, 2)
    assert [line["message"] for line in logs] == ["tick", "tick", '{"k":1}']
    for _ in range(2):
        pack(server, clock)
        assert send_all() == before


@on_sqlite
def test_a_resent_history_takes_about_its_distinct_size(serve):
    clock, words = Clock(), random.Random(1)
    server, trace = serve(clock=clock), new_trace()
    turns = [(("user", "assistant")[n % 2], words.randbytes(500).hex()) for n in range(500)]
    for first in range(0, 500, 25):
        calls = (
            span(trace, n + 2, 1, chat(input__messages=messages(*turns[: n + 1])))
            for n in range(first, first + 25)
        )
        send(server.http, *calls)
    pack(server, clock)
    assert listed(server)[0]["usage"]["model_calls"] == 500
    assert stored_bytes(server, packs) < 500 * 1000


@on_sqlite
def test_an_image_in_many_spans_is_stored_about_once(serve):
    clock = Clock()
    server, trace = serve(clock=clock), new_trace()
    image = base64.b64encode(random.Random(1).randbytes(2_250_000)).decode()
    for first in range(1, 131, 10):
        spans = [
            {
                "trace_id": bytes.fromhex(trace),
                "span_id": n.to_bytes(8),
                "parent_span_id": (n - 1).to_bytes(8),
            }
            | {"attributes": [{"key": "picture", "value": {"string_value": image}}]}
            for n in range(first, first + 10)
        ]
        body = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}])
        headers = {"content-type": "application/x-protobuf"}
        server.http.post("/v1/traces", content=body.SerializeToString(), headers=headers).raise_for_status()
    pack(server, clock)
    assert stored_bytes(server, packs) < len(image)
    assert [run["usage"]["spans"] for run in listed(server)] == [130]
    assert len(server.http.get("/v1/runs").content) < 5000


def test_a_trace_past_its_limit_keeps_its_counts_and_says_what_it_lacks(serve):
    server, full, other = serve(SW_MAX_TRACE_BYTES="4000"), new_trace(), new_trace()
    send(server.http, span(full, 2, 1, chat(asked="early " * 1000)))
    send(
        server.http,
        span(full, 3, 1, chat(asked="late")),
        span(full, 1, end=4),
        span(other, 1, 0, chat(asked="unharmed")),
    )
    server.settle()
    run, spans = (server.get(f"/v1/runs/otlp/{full}{part}") for part in ("", "/spans"))
    assert (run["usage"]["model_calls"], run["usage"]["input_tokens"]) == (2, 200)
    assert [notice["kind"] for notice in run["notices"]] == ["withheld"]
    assert "SW_MAX_TRACE_BYTES" in run["notices"][0]["message"]
    assert "early" in json.dumps(spans) and "late" not in json.dumps(spans)
    neighbour = server.get(f"/v1/runs/otlp/{other}")
    assert (neighbour["input"], neighbour["notices"]) == ("unharmed", [])
