"""Limits on what runs may cost, and on how often they may fail."""

from typing import Any, Literal, Self
from urllib.parse import urlencode

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field, model_validator

from superwitness.plugin import Arguments, Context, Host, Refusal, operation
from superwitness.plugin.access import OWNER, require_administrator
from superwitness.plugin.commands import dollars
from superwitness.plugin.configurations import Selector
from superwitness.plugin.operations import invalid
from superwitness.plugin.quality import mean_of
from superwitness.plugin.reading import FINISHED, get_stats
from superwitness.plugin.text import format_time, parse_duration, plural, to_ns
from superwitness_evals.public import Name
from superwitness_monitor.fields import Deleted, Period, show_list
from superwitness_monitor.signals.model import Cause, Severity, Sighting
from superwitness_monitor.signals.raising import raise_signals
from superwitness_monitor.tables import MONITOR_LOCK, thresholds


class Threshold(Struct, kw_only=True):
    name: str
    metric: str
    above: float
    window: str
    scope: str | None
    config: str | None
    severity: Severity
    value: float | None = None
    """Over the window that ends now."""
    runs: int = 0
    crossed: bool = False
    sentence: str = ""


def _measure(host: Host, row: sa.Row[Any]) -> Threshold:
    limit = Threshold(name=row.name, **row.definition)
    chosen = {
        "scope": limit.scope,
        "config": limit.config,
        "since": host.now() - parse_duration(limit.window),
    }
    stats = get_stats(
        Context(host, OWNER), **chosen, status=[] if limit.metric == "spend" else list(FINISHED)
    )
    limit.runs, lately = stats.runs, f"in the last {limit.window}"
    if limit.metric == "spend":
        limit.value = stats.usage.usd
        limit.crossed = (limit.value or 0) > limit.above
        unpriced = (
            f", and {plural(count, 'call')} had no price" if (count := stats.usage.unpriced_calls) else ""
        )
        limit.sentence = (
            f"{plural(stats.runs, 'run')} {lately} cost {dollars(limit.value) or 'nothing known'}{unpriced}."
        )
    elif stats.runs:
        limit.value = stats.failed_runs / stats.runs
        # One failure in two runs is not a rate of 50%: the whole interval must be over the limit.
        limit.crossed = limit.value > limit.above and (
            mean_of([1] * stats.failed_runs + [0] * (stats.runs - stats.failed_runs)).interval[0]
            > limit.above
        )
        limit.sentence = (
            f"{stats.failed_runs:,} of {plural(stats.runs, 'run')} {lately} failed ({limit.value:.1%})."
        )
    return limit


def _measure_all(host: Host, *which: sa.ColumnElement[bool]) -> list[Threshold]:
    with host.db.read() as connection:
        rows = connection.execute(sa.select(thresholds).where(*which).order_by(thresholds.c.name)).all()
    return [_measure(host, row) for row in rows]


def _sighting(host: Host, limit: Threshold) -> Sighting:
    now, window = host.now(), parse_duration(limit.window)
    chosen = {
        "scope": limit.scope,
        "config": limit.config,
        "since": format_time(now - window),
        "until": format_time(now),
    }
    over = f"spend is over {dollars(limit.above)}"
    if limit.metric == "failure_rate":
        over, chosen = f"the failure rate is over {100 * limit.above:g}%", chosen | {"status": "failed"}
    link = f"/runs?{urlencode({name: value for name, value in chosen.items() if value})}"
    title = f"{limit.name}: {over} in {limit.window}"
    cause = Cause(
        "threshold",
        title,
        limit.scope,
        severity=limit.severity,
        summary=limit.sentence,
        link=link,
        key=limit.name,
    )
    # It counts once for each window that it stays crossed.
    return Sighting(
        cause, now, occasion=f"window {limit.window} {int(to_ns(now) / 1e9 // window.total_seconds())}"
    )


def check_thresholds(host: Host, *which: sa.ColumnElement[bool]) -> list[Threshold]:
    measured = _measure_all(host, *which)
    if crossed := [_sighting(host, limit) for limit in measured if limit.crossed]:
        with host.db.write(MONITOR_LOCK) as connection:
            raise_signals(host, connection, crossed)
        host.jobs.wake()
    return measured


class NamedThreshold(Arguments):
    name: Name


class SaveThreshold(NamedThreshold):
    metric: Literal["spend", "failure_rate"]
    above: float = Field(ge=0, le=1e12, description="Dollars, or a share of finished runs such as 0.1.")
    window: Period = Field("1h", description="How far back to look, such as `1h` or `7d`.")
    scope: str | None = Field(None, max_length=200, description="Only runs of this project.")
    config: Selector | None = Field(None, description="Only runs with these facets: `agent=support`.")
    severity: Severity = "high"

    @model_validator(mode="after")
    def _is_a_share(self) -> Self:
        if self.metric == "failure_rate" and self.above >= 1:
            raise invalid("invalid_above", "above: a failure rate is a share under 1, so 10% is 0.1")
        return self


def _show(limit: dict[str, Any]) -> str:
    return (
        f"{limit['name']} is {'crossed' if limit['crossed'] else 'not crossed'}. {limit['sentence']}".strip()
    )


@operation(
    "POST /v1/thresholds/{name}",
    grant="admin",
    authorize=require_administrator,
    command="threshold save NAME METRIC ABOVE",
    show=_show,
)
def save_threshold(context: Context, args: SaveThreshold) -> Threshold:
    """Make or replace a threshold, which raises a signal when spend or the failure rate is above it."""
    host, values = context.host, {"definition": args.model_dump(exclude={"name"})}
    with host.db.write() as connection:
        new = host.db.insert(thresholds).values(name=args.name, **values)
        connection.execute(new.on_conflict_do_update(index_elements=["name"], set_=values))
    return check_thresholds(host, thresholds.c.name == args.name)[0]


class Thresholds(Struct):
    thresholds: list[Threshold]


_show_all = show_list("thresholds", "name metric above crossed sentence", "No thresholds.")


@operation("GET /v1/thresholds", grant="read", command="threshold list", show=_show_all)
def list_thresholds(context: Context) -> Thresholds:
    """List the thresholds, each with its value now."""
    return Thresholds(_measure_all(context.host))


@operation(
    "DELETE /v1/thresholds/{name}",
    grant="admin",
    authorize=require_administrator,
    command="threshold delete NAME",
    show=Deleted.show,
)
def delete_threshold(context: Context, args: NamedThreshold) -> Deleted:
    """Delete a threshold. Its signal stays."""
    with context.host.db.write() as connection:
        if not connection.execute(thresholds.delete().where(thresholds.c.name == args.name)).rowcount:
            raise Refusal(404, "threshold_not_found", f"there is no threshold {args.name}")
    return Deleted(args.name)
