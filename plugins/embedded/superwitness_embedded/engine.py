"""Reads and writes."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from operator import attrgetter, itemgetter
from typing import Any, ClassVar, TypeVar

import msgspec
import sqlalchemy as sa
import zstandard

from superwitness.plugin import Host
from superwitness.plugin.store import Database, among, among_given, give_back_space, insert_many, used_bytes
from superwitness.plugin.telemetry import Change, Engine, Found, Log, LogEngine, Query, Span, TraceEngine
from superwitness_embedded.codec import QUICK, TIGHT, Compressor, unpack
from superwitness_embedded.tables import LOGS, SPANS, chunks, database_of, marks, packs

R = TypeVar("R", Span, Log)

_signal = sa.bindparam("signal", type_=sa.Integer)
# One statement, so that a stream which is packed meanwhile is seen in one form or the other.
_BLOBS = sa.union_all(
    *(
        sa.select(
            table.c.stream,
            sa.literal_column(str(age)).label("age"),
            table.c.id,
            table.c.arrived_at,
            table.c.data,
        ).where(among_given(table.c.stream, "streams"), table.c.signal == _signal)
        for age, table in enumerate((packs, chunks))
    )
)
_SIZES = sa.union_all(
    *(
        sa.select(table.c.stream, sa.func.sum(table.c.size))
        .where(among_given(table.c.stream, "streams"), table.c.signal == _signal)
        .group_by(table.c.stream)
        for table in (packs, chunks)
    )
)
_NEW_CHUNKS = chunks.insert()
_MARKS = sa.select(marks.c.id, marks.c.streams).where(marks.c.signal == _signal).order_by(marks.c.id)


def stored_blobs(
    connection: sa.Connection, signal: int, streams: Sequence[str]
) -> dict[str, list[sa.Row[Any]]]:
    """Each stream's pack, where `age` is 0, and then its chunks, oldest first."""
    found: defaultdict[str, list[sa.Row[Any]]] = defaultdict(list)
    rows = connection.execute(_BLOBS, {"streams": streams, "signal": signal}).all()
    for row in sorted(rows, key=itemgetter(1, 2)):
        found[row[0]].append(row)
    return found


def replace_blobs(db: Database, old: Sequence[sa.Row[Any]], new: Sequence[dict[str, Any]]) -> bool:
    """Swap rows of `stored_blobs` for packs, unless something else has packed or erased one meanwhile."""
    with db.write("telemetry") as connection:
        for age, table in enumerate((packs, chunks)):
            # SQLite uses a deleted row's id again, so the id alone does not say that it is the same row.
            same = table.delete().where(
                table.c.id == sa.bindparam("old_id"),
                table.c.stream == sa.bindparam("old_stream"),
                sa.func.length(table.c.data) == sa.bindparam("old_length"),
            )
            rows = [
                {"old_id": row.id, "old_stream": row.stream, "old_length": len(row.data)}
                for row in old
                if row.age == age
            ]
            if rows and connection.execute(same, rows).rowcount != len(rows):
                connection.rollback()
                return False
        if new:
            connection.execute(packs.insert(), new)
    return True


def new_pack(
    signal: int, old: Sequence[sa.Row[Any]], records: list[Any], compressor: Compressor
) -> dict[str, Any]:
    records.sort(key=attrgetter("start_ns" if signal == SPANS else "at_ns"))
    arrived_at = max(row.arrived_at for row in old)
    return {"stream": old[0].stream, "signal": signal, "arrived_at": arrived_at, **compressor.pack(records)}


class _Embedded(Engine[R]):
    name = "embedded"
    can_erase = True
    signal: ClassVar[int]

    def __init__(self, host: Host) -> None:
        self._now = host.now
        self._db = host.shared(database_of)

    def check(self) -> None:
        self.changes(1)

    def read(self, query: Query) -> Found[R]:
        with self._db.read() as connection:
            stored = stored_blobs(connection, self.signal, query.streams)
        decompressor = zstandard.ZstdDecompressor()
        streams = (unpack(self.signal, [row.data for row in rows], decompressor) for rows in stored.values())
        return Found([record for records in streams for record in records])

    def write(self, streams: Mapping[str, list[R]]) -> list[str]:
        compressor, shared = Compressor(QUICK), {"signal": self.signal, "arrived_at": self._now()}
        rows = [
            {"stream": stream, **shared, **compressor.pack(records)} for stream, records in streams.items()
        ]
        with self._db.write() as connection:
            insert_many(connection, _NEW_CHUNKS, rows)
            connection.execute(
                marks.insert(), {"signal": self.signal, "streams": msgspec.msgpack.encode(list(streams))}
            )
        return []

    def changes(self, limit: int) -> list[Change]:
        with self._db.read() as connection:
            rows = connection.execute(_MARKS.limit(limit), {"signal": self.signal})
            return [Change(id, msgspec.msgpack.decode(streams)) for id, streams in rows]

    def sizes(self, streams: Sequence[str]) -> dict[str, int]:
        found: Counter[str] = Counter()
        with self._db.read() as connection:
            for stream, size in connection.execute(_SIZES, {"streams": streams, "signal": self.signal}).all():
                found[stream] += int(size)
        return found

    def acknowledge(self, changes: Sequence[Change]) -> None:
        with self._db.write() as connection:
            connection.execute(marks.delete().where(among(marks.c.id, [change.id for change in changes])))

    def erase(self, streams: Sequence[str], doomed: Callable[[str, R], bool]) -> None:
        compressor, decompressor = Compressor(TIGHT), zstandard.ZstdDecompressor()
        while True:
            with self._db.read() as connection:
                stored = stored_blobs(connection, self.signal, streams)
            old, new = [], []
            for stream, rows in stored.items():
                records = unpack(self.signal, [row.data for row in rows], decompressor)
                kept = [record for record in records if not doomed(stream, record)]
                if len(kept) < len(records):
                    old += rows
                    new += [new_pack(self.signal, rows, kept, compressor)] if kept else []
            if not old:
                return
            if replace_blobs(self._db, old, new):
                give_back_space(self._db)
                return

    def streams(self, prefix: str, before: datetime) -> list[str]:
        both = sa.union_all(
            *(
                sa.select(table.c.stream, table.c.arrived_at).where(
                    # As a range, which SQLite can look up in the index. Postgres may collate otherwise.
                    table.c.stream.startswith(prefix)
                    if self._db.is_postgres
                    else table.c.stream.between(prefix, prefix + chr(sys.maxunicode))
                )
                for table in (packs, chunks)
            )
        ).subquery()
        old = (
            sa.select(both.c.stream).group_by(both.c.stream).having(sa.func.max(both.c.arrived_at) <= before)
        )
        with self._db.read() as connection:
            return list(connection.scalars(old))


class EmbeddedTraces(_Embedded[Span], TraceEngine):
    signal = SPANS

    def stored_bytes(self) -> int:
        """Logs are counted here too, since they share the file."""
        if not self._db.is_postgres:
            return used_bytes(self._db)
        sums = (sa.select(sa.func.sum(sa.func.length(table.c.data))) for table in (packs, chunks))
        with self._db.read() as connection:
            return sum(connection.scalar(query) or 0 for query in sums)


class EmbeddedLogs(_Embedded[Log], LogEngine):
    signal = LOGS
