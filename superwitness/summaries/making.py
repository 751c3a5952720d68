"""Makes the summaries of the runs that some streams, or some due rows, belong to."""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from msgspec import structs

from superwitness.configurations.facets import configuration_id
from superwitness.prices.book import Prices
from superwitness.runs.erased import may_replace
from superwitness.runs.gathering import gather
from superwitness.runs.pieces import Piece, first_text
from superwitness.runs.recording import Notice, Recording, read_recording
from superwitness.runs.refs import RunRef
from superwitness.runs.tables import ORIGINS
from superwitness.summaries.detecting import detect
from superwitness.summaries.observers import Summary
from superwitness.summaries.placing import Entry, Placing
from superwitness.summaries.storing import store_summaries
from superwitness.telemetry.engines import Query
from superwitness.text import clip, fit_id
from superwitness.times import from_ns

if TYPE_CHECKING:
    from superwitness.host import Host

log = logging.getLogger(__name__)

ORIGIN = "superwitness.origin"
PREVIEW_CHARS = 400
READ_TIMEOUT_S = 120


def _read(host: "Host", streams: set[str]) -> list[Piece]:
    if not streams:
        return []
    gathered = gather(host, Query(sorted(streams)), READ_TIMEOUT_S)
    gathered.require("traces", "logs")
    return [piece for piece in gathered.pieces if piece.stream in streams]


def summarise(host: "Host", streams: set[str], due: Sequence[sa.Row[Any]], *, legible: bool) -> None:
    """Unless they are `legible`, the runs are only listed, with a notice in place of what they say."""
    pieces = _read(host, streams)
    placing = Placing(host, pieces, due)
    entries = [entry for entry in placing.changed.values() if not entry.merged_into]
    pieces += _read(host, {stream for entry in entries for stream, _, _ in entry.pieces} - streams)
    by_key = {piece.key: piece for piece in pieces}
    prices, now = Prices.load(host.db), host.now()
    summaries = []
    for entry in entries:
        mine = [by_key[key] for key in sorted(entry.pieces) if key in by_key]
        # A summary outlives its telemetry.
        if mine or not entry.pieces:
            summary = _summary(host, entry, mine if legible else None, prices, now)
            summaries += [summary] if may_replace(entry.row, summary.row) else []
    for summary, findings in zip(summaries, detect(host.detectors, summaries), strict=True):
        summary.row |= {"findings": findings or None, "notices": summary.recording.notices or None}
        _tell_observers(host, summary)
    store_summaries(host, placing, summaries)


def _summary(
    host: "Host", entry: Entry, pieces: Sequence[Piece] | None, prices: Prices, now: datetime
) -> Summary:
    heard_at = now if entry.heard or not entry.row else entry.row.heard_at
    quiet_at = heard_at and heard_at + host.settings.quiet_after
    quiet = not quiet_at or quiet_at <= now
    recording = read_recording(
        pieces or [], entry.telemetry_id, host.dialects, prices, quiet=quiet or not pieces
    )
    if pieces is None:
        recording.notices.append(Notice("unread", "This run's steps could not be read; its spans are kept."))
    row = _row(entry, recording, now)
    row |= {"heard_at": heard_at, "settle_at": quiet_at if row["status"] == "running" and not quiet else None}
    return Summary(entry.ref, row, recording)


def _tell_observers(host: "Host", summary: Summary) -> None:
    for observer in host.run_observers:
        try:
            summary.prepared[observer.name] = observer.prepare(summary)
        except Exception:
            log.exception("observer.failed", extra={"observer": observer.name, "run": summary.ref})


def _row(entry: Entry, recording: Recording, now: datetime) -> dict[str, Any]:
    stored, run = entry.row, RunRef.of(entry.ref)
    config = recording.facets | ((stored and stored.source_facets) or {})
    service = first_text(recording.attributes, "service.namespace", "service.name")
    scope = entry.project or (None if service.startswith("unknown_") else fit_id(service, 128) or None)
    origin = recording.attributes.get(ORIGIN)
    ended = recording.status != "running" and recording.ended_ns
    row = {
        "source": run.source,
        "external_ref": run.external_ref,
        "first_seen_at": now,
        "updated_at": now,
        "reported_at": now,
        "scope_id": scope,
        "scope_name": scope,
        "title": clip(recording.title, 200) or None,
        "executor": recording.agents[0] if recording.agents else None,
        "executor_name": clip(recording.agent, 200) or None,
        "status": stored.status if stored and stored.reported else recording.status,
        "source_status": recording.source_status,
        "started_at": from_ns(recording.started_ns) if recording.started_ns else None,
        "ended_at": from_ns(recording.ended_ns) if ended else None,
        "telemetry_id": entry.telemetry_id,
        "project": entry.project,
        "pieces": sorted(entry.pieces) or None,
        "merged_into": None,
        "erased": None,
        "revision": stored.revision if stored else 0,
        "origin": origin if origin in ORIGINS else stored.origin if stored else "production",
        "session_id": fit_id(recording.session, 200) or None,
        "case_id": fit_id(recording.case, 200) or None,
        "user_id": fit_id(recording.user, 200) or None,
        "agents": recording.agents or None,
        "config_id": configuration_id(config),
        "config": config or None,
        "input": clip(recording.input, PREVIEW_CHARS) or None,
        "output": clip(recording.output, PREVIEW_CHARS) or None,
        "error": recording.error and clip(recording.error, PREVIEW_CHARS),
        **structs.asdict(recording.usage),
    }
    if stored and stored.source_usd is not None:
        row |= {"usd": stored.source_usd, "usd_basis": stored.source_usd_basis, "unpriced_calls": 0}
    return row
