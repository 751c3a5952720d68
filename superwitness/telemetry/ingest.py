"""The one path by which spans and logs enter."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import structs

from superwitness.access.principals import Principal
from superwitness.errors import source_refusal
from superwitness.hooks.dispatch import Outcome
from superwitness.steps.dialects import Dialect
from superwitness.telemetry.dropping import drop_content
from superwitness.telemetry.engines import RUN_STREAM, SESSION_STREAM, Engine
from superwitness.telemetry.records import (
    KEY_AGENT,
    KEY_PROJECT,
    TRACE_FULL,
    Log,
    Resource,
    Span,
    Telemetry,
    run_id_of,
)
from superwitness.telemetry.settings import privacy_of
from superwitness.telemetry.tombstones import Doomed
from superwitness.text import fit_id

if TYPE_CHECKING:
    from superwitness.host import Host

WRITE_TIMEOUT_S = 60


def stream_namer(dialects: Sequence[Dialect]) -> Callable[[Span | Log], str]:
    """A function that gives a record's stream, or nothing if it can belong to no run."""
    finders = [d.session_of for d in dialects if type(d).session_of is not Dialect.session_of]

    def stream_of(record: Span | Log) -> str:
        for find in finders:
            if session := find(record):
                return SESSION_STREAM + fit_id(session, 200)
        if record.trace_id:
            return record.trace_id
        return run_stream(run_id) if (run_id := run_id_of(record)) else ""

    return stream_of


def run_stream(run_id: str) -> str:
    return RUN_STREAM + fit_id(run_id, 200)


def ingest(host: "Host", telemetry: Telemetry, sender: Principal) -> list[str]:
    """Mask and durably store a batch, changing it in place. Returns a reason for each record left out.

    The caller has checked that `sender` may send, and afterwards calls `host.summaries.wake()`.
    """
    records: Sequence[Span | Log] = [*telemetry.spans, *telemetry.logs]
    stamps = {KEY_PROJECT: sender.project, KEY_AGENT: sender.id if sender.kind == "agent" else None}
    for attributes in {id(r.resource.attributes): r.resource.attributes for r in records}.values():
        for key, value in stamps.items():
            attributes.pop(key, None)
            if value:
                attributes[key] = value
    redact(host, telemetry)
    return [
        *_store(host, "traces", host.trace_engine, telemetry.spans),
        *_store(host, "logs", host.log_engine, telemetry.logs),
    ]


def redact(host: "Host", telemetry: Telemetry) -> None:
    """Take out of the records, in place, what the operator does not want stored."""
    if drops_content(host):
        drop_content(telemetry, host.dialects)
    for redactor in host.redactors:
        redactor.redact(telemetry)


def drops_content(host: "Host") -> bool:
    return host.shared(privacy_of).content == "dropped"


def masked(host: "Host", value: Any) -> Any:
    """JSON values with their secrets masked, for a run's text that is kept or sent apart from its spans."""
    record = Log(0, value, {}, Resource())
    try:
        for redactor in host.redactors:
            redactor.redact(Telemetry(logs=[record]))
    except OverflowError:
        # Redactors take OTLP's values, and JSON also has integers beyond 64 bits.
        if isinstance(value, dict):
            return {masked(host, name): masked(host, item) for name, item in value.items()}
        return [masked(host, item) for item in value] if isinstance(value, list) else value
    return record.body


def _drop_forgotten(host: "Host", streams: dict[str, list[Span | Log]]) -> int:
    with host.db.read() as connection:
        is_forgotten = Doomed.buried(connection, streams)
    dropped = 0
    for stream in is_forgotten.streams:
        sent = streams.pop(stream)
        if kept := [record for record in sent if not is_forgotten(stream, record)]:
            streams[stream] = kept
        dropped += len(sent) - len(kept)
    return dropped


def _store(host: "Host", signal: str, engine: Engine[Any] | None, records: Sequence[Span | Log]) -> list[str]:
    if not records:
        return []
    if engine is None:
        return [f"this server has no engine for {signal}; see SW_PLUGINS"] * len(records)
    stream_of = stream_namer(host.dialects)
    streams: defaultdict[str, list[Span | Log]] = defaultdict(list)
    for record in records:
        streams[stream_of(record)].append(record)
    rejected = ["a log record has no trace id and no run.id, so it belongs to no run"] * len(
        streams.pop("", [])
    )
    rejected += ["the run was forgotten, so it is not stored again"] * _drop_forgotten(host, streams)
    if not streams:
        return rejected

    def ask(method: Callable[..., Any], about: object) -> Any:
        outcome: Outcome[Any] = host.dispatcher.call(engine, method, about, timeout_s=WRITE_TIMEOUT_S)
        if outcome.failed:
            # Whatever went wrong, only a 503 makes exporters keep the batch and send it again.
            raise source_refusal(signal, "unavailable")
        return outcome.value

    for stream, size in ask(engine.sizes, list(streams)).items():
        if size >= host.settings.max_trace_bytes:
            _lighten(host, streams[stream])
    return rejected + (ask(engine.write, streams) or [])


def _lighten(host: "Host", records: list[Span | Log]) -> None:
    """A trace is read whole, so one that grew without end would stop the summaries of every run."""
    for record in records:
        # Records of other traces share the resource.
        attributes = record.resource.attributes | {TRACE_FULL: True}
        record.resource = structs.replace(record.resource, attributes=attributes)
    spans, logs = [r for r in records if isinstance(r, Span)], [r for r in records if isinstance(r, Log)]
    drop_content(Telemetry(spans, logs), host.dialects)
