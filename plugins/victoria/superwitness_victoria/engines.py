"""The trace engine and the log engine."""

import logging
import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import msgspec
import sqlalchemy as sa

from superwitness.plugin import Host, SourceError, StoreUnavailable
from superwitness.plugin.telemetry import (
    KEY_PROJECT,
    RUN_STREAM,
    SESSION_STREAM,
    Change,
    Engine,
    Found,
    Log,
    LogEngine,
    Query,
    Span,
    Telemetry,
    TraceEngine,
)
from superwitness.plugin.text import to_ns
from superwitness.plugin.upkeep import redact
from superwitness_victoria import jaeger
from superwitness_victoria.copies import COPY, LOG_COPIES, SPAN_COPIES, TRIMMED, Copier
from superwitness_victoria.endpoint import Endpoint, Row, Unfinished, Unrouted
from superwitness_victoria.fields import BATCH, RESOURCE_PREFIX, RUN_ID, SESSION_IDS, SPAN_PREFIX, STREAM
from superwitness_victoria.logsql import COUNT, among, either, equals, grouped, quote, since
from superwitness_victoria.rows import log_of, span_of
from superwitness_victoria.settings import VictoriaSettings
from superwitness_victoria.tables import marks

if TYPE_CHECKING:
    from superwitness_victoria.forwarding import Shipment

log = logging.getLogger(__name__)
R = TypeVar("R", Span, Log)

MAX_ROWS = 100_000
# How long a batch is waited for before its runs are summarised from what there is.
PATIENCE = timedelta(minutes=2)
# Without LogsQL a batch cannot be counted, and later releases hide the last 30 s from the Jaeger API.
_JAEGER_DELAY = timedelta(seconds=35)
_MARKS_AT_ONCE = 300
_OLDEST = "sort by (_time, _stream_id, span_id, _msg) limit"


