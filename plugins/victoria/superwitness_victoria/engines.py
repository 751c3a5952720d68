"""The trace engine and the log engine."""

import logging
import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from operator import itemgetter
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
import sqlalchemy as sa

from superwitness.plugin import Host, SourceError
from superwitness.plugin.store import among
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
from superwitness_victoria.copies import COPY, LOG_COPIES, SPAN_COPIES, TRIMMED, Copier, R
from superwitness_victoria.endpoint import Endpoint, Row, Unrouted
from superwitness_victoria.fields import (
    BATCH,
    OURS,
    RESOURCE_PREFIX,
    RUN_ID,
    SESSION_IDS,
    SPAN_PREFIX,
    STREAM,
)
from superwitness_victoria.forwarded import Forwarded
from superwitness_victoria.logsql import between, either, equals, one_of, present, since
from superwitness_victoria.rows import log_of, span_of
from superwitness_victoria.searching import Search
from superwitness_victoria.settings import VictoriaSettings
from superwitness_victoria.tables import marks

if TYPE_CHECKING:
    from superwitness_victoria.forwarding import Shipment

log = logging.getLogger(__name__)

# As many ids of batches as fit in a query beside its filters.
_MAX_UNWANTED = 50


class VictoriaEngine(Engine[R]):
    name = "victoria"
    signal: ClassVar[str]
    prefix: ClassVar[str]
    """What stands before the name of a record's own attribute."""
    ours: ClassVar[str]
    """A filter for the rows that we forwarded."""
    copies: Copier[R]

    def __init__(self, host: Host, settings: VictoriaSettings) -> None:
        self._host = host
        self._lookback = settings.victoria_lookback
        self.forwarded: Forwarded[R] = Forwarded(host.db, self.signal, self.copies.kind)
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
        # These are read first: a batch that is let go meanwhile is in Victoria by then.
        records = self.forwarded.held_records(query.streams)
        at_hand = Counter(batch for batch, _ in records)
        rows, caveats = self._search(query, [batch for batch, _ in at_hand.most_common(_MAX_UNWANTED)])
        rows = [row for row in rows if row.get(self.prefix + BATCH) not in at_hand]
        distinct = self._distinct(sorted(records + self._records(rows), key=itemgetter(0)))
        if trimmed := sum(TRIMMED in record.attributes for record in distinct):
            caveats.append(
                f"Long values were cut in {trimmed} of the {self.signal} records, to fit Victoria."
            )
        return Found(distinct, " ".join(caveats) or None)

    def sizes(self, streams: Sequence[str]) -> dict[str, int]:
        return self.forwarded.held_sizes(streams)

    def _search(self, query: Query, unwanted: list[str]) -> tuple[list[Row], list[str]]:
        """The rows, and why some may be missing. Those of `unwanted` batches need not be among them."""
        rows, whole = Search(self.select, self._from_others(), self._filters).rows(query)
        if released := self.forwarded.released(query.streams):
            streams, firsts, lasts = zip(*released, strict=True)
            scope = f"{between(min(firsts), max(lasts) + 1)} {self.ours}"
            scope += "".join(f" !{ids}" for ids in one_of(self.prefix + BATCH, unwanted))
            ours, all_ours = Search(self.select, scope, self._filters).rows(Query(streams))
            rows, whole = rows + ours, whole and all_ours
        caveat = f"Only the first {len(rows):,} records of this run's {self.signal} were read from Victoria."
        return rows, [] if whole else [caveat]

    def _from_others(self) -> str:
        window = since(to_ns(self._host.now() - self._lookback)) if self._lookback else "*"
        return f"{window} !{self.ours}"

    def _records(self, rows: list[Row]) -> list[tuple[str, R]]:
        """Each row's record, with its batch if we sent it."""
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
        return records

    def _copy_in(self, row: Row) -> R | None:
        if copy := row.get(self.prefix + COPY):
            try:
                return self.copies.read(copy, row, self.prefix)
            except SourceError as error:
                log.warning("victoria.copy_unread", extra={"cause": str(error)})
        return None

    def _stream_filters(self, query: Query) -> Iterator[str]:
        yield from one_of("trace_id", query.trace_ids)
        for session in query.named(SESSION_STREAM):
            yield from equals([self.prefix + STREAM], SESSION_STREAM + session)
            yield from equals([self.prefix + name for name in SESSION_IDS], session)

    def forward(
        self, batch: str, streams: Mapping[str, list[R]], *, replacing: str | None = None
    ) -> list[str]:
        """Victoria goes first, so that nothing piles up here while it is down and senders keep trying."""
        shipment = self._shipment(batch, to_ns(self._host.now()))
        for stream, records in streams.items():
            for record in records:
                shipment.add(stream, record)
        for body in shipment.bodies():
            self._insert.insert(f"/insert/opentelemetry/v1/{self.signal}", body)
        self.forwarded.hold(shipment, self._host.now(), replacing=replacing)
        return shipment.refused

    def write(self, streams: Mapping[str, list[R]]) -> list[str]:
        return self.forward(f"b{to_ns(self._host.now()):016x}{secrets.token_hex(4)}", streams)

    def changes(self, limit: int) -> list[Change]:
        oldest = (
            sa.select(marks.c.id, marks.c.streams).where(marks.c.signal == self.signal).order_by(marks.c.id)
        )
        with self._host.db.read() as connection:
            return [Change(*row) for row in connection.execute(oldest.limit(limit))]

    def acknowledge(self, changes: Sequence[Change]) -> None:
        with self._host.db.write() as connection:
            connection.execute(marks.delete().where(among(marks.c.id, [change.id for change in changes])))


def engines_of(host: Host) -> list[VictoriaEngine[Any]]:
    engines: list[object] = [host.trace_engine, host.log_engine]
    return [engine for engine in engines if isinstance(engine, VictoriaEngine)]


def _columns(_host: Host) -> Any:
    from superwitness_victoria.forwarding import Columns

    return Columns()


class VictoriaTraces(VictoriaEngine[Span], TraceEngine):
    signal = "traces"
    prefix = SPAN_PREFIX
    ours = present(RESOURCE_PREFIX + OURS)
    copies = SPAN_COPIES

    def record_of(self, row: Row) -> Span:
        return span_of(row)

    def _filters(self, query: Query) -> list[str]:
        fields = [SPAN_PREFIX + RUN_ID, RESOURCE_PREFIX + RUN_ID]
        by_run = (
            f"trace_id:in({self._from_others()} {either(equals(fields, run_id))} | fields trace_id)"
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

    def _search(self, query: Query, unwanted: list[str]) -> tuple[list[Row], list[str]]:
        try:
            return super()._search(query, unwanted)
        except Unrouted:
            now = self._host.now()
            start, end = now - (self._lookback or timedelta(days=366)), now + timedelta(days=1)
            return jaeger.read_rows(self.select, query, to_ns(start), to_ns(end)), [jaeger.CAVEAT]


class VictoriaLogs(VictoriaEngine[Log], LogEngine):
    signal = "logs"
    prefix = ""
    ours = present(OURS)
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
