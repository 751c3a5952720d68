"""Reads records from the engines, and picks out one run's."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from superwitness.errors import SourceStatus, StoreUnavailable, source_refusal
from superwitness.hooks.dispatch import Outcome, Pending
from superwitness.prices.book import Prices
from superwitness.runs.erased import EXPIRED_NOTICE, FORGOTTEN_NOTICE, has_expired
from superwitness.runs.pieces import Piece, PieceKey, cut, fit_run_id
from superwitness.runs.recording import Notice, Recording, read_recording
from superwitness.runs.refs import RunRef, find_run
from superwitness.runs.unclaimed import UNCLAIMED
from superwitness.telemetry.engines import Engine, Found, Query
from superwitness.telemetry.ingest import run_stream
from superwitness.telemetry.records import Telemetry

if TYPE_CHECKING:
    from superwitness.host import Host


@dataclass
class Gathered:
    pieces: list[Piece]
    traces: SourceStatus
    logs: SourceStatus
    caveats: list[str]
    gone: Notice | None = None
    """Set if the run has expired or been forgotten, so that its records are missing."""

    def require(self, *signals: str) -> None:
        """Refuse the request if the engine of `traces` or `logs` failed. Having no engine is no failure."""
        for signal in signals:
            if getattr(self, signal) not in ("ok", "not_found"):
                raise source_refusal(signal, getattr(self, signal))

    def telemetry(self) -> Telemetry:
        whole = Telemetry()
        for piece in self.pieces:
            whole.add(piece.telemetry)
        return whole


def gather(host: "Host", query: Query, timeout_s: float | None = None) -> Gathered:
    def start(engine: Engine[Any] | None, asked: Query) -> Pending[Found[Any]] | None:
        if engine is None:
            return None
        return host.dispatcher.start(engine, engine.read, asked, timeout_s=timeout_s, expect=Found)

    def wait(pending: Pending[Found[Any]] | None) -> Outcome[Found[Any]]:
        return pending.wait() if pending else Outcome("not_found")

    reading_spans, reading_logs = start(host.trace_engine, query), start(host.log_engine, query)
    spans, logs = wait(reading_spans), wait(reading_logs)
    # An engine that searched by `run.id` may have found traces whose logs were not asked for.
    found = spans.value.records if spans.value and query.run_ids else []
    if not logs.failed and (more := {span.trace_id for span in found} - set(query.streams)):
        logs = wait(start(host.log_engine, query.widened(sorted(more))))
    answers = [outcome.value or Found([]) for outcome in (spans, logs)]
    return Gathered(
        cut(Telemetry(answers[0].records, answers[1].records), host.dialects),
        spans.status,
        logs.status,
        [answer.caveat for answer in answers if answer.caveat],
    )


def piece_keys(row: sa.Row[Any] | None) -> set[PieceKey]:
    return {(stream, project, name) for stream, project, name in row.pieces or ()} if row else set()


def telemetry_id_of(host: "Host", run: RunRef) -> str:
    source = host.run_sources.get(run.source)
    if source:
        return fit_run_id(source.telemetry_id(run.external_ref))
    return run.external_ref if run.source == UNCLAIMED else fit_run_id(str(run))


class RunReader:
    """One run, for a request: its row if it has one, and its records."""

    def __init__(self, host: "Host", run: RunRef) -> None:
        self._host = host
        self.store_error: StoreUnavailable | None = None
        try:
            self.row = find_run(host, str(run))
        except StoreUnavailable as error:
            self.row, self.store_error = None, error
        self.run = RunRef.of(self.row.ref) if self.row else run
        self.telemetry_id = (self.row and self.row.telemetry_id) or telemetry_id_of(host, self.run)

    def gather(self) -> Gathered:
        if self.row and self.row.erased == "forgotten":
            return Gathered([], "ok", "ok", [], FORGOTTEN_NOTICE)
        keys = piece_keys(self.row)
        streams = {stream for stream, _, _ in keys}
        # A run that its spans name may have records that went straight to an engine, or that are new.
        named = self.telemetry_id not in streams
        if named:
            streams.add(run_stream(self.telemetry_id))
        gathered = gather(self._host, Query(sorted(streams), [self.telemetry_id] if named else []))
        gathered.pieces = list(self._mine(gathered.pieces, keys))
        # Asked of the records, since an engine with a retention of its own does not tell when it acts.
        if self.row and keys and gathered.traces == "ok" and gathered.logs in ("ok", "not_found"):
            spans = sum(len(piece.telemetry.spans) for piece in gathered.pieces)
            if not (gathered.pieces or gathered.caveats) or (
                has_expired(self.row) and spans < self.row.spans
            ):
                gathered.gone = EXPIRED_NOTICE
        return gathered

    def _mine(self, pieces: list[Piece], keys: set[PieceKey]) -> Iterable[Piece]:
        projects = {None, self.row.project, self.row.scope_id} if self.row else None
        # A late root may have named a trace since its summary was stored.
        renamed = {key[:2] for key in keys - {piece.key for piece in pieces} if key[0] == key[2]}
        # In a stream that has been placed, a piece that the row does not list is another project's.
        placed = {stream for stream, _, _ in keys}
        for piece in pieces:
            same_id = piece.telemetry_id == self.telemetry_id and (not projects or piece.project in projects)
            if (same_id and piece.stream not in placed) or piece.key in keys or piece.key[:2] in renamed:
                yield piece

    def recording(self, gathered: Gathered) -> Recording:
        host, row = self._host, self.row
        quiet = bool(row and row.heard_at and host.now() - row.heard_at >= host.settings.quiet_after)
        prices = Prices({}) if self.store_error else Prices.load(host.db)
        return read_recording(gathered.pieces, self.telemetry_id, host.dialects, prices, quiet=quiet)


def read_trace(host: "Host", trace_id: str) -> Recording:
    """What one finished trace says, without waiting for it to be summarised."""
    gathered = gather(host, Query([trace_id]), timeout_s=60)
    gathered.require("traces", "logs")
    return read_recording(gathered.pieces, trace_id, host.dialects, Prices.load(host.db), quiet=True)


def recording_of(host: "Host", telemetry: Telemetry, prices: Prices) -> Recording:
    """What the records of one finished run say, for a caller that has them in hand."""
    return read_recording(cut(telemetry, host.dialects), None, host.dialects, prices, quiet=True)