class VictoriaEngine(Engine[R]):
    name = "victoria"
    signal: ClassVar[str]
    prefix: ClassVar[str]
    """What stands before the name of a record's own attribute."""
    copies: Copier[R]

    def __init__(self, host: Host, settings: VictoriaSettings) -> None:
        self._host = host
        self._lookback = settings.victoria_lookback
        self.select = Endpoint(settings, self.signal)
        self._insert = Endpoint(settings, self.signal, getattr(settings, f"{self.signal}_insert_url"))

    def record_of(self, row: Row) -> R:
        """The record in a row that has no copy."""
        raise NotImplementedError

    def _filters(self, query: Query) -> list[str]:
        raise NotImplementedError

    def _shipment(self, batch: str, now_ns: int) -> "Shipment":
        raise NotImplementedError

    def _distinct(self, records: list[tuple[str, R]]) -> list[R]:
        """Each record once, in an order that does not change. They come with their batch, oldest first."""
        raise NotImplementedError

    def check(self) -> None:
        # The engines' own /health needs no credential, and stays well while a storage node is down.
        self.select.query('_time:1s trace_id:="0" | limit 1')

    def close(self) -> None:
        self.select.close()
        self._insert.close()

    def read(self, query: Query) -> Found[R]:
        rows, whole = self._rows(query)
        caveat = f"Only the first {len(rows):,} records of this run's {self.signal} were read from Victoria."
        return self._found(rows, [] if whole else [caveat])

    def _window(self) -> str:
        return since(to_ns(self._host.now() - self._lookback)) if self._lookback else "*"

    def _rows(self, query: Query) -> tuple[list[Row], bool]:
        """The rows, and whether they are all. One huge run must not cut, or hold up, those read with it."""
        with suppress(Unfinished):
            rows, whole = self._ask(query, "limit", MAX_ROWS)
            if whole:
                return rows, True
        if half := len(query.streams) // 2:
            halves = Query(query.streams[:half], query.run_ids), Query(query.streams[half:])
            parts = [self._rows(part) for part in halves]
            return _union([rows for rows, _ in parts]), all(whole for _, whole in parts)
        for limit in (MAX_ROWS, MAX_ROWS // 10, MAX_ROWS // 100):
            with suppress(Unfinished):
                return self._ask(query, _OLDEST, limit)
        # This many fit in an answer even at the largest size that Victoria stores.
        return self._ask(query, _OLDEST, 100)

    def _ask(self, query: Query, pipe: str, limit: int) -> tuple[list[Row], bool]:
        groups = grouped(self._filters(query))
        answers = [self.select.query(f"{self._window()} {group} | {pipe} {limit + 1}") for group in groups]
        return _union([rows[:limit] for rows in answers]), all(len(rows) <= limit for rows in answers)

    def _found(self, rows: list[Row], caveats: list[str]) -> Found[R]:
        records: list[tuple[str, R]] = []
        unmasked = Telemetry()
        for row in rows:
            record = self._copy_in(row)
            if record is None:
                record = self.record_of(row)
                (unmasked.spans if isinstance(record, Span) else unmasked.logs).append(record)  # type: ignore[arg-type]
            records.append((row.get(self.prefix + BATCH, ""), record))
        # What did not pass our receiver was not masked there, and is about to reach summaries and judges.
        if unmasked:
            redact(self._host, unmasked)
        distinct = self._distinct(sorted(records, key=lambda pair: pair[0]))
        if trimmed := sum(TRIMMED in record.attributes for record in distinct):
            caveats.append(
                f"Long values were cut in {trimmed} of the {self.signal} records, to fit Victoria."
            )
        return Found(distinct, " ".join(caveats) or None)

    def _copy_in(self, row: Row) -> R | None:
        if copy := row.get(self.prefix + COPY):
            try:
                return self.copies.read(copy, row, self.prefix)
            except SourceError as error:
                log.warning("victoria.copy_unread", extra={"cause": str(error)})
        return None

    def _stream_filters(self, query: Query) -> Iterator[str]:
        yield from among("trace_id", query.trace_ids)
        for session in query.named(SESSION_STREAM):
            yield from equals([self.prefix + STREAM], SESSION_STREAM + session)
            yield from equals([self.prefix + name for name in SESSION_IDS], session)

    def write(self, streams: Mapping[str, list[R]]) -> list[str]:
        now = self._host.now()
        batch = f"b{to_ns(now):016x}{secrets.token_hex(4)}"
        shipment = self._shipment(batch, to_ns(now))
        for stream, records in streams.items():
            for record in records:
                shipment.add(stream, record)
        counts = {"records": shipment.records, "earliest_ns": shipment.earliest_ns}
        with self._host.db.write() as connection:
            mark = marks.insert().values(
                signal=self.signal, streams=list(streams), batch=batch, marked_at=now
            )
            mark_id = connection.scalar(mark.values(counts).returning(marks.c.id))
        try:
            for body in shipment.bodies():
                self._insert.insert(f"/insert/opentelemetry/v1/{self.signal}", body)
        except SourceError:
            # The sender will try again, under a new mark.
            with suppress(StoreUnavailable):
                self.acknowledge([Change(mark_id, [])])
            raise
        return shipment.refused

    def changes(self, limit: int) -> list[Change]:
        oldest = sa.select(marks).where(marks.c.signal == self.signal).order_by(marks.c.id)
        with self._host.db.read() as connection:
            waiting = connection.execute(oldest.limit(_MARKS_AT_ONCE)).all()
        stored = self._stored([mark for mark in waiting if mark.batch])
        ready = []
        for mark in waiting:
            missing = mark.records - stored.get(mark.batch, 0) if mark.batch else 0
            if missing > 0 and self._host.now() - mark.marked_at < PATIENCE:
                continue
            if missing > 0:
                log.error("victoria.records_missing", extra={"signal": self.signal, "records": missing})
            ready.append(Change(mark.id, mark.streams))
        return ready[:limit]

    def _stored(self, batches: Sequence[sa.Row[Any]]) -> dict[str, int]:
        """How many records of each batch can be read. Victoria takes a second or two to show them."""
        if not batches:
            return {}
        field, window = self.prefix + BATCH, since(min(mark.earliest_ns for mark in batches))
        ours = either(among(field, [mark.batch for mark in batches]))
        rows = self.select.query(f"{window} {ours} | stats by ({quote(field)}) {COUNT}")
        return {row[field]: int(row["records"]) for row in rows}

    def acknowledge(self, changes: Sequence[Change]) -> None:
        with self._host.db.write() as connection:
            connection.execute(marks.delete().where(marks.c.id.in_([change.id for change in changes])))


def _union(answers: list[list[Row]]) -> list[Row]:
    """Rows that several queries found count once, and repeats within one answer stay."""
    if len(answers) == 1:
        return answers[0]
    counts: Counter[frozenset[tuple[str, str]]] = Counter()
    for rows in answers:
        counts |= Counter(frozenset(row.items()) for row in rows)
    return [dict(fields) for fields in counts.elements()]


def _columns(_host: Host) -> Any:
    from superwitness_victoria.forwarding import Columns

    return Columns()


class VictoriaTraces(VictoriaEngine[Span], TraceEngine):
    signal = "traces"
    prefix = SPAN_PREFIX
    copies = SPAN_COPIES

    def record_of(self, row: Row) -> Span:
        return span_of(row)

    def _filters(self, query: Query) -> list[str]:
        fields = [SPAN_PREFIX + RUN_ID, RESOURCE_PREFIX + RUN_ID]
        by_run = (
            f"trace_id:in({self._window()} {either(equals(fields, run_id))} | fields trace_id)"
            for run_id in filter(None, query.run_ids)
        )
        return [*self._stream_filters(query), *by_run]

    def _shipment(self, batch: str, now_ns: int) -> "Shipment":
        from superwitness_victoria.forwarding import SpanShipment

        return SpanShipment(batch, now_ns, self._host.shared(_columns))

    def _distinct(self, records: list[tuple[str, Span]]) -> list[Span]:
        # The latest copy wins, but a key that is bound to one project cannot replace another's span.
        spans = {(s.trace_id, s.span_id, s.resource.attributes.get(KEY_PROJECT, "")): s for _, s in records}
        return [spans[key] for key in sorted(spans) if key[1]]

    def check(self) -> None:
        try:
            super().check()
        except Unrouted:
            jaeger.services(self.select)

    def read(self, query: Query) -> Found[Span]:
        try:
            return super().read(query)
        except Unrouted:
            now = self._host.now()
            start, end = now - (self._lookback or timedelta(days=366)), now + timedelta(days=1)
            return self._found(
                jaeger.read_rows(self.select, query, to_ns(start), to_ns(end)), [jaeger.CAVEAT]
            )

    def _stored(self, batches: Sequence[sa.Row[Any]]) -> dict[str, int]:
        try:
            return super()._stored(batches)
        except Unrouted:
            shown = self._host.now() - _JAEGER_DELAY
            return {mark.batch: mark.records for mark in batches if mark.marked_at < shown}


class VictoriaLogs(VictoriaEngine[Log], LogEngine):
    signal = "logs"
    prefix = ""
    copies = LOG_COPIES

    def record_of(self, row: Row) -> Log:
        return log_of(row)

    def _filters(self, query: Query) -> list[str]:
        filters = list(self._stream_filters(query))
        for run_id in filter(None, query.named(RUN_STREAM)):
            filters += [
                *equals([STREAM], RUN_STREAM + run_id),
                f"({equals([RUN_ID], run_id)[0]} !trace_id:*)",
            ]
        return filters + [filter for run_id in query.run_ids for filter in equals([RUN_ID], run_id)]

    def _shipment(self, batch: str, now_ns: int) -> "Shipment":
        from superwitness_victoria.forwarding import LogShipment

        return LogShipment(batch, now_ns, self._host.shared(_columns))

    def _distinct(self, records: list[tuple[str, Log]]) -> list[Log]:
        """Equal records in one of our batches are real repeats. Any others are taken for a resend."""
        seen: Counter[tuple[str, bytes]] = Counter()
        kept: dict[tuple[int, bytes, int], Log] = {}
        for batch, record in records:
            content = msgspec.msgpack.encode(record, order="deterministic")
            seen[batch, content] += 1
            # Victoria gives rows with tied times in any order, and pages must not shift between reads.
            kept.setdefault((record.at_ns, content, seen[batch, content] if batch else 1), record)
        return [kept[key] for key in sorted(kept)]
