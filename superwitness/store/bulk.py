"""Reads and writes many rows at about the driver's own speed."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlmodel import AutoString

from superwitness.store.columns import UtcTime
from superwitness.text import write_json

_FIT_JSON = (sa.Integer, sa.Float, sa.Boolean, sa.String, AutoString, sa.JSON, UtcTime)


@lru_cache(64)
def _prepared(
    statement: sa.Insert, dialect: sa.Dialect, names: tuple[str, ...]
) -> tuple[str, Sequence[str], dict[str, Callable[[Any], Any]]]:
    compiled = statement.inline().compile(dialect=dialect, column_keys=list(names))
    converters = {
        name: statement.table.c[name].type.dialect_impl(dialect).bind_processor(dialect) for name in names
    }
    return str(compiled), compiled.positiontup or (), {name: how for name, how in converters.items() if how}


@lru_cache(64)
def _from_json(statement: sa.Insert, names: tuple[str, ...]) -> sa.Insert | None:
    """For Postgres, which takes one statement far faster than many: all rows as one parameter."""
    columns = [sa.column(name, statement.table.c[name].type) for name in names]
    if not all(isinstance(column.type, _FIT_JSON) for column in columns):
        return None
    rows = sa.func.json_to_recordset(sa.cast(sa.bindparam("rows", type_=sa.Text), sa.JSON))
    return statement.inline().from_select(names, rows.table_valued(*columns).render_derived(with_types=True))


def insert_many(connection: sa.Connection, statement: sa.Insert, rows: Sequence[Mapping[str, Any]]) -> None:
    """Like `connection.execute(statement, rows)`, which spends more on each value than SQLite does.

    The rows must have the same keys, the statement no values of its own, and an upsert no row twice. Keep
    the statement: it is compiled once.
    """
    if not rows:
        return
    if (
        connection.dialect.name == "postgresql"
        and (whole := _from_json(statement, tuple(rows[0]))) is not None
    ):
        connection.execute(whole, {"rows": write_json(rows).decode()})
        return
    sql, order, converters = _prepared(statement, connection.dialect, tuple(rows[0]))
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    for name, convert in converters.items():
        columns[name] = [None if value is None else convert(value) for value in columns[name]]
    if order:
        connection.exec_driver_sql(sql, list(zip(*(columns[name] for name in order), strict=True)))
    else:
        connection.exec_driver_sql(
            sql, [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        )


def columns_of(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[list[Any]]:
    """An unordered query's result by column. It may hold text, finite numbers and nulls.

    Each column comes as one JSON array, since the driver would give up and retake Python's lock for every
    row, and so crawl while another thread is busy. SQLite writes a fraction with 15 digits.
    """
    gather = sa.func.json_agg if connection.dialect.name == "postgresql" else sa.func.json_group_array
    arrays = (sa.cast(gather(column), sa.Text) for column in query.selected_columns)
    row = connection.execute(query.with_only_columns(*arrays, maintain_column_froms=True)).one()
    return [msgspec.json.decode(array or "[]") for array in row]
