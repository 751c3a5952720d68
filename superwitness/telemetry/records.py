"""Spans and log records, as every receiver, engine and dialect sees them.

Attribute values keep their OTLP types: `str`, `int`, `float`, `bool`, `bytes`, `list`, `dict` or `None`.
Engines may store these structs as positional MessagePack, so fields are only ever added, at the end.
"""

from typing import Any, Literal

from msgspec import Struct

from superwitness.text import as_text

Attributes = dict[str, Any]
Level = Literal["debug", "info", "warn", "error", "unknown"]

RUN_ID = "run.id"
ATTEMPT_ID = "attempt.id"
# Set on resources by the ingest path from the sender's credential, whatever the sender put there.
KEY_PROJECT = "superwitness.key.project"
KEY_AGENT = "superwitness.key.agent"
# Set on a record in which a secret was masked: the places where that happened.
MASKED = "superwitness.masked"
# Set on the resources of records that were stored without their content.
CONTENT_DROPPED = "superwitness.content_dropped"
# Set beside it, if that was because their trace had grown past its limit.
TRACE_FULL = "superwitness.trace_full"

STATUS_ERROR = 2
_REMOTE_PARENT = 0x300
_LEVEL_WORDS: dict[str, Level] = {
    "err": "error",
    "fat": "error",
    "cri": "error",
    "war": "warn",
    "inf": "info",
    "deb": "debug",
}
_LEVEL_BANDS: dict[int, Level] = {1: "debug", 2: "info", 3: "warn", 4: "error", 5: "error"}


class Resource(Struct, array_like=True, omit_defaults=True, gc=False):
    """The process and the instrumentation scope that emitted a record."""

    attributes: Attributes = {}
    scope: str = ""
    scope_version: str = ""
    scope_attributes: Attributes = {}
    schema_url: str = ""
    scope_schema_url: str = ""
    dropped_attributes: int = 0

    @property
    def service(self) -> str:
        return as_text(self.attributes.get("service.name")) or "unknown"


class Event(Struct, array_like=True, omit_defaults=True, gc=False):
    name: str
    time_ns: int = 0
    attributes: Attributes = {}
    dropped_attributes: int = 0


class Link(Struct, array_like=True, omit_defaults=True, gc=False):
    trace_id: str
    span_id: str
    attributes: Attributes = {}
    trace_state: str = ""
    flags: int = 0
    dropped_attributes: int = 0


class Span(Struct, array_like=True, omit_defaults=True, gc=False):
    """Ids are lower-case hex. A time of 0 is unknown, and a root's `parent_id` is empty."""

    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes
    resource: Resource
    status: int = 0
    status_message: str = ""
    kind: int = 0
    flags: int = 0
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    trace_state: str = ""
    dropped_attributes: int = 0
    dropped_events: int = 0
    dropped_links: int = 0

    @property
    def has_remote_parent(self) -> bool:
        return self.flags & _REMOTE_PARENT == _REMOTE_PARENT


class Log(Struct, array_like=True, omit_defaults=True, gc=False):
    time_ns: int
    body: Any
    attributes: Attributes
    resource: Resource
    trace_id: str = ""
    span_id: str = ""
    severity: int = 0
    severity_text: str = ""
    event_name: str = ""
    observed_ns: int = 0
    flags: int = 0
    dropped_attributes: int = 0

    @property
    def at_ns(self) -> int:
        return self.time_ns or self.observed_ns

    @property
    def event(self) -> str:
        """The event's name, from its own field or from the attribute that older SDKs use."""
        return self.event_name or as_text(self.attributes.get("event.name"))

    @property
    def level(self) -> Level:
        by_word = _LEVEL_WORDS.get(self.severity_text[:3].lower())
        return by_word or _LEVEL_BANDS.get((self.severity - 1) // 4, "unknown")


class Telemetry(Struct, array_like=True):
    spans: list[Span] = []
    logs: list[Log] = []

    def __bool__(self) -> bool:
        return bool(self.spans or self.logs)

    def add(self, other: "Telemetry") -> None:
        self.spans += other.spans
        self.logs += other.logs


def run_id_of(record: Span | Log) -> str:
    """The record's own `run.id`, else its resource's, else nothing."""
    value = record.attributes.get(RUN_ID)
    if value is None:
        value = record.resource.attributes.get(RUN_ID)
    return "" if value is None else as_text(value)
