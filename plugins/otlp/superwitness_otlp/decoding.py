"""From an OTLP request to spans and logs. A bad record is left out by itself, with its reason."""

import re
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import SeverityNumber
from opentelemetry.proto.trace.v1.trace_pb2 import Span as SpanMessage
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from superwitness.plugin import Refusal
from superwitness.plugin.telemetry import Attributes, Event, Link, Log, Resource, Span, Telemetry
from superwitness_otlp.json_encoding import parse_json, parse_log, parse_span
from superwitness_otlp.limits import MAX_RECORDS, check_resources, too_many_records
from superwitness_otlp.protobuf import parse_protobuf

MAX_NESTING = 30
_HEX = re.compile("[0-9a-f]*")
_ENUM_NAMES = dict([*SeverityNumber.items(), *SpanMessage.SpanKind.items(), *Status.StatusCode.items()])
_MAX_TIME_NS = 2**63 - 1


def inflate(body: bytes, max_bytes: int) -> bytes:
    """Undo gzip or deflate, stopping as soon as the limit is passed."""
    parts, size = [], 0
    try:
        while body:
            inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)
            parts.append(inflater.decompress(body, max_bytes + 1 - size))
            if (size := size + len(parts[-1])) > max_bytes:
                raise Refusal(413, "body_too_large", f"the body inflates past SW_OTLP_MAX_BYTES, {max_bytes}")
            if not inflater.eof or len(parts) > 1000:
                raise zlib.error("it is cut short, or in over 1000 members")
            body = inflater.unused_data
    except zlib.error as error:
        raise Refusal(400, "invalid_body", f"the body is not valid gzip: {error}") from None
    return b"".join(parts)


def _value(value: Any, depth: int = 0) -> Any:
    kind = None if value is None else value.WhichOneof("value")
    if kind not in ("array_value", "kvlist_value"):
        return getattr(value, kind) if kind else None
    if depth == MAX_NESTING:
        raise ValueError(f"has a value nested more than {MAX_NESTING} deep")
    if kind == "array_value":
        return [_value(item, depth + 1) for item in value.array_value.values]
    return {pair.key: _value(pair.value, depth + 1) for pair in value.kvlist_value.values}


def _attributes(pairs: Iterable[Any]) -> Attributes:
    found = {}
    for pair in pairs:
        value = pair.value
        found[pair.key] = (value is not None and (value.string_value or value.int_value)) or _value(value)
    return found


def _id(given: bytes | str | None, digits: int) -> str:
    """Lower-case hex, or nothing for an id that is absent or all zeros."""
    text = given.hex() if isinstance(given, bytes) else (given or "").lower()
    if not text.strip("0"):
        return ""
    if len(text) != digits or not (isinstance(given, bytes) or _HEX.fullmatch(text)):
        raise ValueError(
            f"has an id that is not {digits // 2} bytes" + ("" if isinstance(given, bytes) else " in hex")
        )
    return text


def _enum(value: int | str | None) -> int:
    return (
        _ENUM_NAMES.get(value, int(value) if value.isdecimal() and len(value) < 9 else 0)
        if isinstance(value, str)
        else value or 0
    )


def _span(message: Any, resource: Resource) -> Span:
    trace_id, span_id = _id(message.trace_id, 32), _id(message.span_id, 16)
    if not (trace_id and span_id):
        raise ValueError("has no span id" if trace_id else "has no trace id")
    start_ns, end_ns, status = message.start_time_unix_nano, message.end_time_unix_nano, message.status
    if start_ns > _MAX_TIME_NS or end_ns > _MAX_TIME_NS:
        raise ValueError("has a time after the year 2262")
    span = Span(
        trace_id,
        span_id,
        _id(message.parent_span_id, 16),
        message.name,
        start_ns,
        end_ns,
        _attributes(message.attributes),
        resource,
        _enum(status.code),
        status.message or "",
        _enum(message.kind),
        message.flags,
        (),
        (),
        message.trace_state or "",
        message.dropped_attributes_count,
        message.dropped_events_count,
        message.dropped_links_count,
    )
    if events := message.events:
        span.events = tuple(
            Event(e.name, e.time_unix_nano, _attributes(e.attributes), e.dropped_attributes_count)
            for e in events
        )
    if links := message.links:
        span.links = tuple(map(_link, links))
    return span


def _link(message: Any) -> Link:
    return Link(
        _id(message.trace_id, 32),
        _id(message.span_id, 16),
        _attributes(message.attributes),
        message.trace_state or "",
        message.flags,
        message.dropped_attributes_count,
    )


def _log(message: Any, resource: Resource) -> Log:
    if max(message.time_unix_nano, message.observed_time_unix_nano) > _MAX_TIME_NS:
        raise ValueError("has a time after the year 2262")
    return Log(
        message.time_unix_nano,
        _value(message.body),
        _attributes(message.attributes),
        resource,
        _id(message.trace_id, 32),
        _id(message.span_id, 16),
        _enum(message.severity_number),
        message.severity_text or "",
        message.event_name or "",
        message.observed_time_unix_nano,
        message.flags,
        message.dropped_attributes_count,
    )


def _resource(attributes: Attributes, outer: Any, inner: Any) -> Resource:
    scope = inner.scope
    return Resource(
        attributes,
        scope.name,
        scope.version,
        _attributes(scope.attributes),
        outer.schema_url or "",
        inner.schema_url or "",
        outer.resource.dropped_attributes_count,
    )


def _records(
    resources: Iterable[Any],
    fields: tuple[str, str],
    convert: Callable[[Any, Resource], Any],
    parse: Any,
    rejected: list[str],
) -> list[Any]:
    records, number = [], 0
    for outer in resources:
        attributes = _attributes(outer.resource.attributes)
        for inner in getattr(outer, fields[0]):
            if not (messages := getattr(inner, fields[1])):
                continue
            if number + len(messages) > MAX_RECORDS:
                raise too_many_records()
            resource = _resource(attributes, outer, inner)
            for message in messages:
                number += 1
                try:
                    message = parse(message) if parse else message
                    records.append(convert(message, resource))
                except (ValueError, RecursionError, msgspec.DecodeError) as error:
                    name = f" ({message.name[:60]!r})" if getattr(message, "name", "") else ""
                    rejected.append(f"{fields[1][:-1].replace('_', ' ')} {number}{name}: {error}")
    return records


def decode(signal: str, body: bytes, *, is_json: bool) -> tuple[Telemetry, list[str]]:
    """The records in a request, and a reason for each one left out. JSON may hold either signal."""
    rejected: list[str] = []
    try:
        request = parse_json(body) if is_json else parse_protobuf(signal, body)
        spans, logs = getattr(request, "resource_spans", ()), getattr(request, "resource_logs", ())
        telemetry = Telemetry(
            _records(spans, ("scope_spans", "spans"), _span, is_json and parse_span, rejected),
            _records(logs, ("scope_logs", "log_records"), _log, is_json and parse_log, rejected),
        )
    except (DecodeError, msgspec.DecodeError, ValueError, RecursionError) as error:
        encoding = "JSON" if is_json else "protobuf"
        raise Refusal(400, "invalid_body", f"the body is not OTLP {signal} in {encoding}: {error}") from None
    check_resources([*telemetry.spans, *telemetry.logs])
    return telemetry, rejected
