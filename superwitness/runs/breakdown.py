"""Totals by agent, model or tool."""

from typing import TYPE_CHECKING, Any, Literal

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.configurations.catalogue import configuration_facets
from superwitness.operations import Context, operation
from superwitness.paging import Cursor, Limit, paged
from superwitness.runs.filters import RunFilter
from superwitness.runs.tables import run_usage, runs
from superwitness.runs.terminal import show_breakdown
from superwitness.runs.totals import duration_us

if TYPE_CHECKING:
    from superwitness.host import Host

MAX_GROUPS = 200


class Share(Struct):
    """`count`, `failed` and `mean_ms` are of runs for an agent, and of calls for a model or a tool."""

    name: str | None
    count: int
    failed: int
    mean_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    usd: float | None
    unpriced_calls: int


class Breakdown(Struct):
    groups: list[Share]
    next_cursor: str | None


class GetBreakdown(RunFilter):
    by: Literal["agent", "model", "tool"] = Field(description="What to group by.")
    cursor: Cursor = None
    limit: Limit = 50


def _sums(table: sa.Table) -> list[Any]:
    tokens = (
        sa.cast(sa.func.sum(table.c[name]), sa.BigInteger) for name in ("input_tokens", "output_tokens")
    )
    return [*tokens, sa.func.sum(table.c.usd)]


def _by_agent(host: "Host") -> sa.Select[*tuple[Any, ...]]:
    facet = configuration_facets.alias("agent")
    return sa.select(
        facet.c.value.label("name"),
        sa.func.count().label("amount"),
        sa.func.count().filter(runs.c.status == "failed"),
        sa.cast(sa.func.avg(duration_us(host)), sa.Double) / 1000,
        *_sums(runs),
        sa.func.sum(runs.c.unpriced_calls),
    ).outerjoin_from(runs, facet, sa.and_(facet.c.name == "agent", facet.c.config_id == runs.c.config_id))


def _by_call(kind: str) -> sa.Select[*tuple[Any, ...]]:
    line = run_usage.c
    # A log that recorded no times has a duration of 0, which is unknown rather than instant.
    timed = sa.func.sum(line.calls).filter(line.duration_ms > 0)
    unpriced = line.unmetered_calls + sa.case((line.usd.is_(None), line.metered_calls), else_=0)
    columns = sa.select(
        line.name,
        sa.func.sum(line.calls).label("amount"),
        sa.func.sum(line.failed_calls),
        sa.func.sum(line.duration_ms) / sa.cast(timed, sa.Float),
        *_sums(run_usage),
        sa.func.sum(unpriced),
    )
    return columns.join_from(runs, run_usage, line.run_id == runs.c.id).where(line.kind == kind)


@operation("GET /v1/stats/breakdown", grant="read", command="breakdown BY", show=show_breakdown)
def get_breakdown(context: Context, args: GetBreakdown) -> Breakdown:
    """Total runs by agent, or calls by model or tool, the busiest first. It takes the run list's filters."""
    host = context.host
    query = _by_agent(host) if args.by == "agent" else _by_call(args.by)
    name, amount = list(query.selected_columns)[:2]
    query = query.where(*args.conditions(host)).group_by(name).order_by(amount.desc(), name)
    with host.db.read() as connection:
        rows, cursor = paged(connection, query, args.cursor, args.limit, MAX_GROUPS)
    return Breakdown([Share(name or None, *figures) for name, *figures in rows], cursor)
