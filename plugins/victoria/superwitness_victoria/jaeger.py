"""Reads spans through the Jaeger API, for a VictoriaTraces whose proxy does not let LogsQL through."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from superwitness.plugin import SourceError
from superwitness.plugin.telemetry import Query
from superwitness.plugin.text import as_text
from superwitness_victoria.endpoint import Endpoint, Row, Unrouted
from superwitness_victoria.fields import RESOURCE_PREFIX, RUN_ID, SPAN_PREFIX, STREAM

T = TypeVar("T")

CAVEAT = (
    "These spans were read through the Jaeger API, which can leave some out without saying so. "
    "Let this server use /select/logsql/query on VictoriaTraces to be sure of them all."
)
_API = "/select/jaeger/api"
_MAX_TRACES = 1000
_CORE_TAGS = {
    "otel.scope.name": "scope_name",
    "otel.scope.version": "scope_version",
    "otel.status_description": "status_message",
    "w3c.tracestate": "trace_state",
}
_KINDS = {"internal": "1", "server": "2", "client": "3", "producer": "4", "consumer": "5"}


class _Tag(Struct):
    key: str
    value: Any


class _Event(Struct):
    timestamp: int
    fields: list[_Tag]


class _Reference(Struct):
    kind: str = msgspec.field(name="refType")
    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")


class _Span(Struct):
    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")
    name: str = msgspec.field(name="operationName")
    start_us: int = msgspec.field(name="startTime")
    duration_us: int = msgspec.field(name="duration")
    process: str = msgspec.field(name="processID")
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Event] | None = None


class _Process(Struct):
    service: str = msgspec.field(name="serviceName")
    tags: list[_Tag] | None = None


class _Trace(Struct):
    spans: list[_Span]
    processes: dict[str, _Process]


class _Answer(Struct, Generic[T]):
    data: list[T] | None


def _get(endpoint: Endpoint, path: str, shape: Any, **params: Any) -> list[Any]:
    try:
        return msgspec.json.decode(endpoint.get(_API + path, **params), type=shape).data or []
    except msgspec.DecodeError as error:
        raise SourceError(f"the answer is not Jaeger's: {error}") from error


def services(endpoint: Endpoint) -> list[str]:
    return _get(endpoint, "/services", _Answer[str])


def read_rows(endpoint: Endpoint, query: Query, start_ns: int, end_ns: int) -> list[Row]:
    """The spans, as the rows that LogsQL would have given."""
    tags = [{name: id} for id in query.run_ids for name in (RUN_ID, RESOURCE_PREFIX + RUN_ID)]
    tags += [{STREAM: stream} for stream in query.streams if stream.startswith("session:")]
    window = {"start": start_ns // 1000, "end": end_ns // 1000, "limit": _MAX_TRACES}
    # It is asked even when no search needs it: a 404 below then means no trace, not no API.
    searches = [(service, json.dumps(wanted)) for service in services(endpoint) for wanted in tags]

    def traces(path: str, **params: Any) -> list[_Trace]:
        try:
            return _get(endpoint, path, _Answer[_Trace], **params)
        except Unrouted as error:
            if error.http_status == 404:
                return []
            raise

    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda s: traces("/traces", service=s[0], tags=s[1], **window), searches)
        rows = [row for some in found for trace in some for row in _rows(trace)]
        # A search leaves out spans that ended well before its match.
        ids = sorted(filter(str.isalnum, {*query.trace_ids, *(row["trace_id"] for row in rows)}))
        fetched = pool.map(lambda id: traces(f"/traces/{id}"), ids)
        return rows + [
            row for some in fetched for trace in some for row in _rows(trace) if row["trace_id"] in ids
        ]


def _named(tags: list[_Tag] | None) -> Row:
    return {tag.key: as_text(tag.value) for tag in tags or ()}


def _rows(trace: _Trace) -> list[Row]:
    return [_row(span, trace.processes.get(span.process, _Process("unknown"))) for span in trace.spans]


def _row(span: _Span, process: _Process) -> Row:
    tags = _named(span.tags)
    row = {
        "trace_id": span.trace_id.lower().zfill(32),
        "span_id": span.span_id.lower().zfill(16),
        "name": span.name,
        "start_time_unix_nano": str(span.start_us * 1000),
        "end_time_unix_nano": str((span.start_us + span.duration_us) * 1000),
        "kind": _KINDS.get(tags.pop("span.kind", ""), "0"),
        "status_code": {"true": "2", "false": "1"}.get(tags.pop("error", ""), "0"),
        RESOURCE_PREFIX + "service.name": process.service,
    }
    row |= {RESOURCE_PREFIX + name: value for name, value in _named(process.tags).items()}
    for name, value in tags.items():
        row[_CORE_TAGS.get(name) or (name if name.startswith("scope_attr:") else SPAN_PREFIX + name)] = value
    for number, reference in enumerate(span.references or ()):
        trace_id, span_id = reference.trace_id.lower().zfill(32), reference.span_id.lower().zfill(16)
        if reference.kind == "CHILD_OF" and trace_id == row["trace_id"] and "parent_span_id" not in row:
            row["parent_span_id"] = span_id
        else:
            row |= {f"link:{number}:link_trace_id": trace_id, f"link:{number}:link_span_id": span_id}
    for number, event in enumerate(span.logs or ()):
        fields = _named(event.fields)
        row[f"event:{number}:event_name"] = fields.pop("event", "")
        row[f"event:{number}:event_time_unix_nano"] = str(event.timestamp * 1000)
        row |= {f"event:{number}:event_attr:{name}": value for name, value in fields.items()}
    return row
