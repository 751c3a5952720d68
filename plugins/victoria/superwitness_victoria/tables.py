"""What is kept in our own database about the records in Victoria."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from superwitness.plugin.store import Json, Serial, UtcTime, table_of


class MarkRow(SQLModel, table=True):
    """Streams that are to be summarised. With a `batch`, not before its `records` can be read."""

    __tablename__ = "victoria_marks"
    id: int = Field(sa_type=Serial, primary_key=True)
    signal: str
    streams: Any = Field(sa_type=Json)
    batch: str | None
    records: int | None
    earliest_ns: int | None = Field(sa_type=sa.BigInteger)
    marked_at: datetime = Field(sa_type=UtcTime)


class PeriodRow(SQLModel, table=True):
    """How many records from other senders a short period had when it was last looked into."""

    __tablename__ = "victoria_periods"
    signal: str = Field(primary_key=True)
    start_ns: int = Field(sa_type=sa.BigInteger, primary_key=True)
    records: int = Field(sa_type=sa.BigInteger)


marks = table_of(MarkRow)
periods = table_of(PeriodRow)
