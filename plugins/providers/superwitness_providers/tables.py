"""Stored providers, what was spent, and cached replies."""

from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from superwitness.plugin.store import UtcTime, table_of


class ProviderRow(SQLModel, table=True):
    __tablename__ = "providers"
    name: str = Field(primary_key=True)
    kind: str
    url: str | None
    sealed_key: str | None
    default_model: str | None
    updated_by: str
    updated_at: datetime = Field(sa_type=UtcTime)


class SpendingRow(SQLModel, table=True):
    __tablename__ = "model_spending"
    day: str = Field(primary_key=True)
    model: str = Field(primary_key=True)
    calls: int
    unpriced_calls: int
    usd: float


class CacheRow(SQLModel, table=True):
    """A reply may quote a run. Any row may be deleted at any time."""

    __tablename__ = "model_cache"
    key: str = Field(primary_key=True)
    value: bytes = Field(sa_type=sa.LargeBinary)
    created_at: datetime = Field(sa_type=UtcTime)


providers = table_of(ProviderRow)
model_spending = table_of(SpendingRow)
model_cache = table_of(CacheRow)
