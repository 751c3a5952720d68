"""Tests a column against a list that travels as one parameter.

`IN (?, ?, …)` is another statement for each length, which SQLite must plan again and psycopg parse again,
and it has a limit.
"""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from superwitness.text import write_json


class _List(sa.TypeDecorator[Any]):
    impl = sa.types.NullType
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> Any:
        return write_json(list(value)).decode() if dialect.name == "sqlite" else list(value)


class _Among(FunctionElement[bool]):
    type = sa.Boolean()
    inherit_cache = True


@compiles(_Among)
def _on_sqlite(among: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in among.clauses)
    return f"{column} IN (SELECT value FROM json_each({values}))"


@compiles(_Among, "postgresql")
def _on_postgres(among: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in among.clauses)
    return f"{column} = ANY({values})"


def among(column: sa.ColumnElement[Any], values: Iterable[str] | Iterable[int]) -> sa.ColumnElement[bool]:
    """`column.in_(values)`, for any number of texts or integers."""
    return _Among(column, sa.bindparam(None, list(values), _List())).as_comparison(1, 2)


def among_given(column: sa.ColumnElement[Any], parameter: str) -> sa.ColumnElement[bool]:
    """The same in a statement that is built once, and given its list by name each time."""
    return _Among(column, sa.bindparam(parameter, type_=_List())).as_comparison(1, 2)
