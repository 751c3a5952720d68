"""What is kept in our own database about the records in Victoria."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from superwitness.plugin.store import Json, Serial, UtcTime, table_of


class MarkRow(SQLModel, table=True):
    """Streams that are to be summarised."""

    __tablename__ = "victoria_marks"
    id: int = Field(sa_type=Serial, primary_key=True)
    signal: str
    streams: Any = Field(sa_type=Json)
    marked_at: datetime = Field(sa_type=UtcTime)


class HeldRow(SQLModel, table=True):
    """What one write had for one stream. `data` is the records in MessagePack, `size` bytes, under zstd."""

    __tablename__ = "victoria_held"
    stream: str = Field(primary_key=True)
    batch: str = Field(primary_key=True)
    signal: str
    sent_at: datetime = Field(sa_type=UtcTime)
    earliest_ns: int = Field(sa_type=sa.BigInteger)
    latest_ns: int = Field(sa_type=sa.BigInteger)
    records: int
    size: int = Field(sa_type=sa.BigInteger)
    data: bytes


class FiledRow(SQLModel, table=True):
    """Between which times Victoria has filed the records of a stream that we forwarded and hold no longer."""

    __tablename__ = "victoria_filed"
    stream: str = Field(primary_key=True)
    signal: str = Field(primary_key=True)
    earliest_ns: int = Field(sa_type=sa.BigInteger)
    latest_ns: int = Field(sa_type=sa.BigInteger)


class PeriodRow(SQLModel, table=True):
    """How many records from other senders a short period had when it was last looked into."""

    __tablename__ = "victoria_periods"
    signal: str = Field(primary_key=True)
    start_ns: int = Field(sa_type=sa.BigInteger, primary_key=True)
    records: int = Field(sa_type=sa.BigInteger)


marks = table_of(MarkRow)
held = table_of(HeldRow)
filed = table_of(FiledRow)
periods = table_of(PeriodRow)
