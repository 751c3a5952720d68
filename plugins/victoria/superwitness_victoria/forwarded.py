"""What our own database knows of the records that we forwarded.

Victoria answers a write a second or two before it shows the records, and five before they are on its disk.
So they are held here until it is seen to have kept them. After that only the times that they are filed under
stay, since without those it would have to search all that it retains for them.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

import msgspec
import sqlalchemy as sa
import zstandard

from superwitness.plugin.store import Database, among, insert_many
from superwitness_victoria.copies import R
from superwitness_victoria.tables import filed, held, marks

if TYPE_CHECKING:
    from superwitness_victoria.forwarding import Shipment

_HOLD = held.insert()


class Batch(NamedTuple):
    """One write to Victoria."""

    id: str
    sent_at: datetime
    earliest_ns: int
    records: int


class Forwarded(Generic[R]):
    """A batch is let go whole, so a reader who finds it held need not ask Victoria for it."""

    def __init__(self, db: Database, signal: str, kind: type[R]) -> None:
        self._db, self._signal = db, signal
        self._decoder: msgspec.msgpack.Decoder[list[R]] = msgspec.msgpack.Decoder(list[kind])  # type: ignore[valid-type]

    def hold(self, shipment: "Shipment", now: datetime, *, replacing: str | None = None) -> None:
        """Keep what was sent. Unless it was sent again, its streams are marked as changed."""
        compressor, rows = zstandard.ZstdCompressor(1), []
        shared = {"signal": self._signal, "batch": shipment.batch, "sent_at": now}
        for stream, records in shipment.kept.items():
            raw, times = msgspec.msgpack.encode(records), shipment.filed_ns[stream]
            where = {"stream": stream, "earliest_ns": min(times), "latest_ns": max(times)}
            rows.append(
                shared | where | {"records": len(records), "size": len(raw), "data": compressor.compress(raw)}
            )
        with self._db.write(bulk=True) as connection:
            insert_many(connection, _HOLD, rows)
            if replacing:
                self._let_go(connection, [replacing])
            else:
                mark = {"signal": self._signal, "streams": list(shipment.kept), "marked_at": now}
                connection.execute(marks.insert(), mark)

    def release(self, batches: Sequence[Batch]) -> None:
        if batches:
            with self._db.write(bulk=True) as connection:
                self._let_go(connection, [batch.id for batch in batches])

    def _let_go(self, connection: sa.Connection, batch_ids: list[str]) -> None:
        chosen, key = among(held.c.batch, batch_ids), (held.c.stream, held.c.signal)
        times = sa.select(*key, sa.func.min(held.c.earliest_ns), sa.func.max(held.c.latest_ns))
        new = self._db.insert(filed).from_select(
            list(filed.c), times.where(chosen).group_by(*key).order_by(*key)
        )
        least, most = (
            (sa.func.least, sa.func.greatest) if self._db.is_postgres else (sa.func.min, sa.func.max)
        )
        widened = {
            "earliest_ns": least(filed.c.earliest_ns, new.excluded.earliest_ns),
            "latest_ns": most(filed.c.latest_ns, new.excluded.latest_ns),
        }
        connection.execute(new.on_conflict_do_update(index_elements=["stream", "signal"], set_=widened))
        connection.execute(held.delete().where(chosen))

    def _select(self, table: sa.Table, streams: Sequence[str], *names: str) -> list[Any]:
        mine = sa.select(*(table.c[name] for name in names)).where(table.c.signal == self._signal)
        with self._db.read() as connection:
            return list(connection.execute(mine.where(among(table.c.stream, streams))))

    def _unpacked(self, rows: Iterable[Any]) -> Iterator[tuple[str, list[R]]]:
        decompressor = zstandard.ZstdDecompressor()
        return ((name, self._decoder.decode(decompressor.decompress(data))) for name, data in rows)

    def held_records(self, streams: Sequence[str]) -> list[tuple[str, R]]:
        """Each with its batch."""
        rows = self._select(held, streams, "batch", "data")
        return [(batch, record) for batch, records in self._unpacked(rows) for record in records]

    def held_sizes(self, streams: Sequence[str]) -> dict[str, int]:
        sizes: Counter[str] = Counter()
        for stream, size in self._select(held, streams, "stream", "size"):
            sizes[stream] += size
        return sizes

    def released(self, streams: Sequence[str]) -> list[tuple[str, int, int]]:
        """The streams with records that were let go, and the first and last time those are filed under."""
        return self._select(filed, streams, "stream", "earliest_ns", "latest_ns")

    def batches(self, which: sa.ColumnElement[bool]) -> list[Batch]:
        """The held batches that have a row like this, oldest first."""
        chosen = held.c.batch.in_(sa.select(held.c.batch).where(held.c.signal == self._signal, which))
        key = held.c.batch, held.c.sent_at
        totals = sa.select(*key, sa.func.min(held.c.earliest_ns), sa.func.sum(held.c.records)).where(chosen)
        with self._db.read() as connection:
            return [Batch(*row) for row in connection.execute(totals.group_by(*key).order_by(held.c.sent_at))]

    def streams_in(self, batch: Batch) -> dict[str, list[R]]:
        with self._db.read() as connection:
            rows = connection.execute(
                sa.select(held.c.stream, held.c.data).where(held.c.batch == batch.id)
            ).all()
        return dict(self._unpacked(rows))
