"""Remembers which records were forgotten, without their content, so that a resend is not stored."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Self

import msgspec
import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from superwitness.store.columns import table_of
from superwitness.store.database import Database
from superwitness.store.lists import among_given
from superwitness.telemetry.records import KEY_PROJECT, Log, Span

Place = tuple[str, str]
"""A stream, and the project that the sender's key is bound to."""


class TombstoneRow(SQLModel, table=True):
    __tablename__ = "tombstones"
    stream: str = Field(primary_key=True)
    key_project: str = Field(primary_key=True)
    records: bytes | None
    """Fingerprints, for a stream that other runs share. Null stands for every record."""


tombstones = table_of(TombstoneRow)
_OF_STREAMS = sa.select(tombstones).where(among_given(tombstones.c.stream, "streams"))
_ANY = sa.select(tombstones.c.stream).limit(1)


def fingerprint(record: Span | Log) -> bytes:
    """Of nothing that masking changes, so a resend under other settings is still recognised."""
    if isinstance(record, Span):
        identity = f"{record.trace_id} {record.span_id}"
    else:
        identity = f"{record.trace_id} {record.span_id} {record.time_ns} {record.observed_ns} {record.event}"
    return hashlib.blake2b(identity.encode(), digest_size=8).digest()


class Doomed:
    """A choice of records: in each place, all of them or those with certain fingerprints."""

    def __init__(self, places: Mapping[Place, set[bytes] | None]) -> None:
        self.places = places
        self.streams = sorted({stream for stream, _ in places})

    def __call__(self, stream: str, record: Span | Log) -> bool:
        chosen = self.places.get((stream, record.resource.attributes.get(KEY_PROJECT, "")), ())
        return chosen is None or fingerprint(record) in chosen

    @classmethod
    def buried(cls, connection: sa.Connection, streams: Collection[str]) -> Self:
        """What has been forgotten of these streams."""
        # Most stores have forgotten nothing, and this is the ingest path.
        rows = connection.execute(_OF_STREAMS, {"streams": streams}) if connection.scalar(_ANY) else ()
        return cls(
            {
                (stream, project): records and msgspec.msgpack.decode(records, type=set[bytes])
                for stream, project, records in rows
            }
        )

    def bury(self, db: Database) -> None:
        with db.write("tombstones") as connection:
            earlier = self.buried(connection, self.streams).places
            rows = []
            for place, chosen in self.places.items():
                known = earlier.get(place, set())
                packed = None if chosen is None or known is None else msgspec.msgpack.encode(chosen | known)
                rows.append({"stream": place[0], "key_project": place[1], "records": packed})
            new = db.insert(tombstones)
            merge = new.on_conflict_do_update(
                index_elements=["stream", "key_project"], set_={"records": new.excluded.records}
            )
            if rows:
                connection.execute(merge, rows)
