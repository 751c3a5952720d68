"""Turns records into OTLP that Victoria keeps whole: a view for its own tools, and an exact copy."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from superwitness.plugin.telemetry import Attributes, Log, Span, run_id_of
from superwitness.plugin.text import as_text, clip
from superwitness_victoria.copies import BODY, COPY, LOG_COPIES, SPAN_COPIES, Copier
from superwitness_victoria.fields import BATCH, OURS, RUN_ID, STREAM

# Victoria refuses a request of over 64 MiB.
_REQUEST_BYTES = 16 * 2**20
# The shortest retention that Victoria can be given is a day, in both directions.
_WINDOW_NS = 23 * 3600 * 10**9
# Victoria may respell a short text that looks like a number, so only long ones are read from the view.
_LONG_TEXT = 64
_SHOWN_CHARS = 256
_MAX_SHOWN = 100
_MAX_EVENTS = 16
# A numbered name, such as `llm.input_messages.7.content`, makes a new column for each number.
_SHOWN_NAME = re.compile(r"[a-z][\w-]*(\.[a-z_][\w-]*)*", re.ASCII | re.IGNORECASE)
_TAKEN = {
    COPY,
    BATCH,
    OURS,
    STREAM,
    "trace_id",
    "span_id",
    "severity",
    "severity_text",
    "severity_number",
    "error",
}


class Columns:
    """Rations field names. Past 2000 in a second in one of its streams, Victoria drops whole records."""

    PER_STREAM = 200
    PERIOD_S = 10

    def __init__(self) -> None:
        self._used: defaultdict[object, set[str]] = defaultdict(set)
        self._since = time.monotonic()

    def of(self, stream: object) -> set[str]:
        if time.monotonic() - self._since > self.PERIOD_S:
            self._used, self._since = defaultdict(set), time.monotonic()
        return self._used[stream]


def _view(attributes: Attributes, used: set[str], texts: dict[str, str] | None = None) -> dict[str, str]:
    """The attributes to show. Long texts are shown whole if there is `texts` to note them in."""
    view = {}
    for name, value in attributes.items():
        if name not in used:
            if len(used) >= Columns.PER_STREAM or len(name) > 100 or name in _TAKEN:
                continue
            if not _SHOWN_NAME.fullmatch(name):
                continue
            used.add(name)
        if texts is not None and type(value) is str and len(value) >= _LONG_TEXT:
            texts[name] = value
        elif text := as_text(value):
            view[name] = clip(text, _SHOWN_CHARS)
        if len(view) + len(texts or ()) == _MAX_SHOWN:
            break
    return view


def _fill(pairs: Any, values: Mapping[str, str]) -> None:
    for name, value in values.items():
        pairs.add(key=name).value.string_value = value


class Shipment:
    """One write, as requests. A record with a time that Victoria might not retain is filed under now."""

    request_type: Any
    copies: Copier[Any]

    def __init__(self, batch: str, now_ns: int, columns: Columns) -> None:
        self.kept: defaultdict[str, list[Any]] = defaultdict(list)
        """Each stream's records, as they will be read back."""
        self.filed_ns: defaultdict[str, list[int]] = defaultdict(list)
        self.refused: list[str] = []
        self.batch = batch
        self._now_ns = now_ns
        self._columns = columns
        self._requests: list[Any] = []
        self._holders: dict[object, Any] = {}
        self._size = _REQUEST_BYTES

    def bodies(self) -> Iterable[bytes]:
        return (request.SerializeToString() for request in self._requests)

    def add(self, stream: str, record: Any) -> None:
        raise NotImplementedError

    def _admit(self, stream: str, record: Span | Log, texts: dict[str, str]) -> dict[str, str]:
        """Count a record in and return our own fields for it, or refuse it and return none."""
        if not (written := self.copies.write(record, texts)):
            self.refused.append("a record is over Victoria's 2 MiB even with its long values cut")
            return {}
        copy, as_kept = written
        if self._size >= _REQUEST_BYTES:
            self._requests.append(self.request_type())
            self._holders, self._size = {}, 0
        self._size += 2 * (len(copy) + sum(map(len, texts.values())))
        self.kept[stream].append(as_kept)
        own = {COPY: copy, BATCH: self.batch}
        if stream != record.trace_id:
            own[STREAM] = stream
        if (run_id := run_id_of(record)) and RUN_ID not in texts:
            own[RUN_ID] = run_id[:4096]
        return own

    def _filed_at(self, stream: str, unix_ns: int) -> int:
        filed_ns = unix_ns if abs(unix_ns - self._now_ns) < _WINDOW_NS else self._now_ns
        self.filed_ns[stream].append(filed_ns)
        return filed_ns


