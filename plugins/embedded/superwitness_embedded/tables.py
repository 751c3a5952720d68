"""Where the engine keeps things. Each write adds chunks; once a stream is quiet they become one pack."""

from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from superwitness.plugin import Host
from superwitness.plugin.store import Database, Serial, UtcTime, table_of

SPANS, LOGS = 0, 1


class _Blob(SQLModel):
    id: int = Field(sa_type=Serial, primary_key=True)
    stream: str
    signal: int
    arrived_at: datetime = Field(sa_type=UtcTime)
    size: int = Field(sa_type=sa.BigInteger)
    """Bytes before compression."""
    data: bytes


class ChunkRow(_Blob, table=True):
    __tablename__ = "telemetry_chunks"


class PackRow(_Blob, table=True):
    __tablename__ = "telemetry_packs"


class MarkRow(SQLModel, table=True):
    __tablename__ = "telemetry_marks"
    id: int = Field(sa_type=Serial, primary_key=True)
    signal: int
    streams: bytes


chunks = table_of(ChunkRow)
packs = table_of(PackRow)
marks = table_of(MarkRow)


def database_of(host: Host) -> Database:
    # A file of its own keeps ingest from holding the lock that verdicts need.
    return host.db if host.db.is_postgres else Database(host.settings.home / "telemetry.db", page_bytes=16384)
