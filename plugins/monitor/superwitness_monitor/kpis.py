"""How healthy the fleet is against the period before."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import AfterValidator, Field

from superwitness.plugin import Arguments, Context, Host, operation
from superwitness.plugin.commands import table
from superwitness.plugin.configurations import Selector
from superwitness.plugin.judging import IS_CURRENT, verdicts
from superwitness.plugin.operations import RunFilter, Time
from superwitness.plugin.quality import worth
from superwitness.plugin.reading import FINISHED, current_ref, get_breakdown, get_latency, get_stats, runs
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
_IS_TROUBLED = runs.c.id.in_(TROUBLE)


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


def _downvotes(host: Host, chosen: dict[str, Any]) -> tuple[int, int]:
    turn = runs.alias("turn")
    last_turn = (
        sa.select(turn.c.ref)
        .where(turn.c.session_id == verdicts.c.subject_ref)
        .order_by(turn.c.sort_at.desc())
        .limit(1)
    )
    voted_on = sa.case(
        (verdicts.c.subject_kind == "session", last_turn.scalar_subquery()),
        else_=current_ref(verdicts.c.subject_ref),
    )
    votes = (
        sa.select(verdicts.c.value, voted_on.label("ref"))
        .where(verdicts.c.basis == "vote", IS_CURRENT)
        .subquery()
    )
    in_window = sa.select(sa.and_(*RunFilter.model_validate(chosen).conditions(host))).where(
        runs.c.ref == votes.c.ref
    )
    with host.db.read() as connection:
        scores = [
            worth(value, {})
            for value in connection.scalars(sa.select(votes.c.value).where(in_window.scalar_subquery()))
        ]
    return sum(score < 0.5 for score in scores if score is not None), len(scores) - scores.count(None)


def _figures(context: Context, chosen: dict[str, Any], *, timed: bool) -> dict[str, tuple[float | None, int]]:
    host, stats = context.host, get_stats(context, **chosen, status=list(FINISHED))
    troubled = sa.select(sa.func.count()).where(
        _IS_TROUBLED, runs.c.status != "failed", *finished(host, chosen)
    )
    tools = sa.select(sa.func.sum(runs.c.failed_tool_calls)).where(*finished(host, chosen))
    with host.db.read() as connection:
        unhealthy = stats.failed_runs + (connection.scalar(troubled) or 0)
        failed_calls = connection.scalar(tools) or 0
    shares = {
        "health_rate": (stats.runs - unhealthy, stats.runs),
        "failure_rate": (stats.failed_runs, stats.runs),
        "tool_failure_rate": (failed_calls, stats.usage.tool_calls),
        "downvote_share": _downvotes(host, chosen),
    }
    latency = get_latency(context, **chosen, bucket="9999d") if timed else None
    return {name: (int(part) / whole if whole else None, whole) for name, (part, whole) in shares.items()} | {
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


def _trend(host: Host, chosen: dict[str, Any]) -> list[Point]:
    since: datetime | None = chosen["since"]
    width = (
        3600 if since and (chosen["until"] or host.now()) - since <= timedelta(days=2, minutes=1) else 86400
    )
    bucket = unix_seconds(runs.c.sort_at, postgres=host.db.is_postgres) // sa.literal_column(
        str(width), sa.Integer
    )
    failed = runs.c.status == "failed"
    query = sa.select(
        bucket, sa.func.count(), sa.func.count().filter(failed), sa.func.count().filter(failed | _IS_TROUBLED)
    )
    with host.db.read() as connection:
        rows = connection.execute(
            query.where(*finished(host, chosen)).group_by(bucket).order_by(bucket)
        ).all()
    return [
        Point(format_time(from_ns(at * width * 10**9)), count, 1 - bad / count, failures / count)
        for at, count, failures, bad in rows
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
    query = TROUBLE.with_only_columns(signals.c.id, signals.c.title, count).join(
        runs, runs.c.id == examples.c.run_id
    )
    query = query.where(*finished(host, chosen)).group_by(signals.c.id).order_by(count.desc(), signals.c.id)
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
        trend=_trend(host, chosen),
        agents=_failing(context, chosen, "agent"),
        tools=_failing(context, chosen, "tool"),
        signals=_frequent(host, chosen),
    )
