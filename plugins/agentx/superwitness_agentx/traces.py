"""Takes the SDK's spans, one a request, and finds the run behind the id that each was answered with."""

import re
import secrets
import time
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
import sqlalchemy as sa
from msgspec import Meta, Struct

from superwitness.plugin import Context, Host, Refusal
from superwitness.plugin.reading import FINISHED, ORIGIN, find_run, read_trace, runs, with_source
from superwitness.plugin.telemetry import SESSION_STREAM, Attributes, Resource, Span, Telemetry, ingest
from superwitness.plugin.text import as_text, short_hash
from superwitness_agentx import attributes as keys
from superwitness_agentx.trees import tops_of

_MINTED_SESSION = re.compile(r"sdk_[0-9a-f]{32}")
_INNER_ID = re.compile(r"([0-9a-f]{32})-([0-9a-f]{16})")
_ENGINE_LAG_S = 6
_ERROR = 2
_IS_STORED = sa.select(runs.c.id).where(runs.c.ref == sa.bindparam("ref"), runs.c.status.in_(FINISHED))

Count = Annotated[int, Meta(ge=0, lt=2**36)]


class SentSpan(Struct):
    name: Annotated[str, Meta(min_length=1)]
    span_id: str | None = None
    parent_span_id: str | None = None
    session_id: str | int | None = None
    span_kind: str | None = None
    started_at_unix_nano: Annotated[int, Meta(ge=0, lt=2**62)] | None = None
    latency_ms: Annotated[float, Meta(gt=-1e12, lt=1e12)] | None = None
    input: Any = None
    output: Any = None
    error: Any = None
    model: str | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    tool_calls: Annotated[list[dict[str, Any]], Meta(max_length=10_000)] | None = None
    performance_summary: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    framework: str | None = None
    agent_id: str | None = None
    source: str | None = None
    monitor: bool | None = None


def _attributes(sent: SentSpan) -> Attributes:
    metadata, summary = sent.metadata or {}, dict(sent.performance_summary or {})
    session = as_text(sent.session_id)
    bare = [
        {"name": call.get("name"), "success": call.get("success") is not False and not call.get("error")}
        for call in sent.tool_calls or ()
    ]
    return keys.given(
        {
            keys.KIND: (sent.span_kind or "").lower(),
            keys.INPUT: as_text(sent.input),
            keys.OUTPUT: as_text(sent.output),
            keys.LISTED_CALLS: as_text(sent.tool_calls or None),
            keys.BARE_CALLS: as_text(bare or None),
            keys.RETRIEVALS: as_text(summary.pop("retrieval_steps", None)),
            keys.PROMPT: keys.prompt_of(metadata.get("promptName"), metadata.get("version")),
            ORIGIN: "experiment" if sent.source == "eval-run" else None,
            # The SDK makes up a session for each trace that has none.
            "session.id": None if _MINTED_SESSION.fullmatch(session) else session,
            "gen_ai.agent.name": sent.name if sent.span_kind == "agent" or not sent.parent_span_id else None,
            "gen_ai.request.model": sent.model,
            "gen_ai.tool.definitions": as_text(metadata.get("tools")),
            "gen_ai.usage.input_tokens": sent.input_tokens,
            "gen_ai.usage.output_tokens": sent.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": sent.cache_read_tokens,
            "gen_ai.usage.cache_creation.input_tokens": sent.cache_write_tokens,
            "superwitness.monitor": None if sent.parent_span_id else sent.monitor,
            "agentx.metadata": as_text({k: v for k, v in metadata.items() if k != "tools"} or None),
            "agentx.performance_summary": as_text(summary or None),
            "agentx.framework": sent.framework,
            "agentx.agent_id": sent.agent_id,
        }
    )


def _span(sent: SentSpan) -> Span:
    own, parent = sent.span_id or secrets.token_hex(16), sent.parent_span_id
    # The SDK has no trace id, and sends children first: all that a tree's spans share is their session.
    # Only its importers send none, and their ids start alike, as `dbx:<trace>`.
    family = as_text(sent.session_id) or ":".join((parent or own).split(":")[:2])
    attributes, now_ns = _attributes(sent), time.time_ns()
    took_ns = round(max(0, sent.latency_ms or 0) * 1e6)
    start_ns = sent.started_at_unix_nano or (now_ns if parent else now_ns - took_ns)
    if parent:
        attributes[keys.RECEIVED_NS] = now_ns
        if not sent.started_at_unix_nano:
            attributes |= keys.given({keys.UNTIMED: True, keys.LATENCY_MS: sent.latency_ms})
            took_ns = 0
    return Span(
        short_hash(family, 32),
        short_hash(own, 16),
        short_hash(parent, 16) if parent else "",
        sent.name,
        start_ns,
        start_ns + took_ns,
        attributes,
        Resource({"service.name": "agentx"}, keys.SCOPE),
        # An exception without a message is sent as an empty error.
        0 if sent.error is None else _ERROR,
        as_text(sent.error),
    )


def receive_span(context: Context, values: dict[str, Any]) -> dict[str, Any]:
    """Store one span of the AgentX SDK."""
    try:
        span = _span(msgspec.convert(values, SentSpan, strict=False))
    except msgspec.ValidationError as error:
        raise Refusal(400, "invalid_span", f"that is not a span: {error}") from None
    host, trace_id, known = context.host, f"{span.trace_id}-{span.span_id}", False
    if not span.parent_id:
        trace_id = keys.run_id_of_root(span.span_id)
        with host.db.read() as connection:
            known = connection.scalar(_IS_STORED, {"ref": f"otlp:{trace_id}"}) is not None
    if rejected := ingest(host, Telemetry([span]), context.caller):
        raise Refusal(400, "invalid_span", rejected[0])
    host.summaries.wake()
    return {"trace_id": trace_id, "deduped": known}


def _find(host: Host, trace_id: str) -> sa.Row[Any] | None:
    if inner := _INNER_ID.fullmatch(trace_id):
        spans = read_trace(host, SESSION_STREAM + keys.SESSION_PREFIX + inner[1]).telemetry.spans
        if not (top := tops_of(spans).get(inner[2])):
            return None
        trace_id = keys.run_id_of_root(top)
    return find_run(host, with_source(trace_id))


def find_runs(host: Host, trace_ids: Iterable[str], *, whole: bool = False) -> dict[str, str]:
    """The ref of each run that a span's `trace_id`, an OTLP trace id or a ref names.

    The SDK asks once, straight after sending, and an engine elsewhere takes seconds to show what it was
    sent. So this waits a little for the runs, and with `whole` for their ends.
    """
    lags = host.trace_engine is not None and host.trace_engine.name != "embedded"
    deadline, awaited, refs = time.monotonic() + _ENGINE_LAG_S, set(trace_ids), {}
    while True:
        may_come = (lags or host.summaries.is_behind()) and time.monotonic() < deadline
        for trace_id in list(awaited):
            if row := _find(host, trace_id):
                refs[trace_id] = row.ref
                if row.status in FINISHED or not whole:
                    awaited.remove(trace_id)
        if not (awaited and may_come) or host.jobs.stopping.wait(0.1):
            return refs


def run_of(host: Host, trace_id: str) -> str:
    if not (ref := find_runs(host, [trace_id]).get(trace_id)):
        raise Refusal(404, "run_not_found", f"there is no trace {trace_id}")
    return ref
