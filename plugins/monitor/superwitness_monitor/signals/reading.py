"""Lists signals, and shows one with its examples and history."""

from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Arguments, Context, Host, operation
from superwitness.plugin.commands import more, table
from superwitness.plugin.judging import WITH_REASONS, verdicts
from superwitness.plugin.operations import Cursor, Limit, paged
from superwitness.plugin.reading import current_ref, runs
from superwitness.plugin.text import clip, format_time
from superwitness_evals.public import subject_page
from superwitness_monitor.fields import show_list
from superwitness_monitor.sifting import catch_up
from superwitness_monitor.signals.model import (
    RANK,
    STATUSES,
    Kind,
    Severity,
    Signal,
    Status,
    at_least,
    find_signal,
    signal_of,
)
from superwitness_monitor.signals.sightings import NEWS_FOR
from superwitness_monitor.signals.wording import without_secrets
from superwitness_monitor.tables import events, examples, signals

MAX_EVENTS = 200


class ListSignals(Arguments):
    status: list[Status] = Field(["open", "acknowledged"], description="By default, open and acknowledged.")
    kind: Kind | None = None
    severity: Severity = Field("low", description="At least this.")
    scope: str | None = Field(None, description="Signals of this project.")
    agent: str | None = Field(None, description="Signals of this agent.")
    rule: str | None = Field(None, description="Signals that this rule raised.")
    ref: str | None = Field(None, description="Signals that this run is an example of.")
    cursor: Cursor = None
    limit: Limit = 50


class Signals(Struct):
    signals: list[Signal]
    counts: dict[str, int]
    """By status, under the other filters."""
    next_cursor: str | None


_show_all = show_list("signals", "id severity status count agent title", "No signals.")


def find_signals(host: Host, args: ListSignals) -> Signals:
    equal = {name: value for name in ("kind", "scope", "agent", "rule") if (value := getattr(args, name))}
    conditions = [
        signals.c.severity.in_(at_least(args.severity)),
        *(signals.c[name] == value for name, value in equal.items()),
    ]
    if args.ref:
        run = sa.select(runs.c.id).where(runs.c.ref == current_ref(args.ref)).scalar_subquery()
        conditions.append(signals.c.id.in_(sa.select(examples.c.signal_id).where(examples.c.run_id == run)))
    query = sa.select(signals).where(*conditions, signals.c.status.in_(args.status))
    query = query.order_by(
        RANK.desc(), (signals.c.last_at > host.now() - NEWS_FOR).desc(), signals.c.count.desc(), signals.c.id
    )
    by_status = sa.select(signals.c.status, sa.func.count()).where(*conditions).group_by(signals.c.status)
    with host.db.read() as connection:
        rows, cursor = paged(connection, query, args.cursor, args.limit)
        counts: dict[str, int] = dict.fromkeys(STATUSES, 0)
        counts.update(connection.execute(by_status).all())
    return Signals([signal_of(row) for row in rows], counts, cursor)


@operation("GET /v1/signals", grant="read", command="signal list", show=_show_all)
def list_signals(context: Context, args: ListSignals) -> Signals:
    """List what is going wrong, grouped by cause: by severity, then the last day's first, then by count."""
    catch_up(context.host)
    return find_signals(context.host, args)


class Example(Struct):
    subject_kind: str | None
    """Null for a regression, a threshold or a gate, which are about no one run."""
    ref: str | None
    page: str | None
    at: str
    step: str | None
    verdict: str | None
    score: float | None
    reason: str | None
    """The verdict's reason or comment as it now stands, less anything that could be a credential."""
    false_positive: bool


class Event(Struct):
    at: str
    actor: str | None
    change: str
    note: str


class SignalDetail(Struct):
    signal: Signal
    examples: list[Example]
    next_cursor: str | None
    history: list[Event]
    """The latest 200 events, oldest first."""


class NamedSignal(Arguments):
    id: str = Field(max_length=64, description="The signal's id, `sig_…`.")


class GetSignal(NamedSignal):
    cursor: Cursor = None
    limit: Limit = 20


def _example(host: Host, row: sa.Row[Any], verdict: sa.Row[*tuple[Any, ...]] | None) -> Example:
    words = verdict and (verdict.reason or verdict.comment)
    return Example(
        row.subject_kind,
        row.ref or None,
        subject_page(host, row.subject_kind, row.ref) if row.subject_kind in ("run", "session") else None,
        format_time(row.at),
        row.step,
        verdict.id if verdict else None,
        row.score,
        clip(without_secrets(words[:2000]), 1000) if words else None,
        row.false_positive,
    )


def _show(answer: dict[str, Any]) -> Any:
    from rich.console import Group

    signal = answer["signal"]
    facts = [
        (name, signal[name]) for name in ("title", "summary", "severity", "status", "scope", "agent", "count")
    ]
    seen = [(each["at"][:19], each["ref"], each["reason"]) for each in answer["examples"]]
    history = [(each["at"][:19], each["change"], each["actor"], each["note"]) for each in answer["history"]]
    return Group(
        table(("", ""), [fact for fact in facts if fact[1]]),
        "",
        table(("Seen", "Example", "Reason"), seen, whole=["Example"]),
        *more(answer),
        "",
        table(("When", "Change", "By", "Note"), history),
    )


@operation("GET /v1/signals/{id}", grant="read", command="signal show ID", show=_show)
def get_signal(context: Context, args: GetSignal) -> SignalDetail:
    """Read a signal with its examples, the newest first, and its history of triage."""
    newest = (
        sa.select(examples)
        .where(examples.c.signal_id == args.id)
        .order_by(examples.c.at.desc(), examples.c.ref, examples.c.occasion)
    )
    latest = sa.select(events).where(events.c.signal_id == args.id).order_by(events.c.id.desc())
    with context.host.db.read() as connection:
        signal = signal_of(find_signal(connection, args.id))
        rows, cursor = paged(connection, newest, args.cursor, args.limit)
        cited = connection.execute(WITH_REASONS.where(verdicts.c.id.in_([row.occasion for row in rows])))
        by_id: dict[str, Any] = {verdict.id: verdict for verdict in cited}
        history = connection.execute(latest.limit(MAX_EVENTS)).all()
    return SignalDetail(
        signal,
        [_example(context.host, row, by_id.get(row.occasion)) for row in rows],
        cursor,
        [Event(format_time(row.at), row.actor, row.change, row.note) for row in reversed(history)],
    )