class SpanShipment(Shipment):
    request_type = ExportTraceServiceRequest
    copies = SPAN_COPIES

    def add(self, stream: str, record: Span) -> None:
        name, service = clip(record.name, _SHOWN_CHARS), clip(record.resource.service, _SHOWN_CHARS)
        texts: dict[str, str] = {}
        view = _view(record.attributes, self._columns.of((service, name)), texts)
        if not (own := self._admit(stream, record, texts)):
            return
        end_ns = self._filed_at(stream, record.end_ns)
        message = self._holder(record, service).add(
            trace_id=bytes.fromhex(record.trace_id),
            span_id=bytes.fromhex(record.span_id),
            parent_span_id=bytes.fromhex(record.parent_id),
            name=name,
            kind=record.kind if 0 <= record.kind <= 5 else 0,
            start_time_unix_nano=end_ns - max(0, record.end_ns - (record.start_ns or record.end_ns)) % end_ns,
            end_time_unix_nano=end_ns,
        )
        message.status.code = record.status if record.status in (1, 2) else 0
        message.status.message = clip(record.status_message, _SHOWN_CHARS)
        _fill(message.attributes, view | texts | own)
        for event in record.events[:_MAX_EVENTS]:
            shown = message.events.add(name=clip(event.name, _SHOWN_CHARS), time_unix_nano=event.time_ns)
            if reason := as_text(event.attributes.get("exception.message")):
                _fill(shown.attributes, {"exception.message": clip(reason, _SHOWN_CHARS)})
        for link in record.links[:_MAX_EVENTS]:
            message.links.add(trace_id=bytes.fromhex(link.trace_id), span_id=bytes.fromhex(link.span_id))

    def _holder(self, span: Span, service: str) -> Any:
        resource = span.resource
        if id(resource) not in self._holders:
            outer = self._requests[-1].resource_spans.add()
            view = _view(resource.attributes, self._columns.of(service))
            _fill(outer.resource.attributes, view | {"service.name": service, OURS: "true"})
            scope = {"name": resource.scope[:_SHOWN_CHARS], "version": resource.scope_version[:_SHOWN_CHARS]}
            self._holders[id(resource)] = outer.scope_spans.add(scope=scope).spans
        return self._holders[id(resource)]


class LogShipment(Shipment):
    request_type = ExportLogsServiceRequest
    copies = LOG_COPIES

    def add(self, stream: str, record: Log) -> None:
        service = clip(record.resource.service, _SHOWN_CHARS)
        used = self._columns.of(service)
        texts: dict[str, str] = {}
        view = _view(record.resource.attributes, used) | _view(record.attributes, used, texts)
        for shadowed in (view, texts):
            shadowed.pop("service.name", None)
        if type(record.body) is str and len(record.body) >= _LONG_TEXT:
            texts[BODY] = record.body
        if not (own := self._admit(stream, record, texts)):
            return
        message = self._holder(service).add(
            time_unix_nano=self._filed_at(stream, record.at_ns),
            trace_id=bytes.fromhex(record.trace_id),
            span_id=bytes.fromhex(record.span_id),
            severity_number=record.severity if 0 <= record.severity <= 24 else 0,
            severity_text=record.severity_text[:_SHOWN_CHARS],
        )
        line = texts.pop(BODY, None) or clip(as_text(record.body) or record.event, _SHOWN_CHARS)
        message.body.string_value = line
        _fill(message.attributes, view | texts | own)

    def _holder(self, service: str) -> Any:
        # Each distinct resource is a stream in VictoriaLogs, so the others' attributes go on the record.
        if service not in self._holders:
            outer = self._requests[-1].resource_logs.add()
            _fill(outer.resource.attributes, {"service.name": service, OURS: "true"})
            self._holders[service] = outer.scope_logs.add().log_records
        return self._holders[service]
