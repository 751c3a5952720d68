"""How healthy the fleet is against the period before."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import AfterValidator, Field

from superwitness.plugin import Arguments, Context, Host, operation
from superwitness.plugin.commands import table
from superwitness.plugin.configurations import Selector
from superwitness.plugin.judging import IS_CURRENT, verdicts
from superwitness.plugin.operations import RunFilter, Time
from superwitness.plugin.quality import JUDGED_REF, worth
from superwitness.plugin.reading import FINISHED, get_breakdown, get_latency, get_stats, runs
from superwitness.plugin.store import unix_seconds
from superwitness.plugin.text import format_time, from_ns, parse_duration
from superwitness_monitor.fields import check_period
from superwitness_monitor.tables import examples, signals

TOP = 10
TROUBLE = (
    sa.select(examples.c.run_id)
    .join(signals, signals.c.id == examples.c.signal_id)
    .where(~examples.c.false_positive, signals.c.kind != "scorer_error")
)


class Window(Arguments):
    window: Annotated[str, AfterValidator(lambda text: text if text == "all" else check_period(text))] = (
        Field("7d", description="How far back to look, such as `24h`, `30d` or `all`.")
    )
    since: Time | None = Field(None, description="In place of `window`, an RFC 3339 time.")
    until: Time | None = Field(None, description="Runs that started before this time.")
    scope: str | None = Field(None, description="Runs of this project.")
    config: Selector | None = Field(None, description="Runs with these facets: `agent=support`.")

    def chosen(self, host: Host) -> dict[str, Any]:
        """As the arguments of a run filter."""
        end, usual = self.until or host.now(), None
        if self.window != "all":
            with suppress(OverflowError):  # It reaches back past the year 1, and so covers everything.
                usual = end - parse_duration(self.window)
        return {"scope": self.scope, "config": self.config, "since": self.since or usual, "until": self.until}


def finished(host: Host, chosen: dict[str, Any]) -> list[sa.ColumnElement[bool]]:
    return RunFilter.model_validate(chosen | {"status": FINISHED}).conditions(host)


class Kpi(Struct):
    value: float | None
    previous: float | None
    """Over the period of the same length that ends where this one begins."""
    change: float | None
    of: int
    """How many runs, calls or votes the value is of."""


def _holds(conditions: list[sa.ColumnElement[bool]], of_run: sa.ColumnElement[bool]) -> sa.ScalarSelect[bool]:
    """Whether one run meets the conditions. In a WHERE, they could lead the database through every run."""
    return sa.select(sa.and_(*conditions)).where(of_run).correlate_except(runs).scalar_subquery()


def _examples(host: Host, chosen: dict[str, Any]) -> sa.Select[Any]:
    """`TROUBLE`, on the chosen runs that have finished."""
    return TROUBLE.where(_holds(finished(host, chosen), runs.c.id == examples.c.run_id))


def _downvotes(host: Host, chosen: dict[str, Any]) -> tuple[int, int]:
    votes = (
        sa.select(verdicts.c.value, JUDGED_REF.label("ref"))
        .where(verdicts.c.basis == "vote", IS_CURRENT)
        .subquery()
    )
    in_window = _holds(RunFilter.model_validate(chosen).conditions(host), runs.c.ref == votes.c.ref)
    with host.db.read() as connection:
        scores = [worth(value, {}) for value in connection.scalars(sa.select(votes.c.value).where(in_window))]
    return sum(score < 0.5 for score in scores if score is not None), len(scores) - scores.count(None)


def _troubled(host: Host, chosen: dict[str, Any]) -> sa.ColumnElement[bool]:
    """The chosen runs that finished without failing, but that a signal has as an example."""
    return runs.c.id.in_(_examples(host, chosen)) & (runs.c.status != "failed")


def _figures(context: Context, chosen: dict[str, Any], *, timed: bool) -> dict[str, tuple[float | None, int]]:
    host, stats = context.host, get_stats(context, **chosen, status=list(FINISHED))
    with host.db.read() as connection:
        troubled = connection.scalars(sa.select(sa.func.count()).where(_troubled(host, chosen))).one()
    shares = {
        "health_rate": (stats.runs - stats.failed_runs - troubled, stats.runs),
        "failure_rate": (stats.failed_runs, stats.runs),
        "tool_failure_rate": (stats.usage.failed_tool_calls, stats.usage.tool_calls),
        "downvote_share": _downvotes(host, chosen),
    }
    latency = get_latency(context, **chosen, bucket="9999d") if timed else None
    return {name: (part / whole if whole else None, whole) for name, (part, whole) in shares.items()} | {
        "runs": (stats.runs, stats.runs),
        "p95_ms": (latency.p95_ms, latency.runs) if latency else (None, 0),
    }


def headline(context: Context, args: Window, *, timed: bool = True) -> dict[str, Kpi]:
    chosen, before = args.chosen(context.host), {}
    end = args.until or context.host.now()
    if (since := chosen["since"]) and from_ns(0) < since < end:
        earlier = {
            "since": since - min(end - since, since - from_ns(0)),
            "until": since,
        }
        before = _figures(context, chosen | earlier, timed=timed)
    return {
        name: Kpi(value, previous, None if value is None or previous is None else value - previous, of)
        for name, (value, of) in _figures(context, chosen, timed=timed).items()
        for previous in [before.get(name, (None, 0))[0]]
    }


class Point(Struct):
    at: str
    runs: int
    health_rate: float
    failure_rate: float


class Failing(Struct):
    name: str | None
    failed: int
    of: int


class FrequentSignal(Struct):
    id: str
    title: str
    runs: int


class Kpis(Struct, kw_only=True):
    runs: Kpi
    """Runs that have finished. The rates are of these."""
    health_rate: Kpi
    """The share that did not fail, and that no signal has as an example."""
    failure_rate: Kpi
    tool_failure_rate: Kpi
    downvote_share: Kpi
    p95_ms: Kpi
    trend: list[Point]
    """By the hour for up to two days, else by the day, in UTC."""
    agents: list[Failing]
    tools: list[Failing]
    signals: list[FrequentSignal]


def _trend(context: Context, chosen: dict[str, Any]) -> list[Point]:
    host, since = context.host, chosen["since"]
    is_short = since and (chosen["until"] or host.now()) - since <= timedelta(days=2, minutes=1)
    bucket, width_s = ("hour", 3600) if is_short else ("day", 86400)
    number = unix_seconds(runs.c.sort_at, postgres=host.db.is_postgres) // width_s
    with host.db.read() as connection:
        numbers = Counter(connection.scalars(sa.select(number).where(_troubled(host, chosen))))
    troubled = {format_time(from_ns(number * width_s * 10**9)): count for number, count in numbers.items()}
    return [
        Point(
            point.at,
            point.runs,
            health_rate=1 - (point.failed_runs + troubled.get(point.at, 0)) / point.runs,
            failure_rate=point.failed_runs / point.runs,
        )
        for point in get_stats(context, **chosen, status=list(FINISHED), bucket=bucket).series
    ]


def _failing(context: Context, chosen: dict[str, Any], by: str) -> list[Failing]:
    groups, cursor = [], None
    while True:
        page = get_breakdown(context, **chosen, by=by, limit=200, cursor=cursor)
        groups += [Failing(group.name, group.failed, group.count) for group in page.groups if group.failed]
        if not (cursor := page.next_cursor):
            return sorted(groups, key=lambda group: -group.failed)[:TOP]


def _frequent(host: Host, chosen: dict[str, Any]) -> list[FrequentSignal]:
    count = sa.func.count(examples.c.run_id.distinct())
    query = _examples(host, chosen).with_only_columns(signals.c.id, signals.c.title, count)
    query = query.group_by(signals.c.id).order_by(count.desc(), signals.c.id)
    with host.db.read() as connection:
        return [FrequentSignal(*row) for row in connection.execute(query.limit(TOP))]


def percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def _show_kpis(kpis: dict[str, Any]) -> Any:
    rows = [
        (
            name.replace("_", " "),
            *(
                percent(value) if name.endswith(("rate", "share")) else value
                for value in (kpi["value"], kpi["previous"])
            ),
            kpi["of"],
        )
        for name, kpi in kpis.items()
        if isinstance(kpi, dict)
    ]
    return table(("KPI", "Now", "Before", "Of"), rows)


@operation("GET /v1/kpis", grant="read", command="kpis", show=_show_kpis)
def get_kpis(context: Context, args: Window) -> Kpis:
    """Give health, failures, downvotes and latency against the period before, and what fails most."""
    host, chosen = context.host, args.chosen(context.host)
    return Kpis(
        **headline(context, args),
        trend=_trend(context, chosen),
        agents=_failing(context, chosen, "agent"),
        tools=_failing(context, chosen, "tool"),
        signals=_frequent(host, chosen),
    )
