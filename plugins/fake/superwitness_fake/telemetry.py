"""The run's spans and logs, in engines that cannot be written to."""

from superwitness.plugin.telemetry import (
    Attributes,
    Found,
    Log,
    LogEngine,
    Query,
    Resource,
    Span,
    TraceEngine,
)
from superwitness.plugin.text import to_ns
from superwitness_fake.products import at

HUB_TRACE, BOARD_TRACE = "4bf92f3577b34da6a3ce929d0e0e4736", "5bf92f3577b34da6a3ce929d0e0e4737"
_RUN = {"run.id": "run_01"}


def _id(short: str) -> str:
    return short and f"00f067aa0ba902{short}"


def _hub() -> Resource:
    return Resource({"service.name": "agentpod-hub"})


def _span(id: str, parent: str, name: str, clock: str, duration_ms: int, attributes: Attributes) -> Span:
    start_ns = to_ns(at(clock))
    status = 2 if attributes.get("tool.status") == "failed" else 0
    return Span(
        HUB_TRACE,
        _id(id),
        _id(parent),
        name,
        start_ns,
        start_ns + duration_ms * 10**6,
        attributes,
        _hub(),
        status,
    )


def _within(seq_from: int, seq_to: int, more: Attributes) -> Attributes:
    return {"attempt.id": "attempt_01", "acp.seq_from": str(seq_from), "acp.seq_to": str(seq_to), **more}


def _spans() -> list[Span]:
    heartbeat = _span("", "", "POST /v1/boards/:id/runs/:runId/heartbeat", "10:01:00", 12, dict(_RUN))
    heartbeat.trace_id, heartbeat.span_id = BOARD_TRACE, "10f067aa0ba902b7"
    heartbeat.resource = Resource({"service.name": "superpipeline-api"})
    dispatch = {**_RUN, "board.id": "brd_01", "card.id": "crd_01", "external.source": "superpipeline"}
    attempt = {**_RUN, "acp.session_id": "acps_01", "harness.name": "hermes", "station.id": "stn_01"}
    failed_edit = {"tool.kind": "edit", "tool.status": "failed", "otel.status_code": "ERROR"}
    return [
        _span("b7", "", "dispatch", "10:00:00", 300_000, dispatch),
        _span("b8", "b7", "attempt", "10:00:02", 296_000, _within(1, 9, attempt)),
        _span("b9", "b8", "turn", "10:00:03", 290_000, _within(1, 9, {})),
        _span(
            "ba",
            "b9",
            "tool_call",
            "10:00:10",
            1200,
            _within(3, 4, {"tool.kind": "read", "tool.status": "completed"}),
        ),
        _span(
            "bb",
            "b9",
            "permission",
            "10:00:20",
            4000,
            _within(5, 6, {"tool.kind": "edit", "permission.auto": "false"}),
        ),
        _span("bc", "b9", "tool_call", "10:00:25", 800, _within(7, 8, failed_edit)),
        heartbeat,
    ]


def _logs() -> list[Log]:
    failure = "bridge heartbeat failed: 502 from superpipeline"
    return [
        Log(to_ns(at("10:00:02")), "attempt opened", dict(_RUN), _hub(), HUB_TRACE, _id("b8"), 9, "INFO"),
        Log(to_ns(at("10:02:00")), failure, {}, _hub(), HUB_TRACE, _id("b7"), 17, "ERROR"),
    ]


class FakeTraces(TraceEngine):
    name = "fake"

    def read(self, query: Query) -> Found[Span]:
        return Found(
            [span for span in _spans() if "run_01" in query.run_ids or span.trace_id in query.streams]
        )


class FakeLogs(LogEngine):
    name = "fake"

    def read(self, query: Query) -> Found[Log]:
        return Found([log for log in _logs() if "run_01" in query.run_ids or log.trace_id in query.streams])
