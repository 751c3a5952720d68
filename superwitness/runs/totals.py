"""Totals over runs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from itertools import chain, groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import AfterValidator, Field

from superwitness.operations import Context, operation
from superwitness.runs.filters import RunFilter
from superwitness.runs.rollups import add_up_runs
from superwitness.runs.tables import runs
from superwitness.steps.usage import Usage, sum_known
from superwitness.store.bulk import columns_of
from superwitness.store.columns import microseconds, unix_seconds
from superwitness.times import EPOCH, format_time

if TYPE_CHECKING:
    from superwitness.host import Host

_UNIT_S = {"m": 60, "h": 3600, "d": 86400}
_IS_TIMED = runs.c.ended_at >= runs.c.started_at


def width_s(bucket: str) -> int:
    if match := re.fullmatch(r"minute|hour|day|([1-9][0-9]{0,3})([mhd])", bucket):
        return int(match[1] or 1) * _UNIT_S[match[2] or bucket[0]]
    raise ValueError("must be minute, hour or day, or a number of them such as 5m, 6h or 7d")


def _checked(bucket: str) -> str:
    width_s(bucket)
    return bucket


Bucket = Annotated[str, AfterValidator(_checked)]


def bucket_start(bucket: str, number: int) -> str:
    return format_time(EPOCH + timedelta(seconds=number * width_s(bucket)))


class Point(Struct):
    at: str
    runs: int
    failed_runs: int
    usage: Usage


class Stats(Struct):
    runs: int
    failed_runs: int
    usage: Usage
    series: list[Point]
    """One point for each bucket that has runs, oldest first."""


class GetStats(RunFilter):
    bucket: Bucket = Field(
        "day", description="The width of a point, in UTC: `minute`, `hour`, `day`, or such as `6h`."
    )


def _usage(rows: Sequence[Sequence[Any]]) -> Usage:
    """Postgres sums are decimals, and a count over no runs is 0 where tokens are unknown."""
    sums = {name: sum_known(row[3 + n] for row in rows) for n, name in enumerate(Usage.__struct_fields__)}
    values: dict[str, Any] = {
        name: round(n, 12) if name == "usd" else int(n) for name, n in sums.items() if n is not None
    }
    return Usage(**values)


def _counts(rows: Sequence[Sequence[Any]]) -> tuple[int, int, Usage]:
    failed = sum(row[2] for row in rows if row[1] == "failed")
    return int(sum(row[2] for row in rows)), int(failed), _usage(rows)


@operation("GET /v1/stats", grant="read", command="stats")
def get_stats(context: Context, args: GetStats) -> Stats:
    """Count runs, calls, tokens and cost, in all and over time. It takes the filters of the run list."""
    width = width_s(args.bucket)
    rows = sorted(add_up_runs(context.host, args, Usage.__struct_fields__, width), key=itemgetter(0))
    series = [
        Point(bucket_start(args.bucket, index), *_counts(list(same)))
        for index, same in groupby(rows, itemgetter(0))
    ]
    return Stats(*_counts(rows), series)


def duration_us(host: "Host") -> sa.ColumnElement[int]:
    """A run's duration, or null while it is unknown."""
    elapsed = microseconds(runs.c.ended_at.op("-")(runs.c.started_at), postgres=host.db.is_postgres)
    return sa.case((_IS_TIMED, elapsed))


class LatencyPoint(Struct):
    at: str
    runs: int
    p50_ms: float
    p95_ms: float


class Latency(Struct):
    runs: int
    """The runs whose duration is known."""
    p50_ms: float | None
    p95_ms: float | None
    series: list[LatencyPoint]


@operation("GET /v1/stats/latency", grant="read", command="latency")
def get_latency(context: Context, args: GetStats) -> Latency:
    """Give the median and 95th percentile of runs' durations, by nearest rank, in all and over time."""
    host = context.host
    bucket = unix_seconds(runs.c.sort_at, postgres=host.db.is_postgres) // width_s(args.bucket)
    query = sa.select(bucket, duration_us(host)).where(_IS_TIMED, *args.conditions(host))
    # Ranking here takes half the time of either database's window functions.
    buckets: defaultdict[int, list[int]] = defaultdict(list)
    with host.db.read() as connection:
        for number, elapsed in zip(*columns_of(connection, query), strict=True):
            buckets[number].append(elapsed)
    series = [
        LatencyPoint(bucket_start(args.bucket, number), *_ranks(buckets[number]))
        for number in sorted(buckets)
    ]
    if not series:
        return Latency(0, None, None, [])
    return Latency(*_ranks(list(chain.from_iterable(buckets.values()))), series)


def _ranks(durations_us: list[int]) -> tuple[int, float, float]:
    durations_us.sort()
    p50, p95 = (durations_us[(len(durations_us) * percent - 1) // 100] for percent in (50, 95))
    return len(durations_us), p50 / 1000, p95 / 1000
