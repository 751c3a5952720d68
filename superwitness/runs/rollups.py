"""Totals that take no longer to read as runs pile up.

Triggers on `runs` append a row to `run_totals` for each change, negative for what it replaces, so sums
are exact at every commit and no two writers touch one row. A job folds the rows of each hour together.
Money is in whole billionths of a dollar, which a double adds and subtracts exactly.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from superwitness.jobs import Job
from superwitness.runs.filters import RunFilter
from superwitness.runs.tables import runs
from superwitness.steps.usage import Usage
from superwitness.store.columns import unix_seconds
from superwitness.times import EPOCH

if TYPE_CHECKING:
    from superwitness.host import Host

Select = sa.Select[Any]

HOUR = timedelta(hours=1)
_KEYS = ("hour", "origin", "status", "source", "scope_id")
_MAYBE_UNKNOWN = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens", "usd")
_AMOUNTS = (
    "runs",
    *("nano_usd" if name == "usd" else name for name in Usage.__struct_fields__),
    *(f"with_{name}" for name in _MAYBE_UNKNOWN),
)
_FILTERS_NOT_KEPT = RunFilter.model_fields.keys() - {"origin", "status", "source", "scope", "since", "until"}
_FOLD_AFTER_ROWS = 200

totals = sa.table(
    "run_totals",
    sa.column("id", sa.BigInteger),
    sa.column("folded", sa.Boolean),
    sa.column("hour", sa.BigInteger),
    *(sa.column(name, sa.Text) for name in _KEYS[1:]),
    *(sa.column(name, sa.Double if name == "nano_usd" else sa.BigInteger) for name in _AMOUNTS),
)


def _sum_of_totals(name: str) -> sa.ColumnElement[Any]:
    total = sa.func.sum(totals.c.nano_usd) / 1e9 if name == "usd" else sa.func.sum(totals.c[name])
    return sa.case((sa.func.sum(totals.c[f"with_{name}"]) > 0, total)) if name in _MAYBE_UNKNOWN else total


_FROM_TOTALS = {name: _sum_of_totals(name) for name in ("runs", *Usage.__struct_fields__)}
_FROM_RUNS = {name: sa.func.count() if name == "runs" else sa.func.sum(runs.c[name]) for name in _FROM_TOTALS}


def _whole_hours(wanted: RunFilter) -> tuple[int | None, int | None]:
    first = -((EPOCH - wanted.since) // HOUR) if wanted.since else None
    return first, (wanted.until - EPOCH) // HOUR if wanted.until else None


def _at(hour: int) -> datetime:
    # The hour after a time late in the year 9999 is past what a datetime can hold.
    return EPOCH + min(hour * HOUR, datetime.max.replace(tzinfo=UTC) - EPOCH)


@lru_cache(64)
def _sums(amounts: tuple[str, ...], bucket_s: int | None, postgres: bool) -> tuple[Select, Select]:
    """The same question of `runs` and of `run_totals`."""

    def grouped(table: Any, sums: dict[str, Any], at: Any, width: int | None) -> Select:
        bucket = [at // sa.literal_column(str(width), sa.Integer)] if width else []
        columns = (sums[name] for name in ("runs", *amounts))
        # To spare itself a sort, SQLite would read the runs in the order of their index of statuses.
        status = table.c.status + sa.literal_column("''", sa.Text)
        query = sa.select(*bucket or [sa.literal_column("0")], status, *columns)
        return query.group_by(*bucket, status)

    return (
        grouped(runs, _FROM_RUNS, unix_seconds(runs.c.sort_at, postgres=postgres), bucket_s),
        grouped(totals, _FROM_TOTALS, totals.c.hour, bucket_s and bucket_s // 3600),
    )


def add_up_runs(
    host: "Host",
    wanted: RunFilter,
    amounts: Sequence[str],
    bucket_s: int | None = None,
    *,
    by_status: bool = True,
) -> list[Any]:
    """Rows of `(bucket, status, runs, *amounts)`, where a bucket and status may come more than once.

    `amounts` are fields of `Usage`. A bucket is counted from 1970, and is 0 without `bucket_s`.
    """
    of_runs, of_totals = _sums(tuple(amounts), bucket_s, host.db.is_postgres)

    def scan(*narrower: sa.ColumnElement[bool]) -> Select:
        return of_runs.where(*wanted.conditions(host, by_status=by_status), *narrower)

    first, end = _whole_hours(wanted)
    others = any(getattr(wanted, name) for name in _FILTERS_NOT_KEPT)
    if others or (bucket_s or 0) % 3600 or (first is not None and end is not None and first >= end):
        queries = [scan()]
    else:
        kept: list[sa.ColumnElement[bool]] = [totals.c.origin.in_(wanted.origin)]
        equal = (totals.c.source, wanted.source), (totals.c.scope_id, wanted.scope)
        kept += [column == value for column, value in equal if value]
        kept += [totals.c.status.in_(wanted.status)] if wanted.status and by_status else []
        queries = []
        # The part of an hour at either end is counted run by run.
        if first is not None:
            kept.append(totals.c.hour >= first)
            queries.append(scan(runs.c.sort_at < _at(first)))
        if end is not None:
            kept.append(totals.c.hour < end)
            queries.append(scan(runs.c.sort_at >= _at(end)))
        queries.append(of_totals.where(*kept))
    with host.db.read() as connection:
        rows: list[Any] = [row for query in queries for row in connection.execute(query).all()]
    return [row for row in rows if row[2]]


def _has_loose_rows(host: "Host") -> bool:
    newest = sa.select(totals.c.folded).order_by(totals.c.id.desc()).limit(_FOLD_AFTER_ROWS)
    with host.db.read() as connection:
        folded = connection.scalars(newest).all()
    return len(folded) == _FOLD_AFTER_ROWS and not any(folded)


def _fold(host: "Host", _payload: None) -> None:
    keys, sums = [totals.c[name] for name in _KEYS], [sa.func.sum(totals.c[name]) for name in _AMOUNTS]
    with host.db.read() as connection:
        # Both statements must see the same rows, though others are being committed.
        if host.db.is_postgres:
            connection.execution_options(isolation_level="REPEATABLE READ")
        host.db.begin(connection, None)
        last = connection.scalar(sa.select(sa.func.max(totals.c.id)))
        loose = totals.alias()
        touched = totals.c.hour.in_(sa.select(loose.c.hour).where(~loose.c.folded)), totals.c.id <= last
        folded = sa.select(sa.true(), *keys, *sums).where(*touched).group_by(*keys).having(sums[0] != 0)
        connection.execute(totals.insert().from_select(["folded", *_KEYS, *_AMOUNTS], folded))
        connection.execute(totals.delete().where(*touched))
        connection.commit()


FOLD = Job("fold-totals", _fold, every=timedelta(seconds=2), when=_has_loose_rows)
