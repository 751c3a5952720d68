"""OTLP's JSON encoding, as structs with the protobuf messages' names, so that one converter reads both.

Stock protobuf parsers misread its hex ids as base64, and are many times slower.
"""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct, field

from superwitness.plugin.limits import check_json_density
from superwitness.plugin.text import mend_surrogates

Unsigned = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_KINDS = (
    "string_value",
    "int_value",
    "double_value",
    "bool_value",
    "array_value",
    "kvlist_value",
    "bytes_value",
)


class _Message(Struct, rename="camel", gc=False):
    pass


class ArrayValue(_Message):
    values: "list[AnyValue]" = []


class KeyValueList(_Message):
    values: "list[KeyValue]" = []


class AnyValue(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: ArrayValue | None = None
    kvlist_value: KeyValueList | None = None
    bytes_value: bytes | None = None

    def __post_init__(self) -> None:
        # JavaScript exporters write any whole number here. Past 64 bits, its digits are kept as text.
        if self.int_value and not -(2**63) <= self.int_value < 2**64:
            self.string_value, self.int_value = str(self.int_value), None

    def WhichOneof(self, _name: str) -> str | None:  # noqa: N802
        return next((kind for kind in _KINDS if getattr(self, kind) is not None), None)


class KeyValue(_Message):
    key: str = ""
    value: AnyValue | None = None


class _Attributed(_Message):
    attributes: list[KeyValue] = []
    dropped_attributes_count: Unsigned = 0


class Scope(_Attributed):
    name: str = ""
    version: str = ""


class Event(_Attributed):
    name: str = ""
    time_unix_nano: Unsigned = 0


class Link(_Attributed):
    trace_id: str = ""
    span_id: str = ""
    trace_state: str = ""
    flags: Unsigned = 0


class Status(_Message):
    code: Unsigned | str = 0
    message: str = ""


class Span(Link):
    parent_span_id: str = ""
    name: str = ""
    kind: Unsigned | str = 0
    start_time_unix_nano: Unsigned = 0
    end_time_unix_nano: Unsigned = 0
    events: list[Event] = []
    links: list[Link] = []
    dropped_events_count: Unsigned = 0
    dropped_links_count: Unsigned = 0
    status: Status = field(default_factory=Status)


class LogRecord(_Attributed):
    time_unix_nano: Unsigned = 0
    observed_time_unix_nano: Unsigned = 0
    severity_number: Unsigned | str = 0
    severity_text: str = ""
    body: AnyValue | None = None
    trace_id: str = ""
    span_id: str = ""
    flags: Unsigned = 0
    event_name: str = ""


class ScopeRecords(_Message):
    """Records stay unparsed here, so that a bad one can be refused alone."""

    scope: Scope = field(default_factory=Scope)
    schema_url: str = ""
    spans: list[Raw] = []
    log_records: list[Raw] = []


class ResourceRecords(_Message):
    resource: _Attributed = field(default_factory=_Attributed)
    schema_url: str = ""
    scope_spans: list[ScopeRecords] = []
    scope_logs: list[ScopeRecords] = []


class Request(_Message):
    resource_spans: list[ResourceRecords] = []
    resource_logs: list[ResourceRecords] = []


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _parser(kind: type) -> Callable[[Any], Any]:
    decode: Callable[[Any], Any] = msgspec.json.Decoder(kind, strict=False).decode

    def parse(text: Any) -> Any:
        try:
            return decode(text)
        except msgspec.ValidationError:
            # In protobuf's JSON, `null` stands for any field's default.
            return decode(msgspec.json.encode(_without_nulls(msgspec.json.decode(text))))

    return parse


_parse_request, parse_span, parse_log = map(_parser, (Request, Span, LogRecord))


def parse_json(body: bytes) -> Any:
    """Raises `msgspec.DecodeError`."""
    check_json_density(body)
    text = body.decode("utf-8-sig", errors="replace")
    return _parse_request(mend_surrogates(text) if "\\ud" in text or "\\uD" in text else text)
