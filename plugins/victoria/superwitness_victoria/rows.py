"""Reads LogsQL rows that came without our copy. All that is known of Victoria's field names is here."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from superwitness.plugin.telemetry import Attributes, Event, Link, Log, Resource, Span
from superwitness.plugin.text import parse_time, to_ns
from superwitness_victoria.endpoint import Row

_NO_BODY = "missing _msg field"
_LOG_FIELDS = {"trace_id", "span_id", "severity", "severity_text", "severity_number", "event_name"}
_STREAM_FIELD = re.compile(r'([^{,=]+)="(?:[^"\\]|\\.)*"')


def time_ns(text: str) -> int:
    """Victoria writes RFC 3339 in UTC, with up to nine digits of fraction."""
    whole, _, fraction = text.removesuffix("Z").partition(".")
    return to_ns(parse_time(whole + "Z")) + int(fraction.ljust(9, "0"))


def _number(fields: Mapping[str, str], name: str) -> int:
    text = fields.get(name, "")
    return min(int(text), 2**63 - 1) if text.isdecimal() and len(text) < 21 else 0


def _attributes(fields: Mapping[str, str], prefix: str) -> Attributes:
    # VictoriaTraces stores an empty value as a dash.
    return {
        name.removeprefix(prefix): "" if value == "-" else value
        for name, value in fields.items()
        if name.startswith(prefix)
    }


def _numbered(row: Row, prefix: str) -> list[Row]:
    """Each event's or link's fields. The number comes first in early releases, and last in later ones."""
    found: defaultdict[int, Row] = defaultdict(dict)
    for name, value in row.items():
        if name.startswith(prefix):
            number, _, field = name.removeprefix(prefix).partition(":")
            if not number.isdecimal():
                field, _, number = name.removeprefix(prefix).rpartition(":")
            if number.isdecimal():
                found[int(number)][field] = value
    return [found[number] for number in sorted(found)]


def span_of(row: Row) -> Span:
    return Span(
        row.get("trace_id", ""),
        row.get("span_id", ""),
        row.get("parent_span_id", "") if row.get("parent_span_id", "").strip("0") else "",
        row.get("name", ""),
        _number(row, "start_time_unix_nano"),
        _number(row, "end_time_unix_nano"),
        _attributes(row, "span_attr:"),
        Resource(
            _attributes(row, "resource_attr:"),
            row.get("scope_name", ""),
            row.get("scope_version", ""),
            _attributes(row, "scope_attr:"),
        ),
        status=_number(row, "status_code"),
        status_message=row.get("status_message", ""),
        kind=_number(row, "kind"),
        flags=_number(row, "flags"),
        events=tuple(
            Event(e.get("event_name", ""), _number(e, "event_time_unix_nano"), _attributes(e, "event_attr:"))
            for e in _numbered(row, "event:")
        ),
        links=tuple(
            Link(k.get("link_trace_id", ""), k.get("link_span_id", ""), _attributes(k, "link_attr:"))
            for k in _numbered(row, "link:")
        ),
        trace_state=row.get("trace_state", ""),
        dropped_attributes=_number(row, "dropped_attributes_count"),
        dropped_events=_number(row, "dropped_events_count"),
        dropped_links=_number(row, "dropped_links_count"),
    )


def _unflattened(fields: Attributes) -> Attributes:
    body: Attributes = {}
    for name, value in fields.items():
        *path, last = name.split(".")
        place: Any = body
        for part in path:
            place = place.setdefault(part, {}) if isinstance(place, dict) else None
        if isinstance(place, dict):
            place.setdefault(last, value)
    return body


def log_of(row: Row) -> Log:
    of_resource = {"service.name", *_STREAM_FIELD.findall(row.get("_stream", ""))}
    fields = {name: value for name, value in row.items() if name[:1] != "_" and name not in _LOG_FIELDS}
    attributes = {name: value for name, value in fields.items() if name not in of_resource}
    body: Any = row.get("_msg", "")
    if body.startswith(_NO_BODY):
        # A body that is a map is flattened in among the attributes, and cannot be told from them.
        body = _unflattened(attributes) or None
    try:
        at_ns = time_ns(row.get("_time", ""))
    except ValueError:
        at_ns = 0  # An attribute named `_time` hides the real one.
    return Log(
        at_ns,
        body,
        attributes,
        Resource({name: value for name, value in fields.items() if name in of_resource}),
        row.get("trace_id", ""),
        row.get("span_id", ""),
        _number(row, "severity_number"),
        row.get("severity_text") or row.get("severity", ""),
        row.get("event_name", ""),
    )
