"""Queues notifications with the signals that cause them, and sends them at least once."""

import secrets
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from superwitness.plugin import Host, Job, Refusal
from superwitness.plugin.outbound import CallFailed
from superwitness.plugin.store import among
from superwitness.plugin.text import format_time, parse_duration
from superwitness_monitor.notifications.messages import message
from superwitness_monitor.signals.model import RANK, at_least, signal_of
from superwitness_monitor.tables import channels, deliveries, signals
from superwitness_providers.public import asked_wait_s, post_signed, unseal

TIMEOUT_S = 10
MAX_ATTEMPTS = 12
A_MINUTE = 10
KEPT_FOR = timedelta(days=30)
_MINUTE = timedelta(minutes=1)
_LONGEST_WAIT_S = 3600
_PENDING = deliveries.c.status == "pending"


def new_delivery(host: Host, channel: str, type: str, signal_id: str | None) -> dict[str, Any]:
    now = host.now()
    named = {"id": f"msg_{secrets.token_hex(12)}", "channel": channel, "signal_id": signal_id, "type": type}
    return named | {"status": "pending", "attempts": 0, "created_at": now, "due_at": now}


def _wants(channel: sa.Row[Any], signal: sa.Row[Any]) -> bool:
    # A gate belongs to no project or agent, so every channel hears of it.
    mine = signal.kind == "gate" or (
        channel.scope in (None, signal.scope) and channel.agent in (None, signal.agent)
    )
    return mine and signal.severity in at_least(channel.severity)


def announce(host: Host, connection: sa.Connection, types: Mapping[str, str]) -> None:
    """Queue a message of the given type about each signal, for each channel that is due one."""
    for channel in connection.execute(sa.select(channels)).all() if types else ():
        lately = deliveries.c.created_at > host.now() - parse_duration(channel.throttle)
        told = sa.exists().where(deliveries.c.signal_id == signals.c.id, deliveries.c.channel == channel.name)
        query = sa.select(signals, told.where(_PENDING).label("queued"), told.where(lately).label("told"))
        rows = [
            new_delivery(host, channel.name, types[signal.id], signal.id)
            for signal in connection.execute(query.where(among(signals.c.id, types)))
            if _wants(channel, signal)
            and not (signal.queued or (signal.told and types[signal.id] == "signal.recurred"))
        ]
        if rows:
            connection.execute(deliveries.insert(), rows)
            host.jobs.enqueue(connection, DELIVER.kind, channel.name, key=channel.name)


def send(host: Host, channel: sa.Row[Any], delivery: Mapping[Any, Any]) -> tuple[str | None, float]:
    """What went wrong, if anything, and how long the receiver asked us to wait. Neither quotes the URL."""
    if (url := unseal(host, channel.sealed_url)) is None:
        return "its URL was stored under another SW_SECRET_KEY; save the channel again", 0
    with host.db.read() as connection:
        row = connection.execute(sa.select(signals).where(signals.c.id == delivery["signal_id"])).first()
    if delivery["signal_id"] and row is None:
        return "the signal no longer exists", 0
    at = format_time(delivery["created_at"])
    body = message(host, channel.format, delivery["type"], at, signal_of(row) if row else None)
    try:
        answer = post_signed(host, url, body, TIMEOUT_S, message_id=delivery["id"])
    except (CallFailed, Refusal) as failure:
        return str(failure), 0
    if 200 <= answer.status < 300:
        return None, 0
    return f"the receiver answered {answer.status}", asked_wait_s(answer.headers) or 0


def _next(host: Host, connection: sa.Connection, name: str) -> sa.Row[Any] | timedelta | None:
    """The delivery to try now, or how long until there is one."""
    now, own = host.now(), deliveries.c.channel == name
    first_due = connection.scalar(
        sa.select(deliveries.c.due_at).where(own, _PENDING).order_by(deliveries.c.due_at).limit(1)
    )
    if first_due is None:
        return None
    tried = sa.select(deliveries.c.tried_at).where(own, deliveries.c.tried_at > now - _MINUTE)
    oldest = connection.scalar(tried.order_by(deliveries.c.tried_at.desc()).offset(A_MINUTE - 1).limit(1))
    if (due := max(first_due, oldest + _MINUTE if oldest else now)) > now:
        wait: timedelta = due - now
        return wait
    query = sa.select(deliveries).outerjoin(signals, signals.c.id == deliveries.c.signal_id)
    query = query.where(own, _PENDING, deliveries.c.due_at <= now).order_by(RANK.desc(), deliveries.c.due_at)
    return connection.execute(query.limit(1)).first()


def _deliver(host: Host, name: str) -> timedelta | None:
    while not host.jobs.stopping.is_set():
        with host.db.read() as connection:
            channel = connection.execute(sa.select(channels).where(channels.c.name == name)).first()
            delivery = _next(host, connection, name)
        if channel is None or delivery is None:
            return None
        if isinstance(delivery, timedelta):
            return delivery
        error, asked_s = send(host, channel, delivery._mapping)
        now, attempts, own = host.now(), delivery.attempts + 1, deliveries.c.channel == name
        status = "sent" if error is None else "failed" if attempts >= MAX_ATTEMPTS else "pending"
        later = now + timedelta(seconds=min(_LONGEST_WAIT_S, max(asked_s, 4**delivery.attempts)))
        with host.db.write("deliveries") as connection:
            outcome = {
                "status": status,
                "attempts": attempts,
                "error": error,
                "tried_at": now,
                "due_at": later,
            }
            connection.execute(deliveries.update().where(deliveries.c.id == delivery.id).values(outcome))
            if asked_s:
                connection.execute(
                    deliveries.update().where(own, _PENDING, deliveries.c.due_at < later).values(due_at=later)
                )
            connection.execute(
                deliveries.delete().where(own, ~_PENDING, deliveries.c.due_at < now - KEPT_FOR)
            )
    return timedelta(0)


DELIVER = Job("deliver-notifications", _deliver, concurrency=8)
