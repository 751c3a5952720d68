"""Counts sightings into signals. The caller's transaction holds `MONITOR_LOCK`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from superwitness.plugin import Host
from superwitness.plugin.store import among, insert_many
from superwitness.plugin.upkeep import masked
from superwitness_monitor.notifications.delivering import announce
from superwitness_monitor.signals.model import Cause, Sighting
from superwitness_monitor.tables import deliveries, events, examples, signals

MAX_CAUSES = 100
"""Unresolved signals of one kind for one agent. Further causes share one, so that errors cannot flood."""
_INSERT = examples.insert()
HAS_EXAMPLE = sa.exists().where(examples.c.signal_id == signals.c.id)


def note_event(
    host: Host, connection: sa.Connection, id: str, change: str, actor: str | None = None, note: str = ""
) -> None:
    connection.execute(
        events.insert(), {"signal_id": id, "at": host.now(), "actor": actor, "change": change, "note": note}
    )


def _by_signal(
    connection: sa.Connection, sightings: Sequence[Sighting]
) -> dict[str, tuple[Cause, list[Sighting]]]:
    by_cause = defaultdict(list)
    for sighting in sightings:
        by_cause[sighting.cause].append(sighting)
    ids = among(signals.c.id, [cause.id for cause in by_cause])
    known = set(connection.scalars(sa.select(signals.c.id).where(ids)))
    crowds: Counter[tuple[Any, ...]] | None = None
    grouped: dict[str, tuple[Cause, list[Sighting]]] = {}
    for cause, same in by_cause.items():
        if cause.id not in known:
            if crowds is None:
                family = signals.c.kind, signals.c.scope, signals.c.agent, signals.c.rule
                query = sa.select(*family, sa.func.count()).where(signals.c.status != "resolved")
                crowds = Counter(
                    {tuple(row[:4]): row[4] for row in connection.execute(query.group_by(*family))}
                )
            crowd = cause.kind, cause.scope, cause.agent, cause.rule
            crowds[crowd] += 1
            if crowds[crowd] > MAX_CAUSES:
                title = f"Other causes, beyond the {MAX_CAUSES} that have signals"
                cause = Cause(cause.kind, title, cause.scope, cause.agent, cause.rule, cause.severity)
        grouped.setdefault(cause.id, (cause, []))[1].extend(same)
    return grouped


def _unseen(connection: sa.Connection, id: str, sightings: list[Sighting]) -> list[Sighting]:
    by_key = {(sighting.ref, sighting.occasion): sighting for sighting in sightings}
    query = sa.select(examples.c.ref, examples.c.occasion).where(examples.c.signal_id == id)
    for ref, occasion in connection.execute(query.where(among(examples.c.ref, {ref for ref, _ in by_key}))):
        by_key.pop((ref, occasion), None)
    return list(by_key.values())


def _count(host: Host, connection: sa.Connection, id: str, cause: Cause, new: list[Sighting]) -> str | None:
    """Returns the type of the notification that is due, if any is."""
    row = connection.execute(sa.select(signals).where(signals.c.id == id)).first()
    times = [each.at for each in new] + ([row.first_at, row.last_at] if row else [])
    values = {"first_at": min(times), "last_at": max(times), "link": cause.link}
    values |= {"title": masked(host, cause.title), "summary": masked(host, cause.summary)}
    is_news = any(each.is_news for each in new)
    if row is None:
        values |= {name: getattr(cause, name) for name in ("kind", "severity", "scope", "agent", "rule")}
        connection.execute(signals.insert().values(**values, id=id, status="open", count=len(new)))
        note_event(host, connection, id, "opened")
        return "signal.opened" if is_news else None
    reopens = row.status == "resolved" and any(each.is_news and each.at > row.triaged_at for each in new)
    values |= {"count": signals.c.count + len(new), "status": "open" if reopens else row.status}
    connection.execute(signals.update().where(signals.c.id == id).values(values))
    if reopens:
        note_event(host, connection, id, "reopened")
        return "signal.reopened"
    return "signal.recurred" if is_news and row.status == "open" else None


def raise_signals(host: Host, connection: sa.Connection, sightings: Sequence[Sighting]) -> None:
    """A sighting that was counted before is not counted again."""
    if not sightings:
        return
    due = {}
    for id, (cause, same) in _by_signal(connection, sightings).items():
        if new := _unseen(connection, id, same):
            fields = ("ref", "occasion", "subject_kind", "run_id", "step", "score", "at")
            rows = [{name: getattr(each, name) for name in fields} for each in new]
            insert_many(
                connection, _INSERT, [row | {"signal_id": id, "false_positive": False} for row in rows]
            )
            if type := _count(host, connection, id, cause, new):
                due[id] = type
    announce(host, connection, due)


def withdraw(connection: sa.Connection, which: sa.ColumnElement[bool]) -> set[str]:
    """Take examples back. Returns the ids of the signals that are left with none."""
    gone = connection.execute(
        examples.delete().where(which).returning(examples.c.signal_id, examples.c.false_positive)
    ).all()
    for id, count in Counter(row.signal_id for row in gone if not row.false_positive).items():
        connection.execute(signals.update().where(signals.c.id == id).values(count=signals.c.count - count))
    touched = among(signals.c.id, {row.signal_id for row in gone})
    return set(connection.scalars(sa.select(signals.c.id).where(touched, ~HAS_EXAMPLE)))


def drop_signals(connection: sa.Connection, ids: Iterable[str], *, triaged_too: bool = False) -> None:
    """Delete signals that have no examples. One that somebody has worked on stays, for its history."""
    was_triaged = sa.exists().where(events.c.signal_id == signals.c.id, events.c.actor.is_not(None))
    drop = signals.delete().where(among(signals.c.id, ids), sa.true() if triaged_too else ~was_triaged)
    dropped = connection.scalars(drop.returning(signals.c.id)).all()
    connection.execute(events.delete().where(among(events.c.signal_id, dropped)))
    pending = among(deliveries.c.signal_id, dropped), deliveries.c.status == "pending"
    connection.execute(deliveries.delete().where(*pending))
