"""Column types that behave alike on SQLite and Postgres."""

from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import SQLModel

from superwitness.times import EPOCH, MICROSECOND


class UtcTime(sa.TypeDecorator[datetime]):
    """`timestamptz` on Postgres; on SQLite, microseconds since 1970, which sort and bucket as numbers."""

    impl = sa.DateTime
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> sa.types.TypeEngine[Any]:
        return sa.BigInteger() if dialect.name == "sqlite" else sa.DateTime(timezone=True)

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> Any:
        return (value - EPOCH) // MICROSECOND if value and dialect.name == "sqlite" else value

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return EPOCH + timedelta(microseconds=value) if isinstance(value, int) else value.astimezone(UTC)


# Typed as Any because SQLModel's `sa_type` is annotated for classes though it takes instances.
Json: Any = sa.JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")
# SQLite generates keys only for a column declared exactly INTEGER, which holds 64 bits there.
Serial: Any = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# Not a parameter, so that Postgres can tell that a GROUP BY repeats a selected expression.
_EPOCH = sa.literal_column("'epoch'", sa.Text)


def unix_seconds(column: sa.ColumnElement[Any], *, postgres: bool) -> sa.ColumnElement[int]:
    """A `UtcTime` as whole seconds since 1970."""
    if postgres:
        return sa.cast(sa.func.floor(sa.func.date_part(_EPOCH, column)), sa.BigInteger)
    return sa.type_coerce(column, sa.BigInteger) // sa.literal_column("1000000", sa.BigInteger)


def microseconds(time: sa.ColumnElement[Any], *, postgres: bool) -> sa.ColumnElement[int]:
    """A `UtcTime` as microseconds since 1970, or the difference of two as microseconds."""
    if postgres:
        # `extract` works in decimals, and takes several times as long.
        return sa.cast(sa.func.date_part(_EPOCH, time) * 1_000_000, sa.BigInteger)
    return sa.type_coerce(time, sa.BigInteger)


def table_of(model: type[SQLModel]) -> sa.Table:
    """The table behind a model, for statements that need no object per row."""
    return SQLModel.metadata.tables[str(model.__tablename__)]
