"""Where notifications go, and the log of what was sent."""

from typing import Any, Literal

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Arguments, Context, Refusal, operation
from superwitness.plugin.access import require_administrator
from superwitness.plugin.operations import Cursor, Limit, paged
from superwitness.plugin.outbound import Outbound
from superwitness.plugin.text import format_optional, format_time
from superwitness_evals.public import Name, bare_url
from superwitness_monitor.fields import Deleted, Period, show_list
from superwitness_monitor.notifications.delivering import DELIVER, new_delivery, send
from superwitness_monitor.signals.model import Severity
from superwitness_monitor.tables import MONITOR_LOCK, channels, deliveries, signals
from superwitness_providers.public import seal


class Channel(Struct):
    name: str
    url: str
    """Its host alone, since the rest is often the receiver's secret."""
    format: str
    severity: str
    scope: str | None
    agent: str | None
    throttle: str


def _channel(row: sa.Row[Any]) -> Channel:
    return Channel(row.name, row.shown_url, row.format, row.severity, row.scope, row.agent, row.throttle)


class NamedChannel(Arguments):
    name: Name


def _find(connection: sa.Connection, name: str) -> sa.Row[Any]:
    row = connection.execute(sa.select(channels).where(channels.c.name == name)).first()
    if row is None:
        raise Refusal(404, "channel_not_found", f"there is no channel {name}")
    return row


class SaveChannel(NamedChannel):
    url: str = Field(max_length=2000, description="Where to POST. It is stored encrypted.")
    format: Literal["webhook", "slack"] | None = Field(
        None, description="By default, `slack` for hooks.slack.com and otherwise `webhook`."
    )
    severity: Severity = Field("medium", description="Signals of at least this severity.")
    scope: str | None = Field(None, min_length=1, max_length=200, description="Only this project's signals.")
    agent: str | None = Field(None, min_length=1, max_length=200, description="Only this agent's signals.")
    throttle: Period = Field(
        "1h", description="How long to say nothing more of a signal that keeps recurring."
    )


@operation(
    "POST /v1/channels/{name}",
    grant="admin",
    authorize=require_administrator,
    command="channel save NAME URL",
    show=lambda c: f"{c['name']} is sent signals from {c['severity']} up, in {c['format']} format",
)
def save_channel(context: Context, args: SaveChannel) -> Channel:
    """Make or replace a channel: a signed webhook, or Slack's format, that is told of signals."""
    host, url = context.host, args.url.strip()
    host.shared(Outbound).check(url)
    usual = "slack" if bare_url(url).lower() == "https://hooks.slack.com/…" else "webhook"
    values = args.model_dump(exclude={"url"}) | {"format": args.format or usual}
    values |= {"sealed_url": seal(host, url), "shown_url": bare_url(url)}
    with host.db.write() as connection:
        new = (
            host.db.insert(channels)
            .values(values)
            .on_conflict_do_update(index_elements=["name"], set_=values)
        )
        return _channel(connection.execute(new.returning(channels)).one())


class Channels(Struct):
    channels: list[Channel]


_show_channels = show_list("channels", "name url format severity scope agent throttle", "No channels.")


@operation("GET /v1/channels", grant="admin", command="channel list", show=_show_channels)
def list_channels(context: Context) -> Channels:
    """List the channels that are told of signals."""
    with context.host.db.read() as connection:
        return Channels(
            [_channel(row) for row in connection.execute(sa.select(channels).order_by(channels.c.name))]
        )


@operation(
    "DELETE /v1/channels/{name}",
    grant="admin",
    authorize=require_administrator,
    command="channel delete NAME",
    show=Deleted.show,
)
def delete_channel(context: Context, args: NamedChannel) -> Deleted:
    """Delete a channel and its log."""
    with context.host.db.write(MONITOR_LOCK) as connection:
        _find(connection, args.name)
        connection.execute(channels.delete().where(channels.c.name == args.name))
        connection.execute(deliveries.delete().where(deliveries.c.channel == args.name))
    return Deleted(args.name)


class Delivery(Struct):
    id: str
    """Its `webhook-id`, which is the same on every attempt."""
    channel: str
    type: str
    signal_id: str | None
    title: str | None
    status: str
    attempts: int
    error: str | None
    created_at: str
    tried_at: str | None


_LOG = sa.select(deliveries, signals.c.title).outerjoin(signals, signals.c.id == deliveries.c.signal_id)


def _delivery(row: sa.Row[Any]) -> Delivery:
    values = {name: row._mapping[name] for name in Delivery.__struct_fields__}
    values.update(created_at=format_time(row.created_at), tried_at=format_optional(row.tried_at))
    return Delivery(**values)


def _show_delivery(delivery: dict[str, Any]) -> str:
    return f"{delivery['id']} is {delivery['status']}"


@operation(
    "POST /v1/channels/{name}/test",
    grant="admin",
    authorize=require_administrator,
    command="channel test NAME",
    show=_show_delivery,
)
def try_channel(context: Context, args: NamedChannel) -> Delivery:
    """Send a channel a test message now. It is refused, with the cause, if the receiver does not take it."""
    host = context.host
    with host.db.read() as connection:
        channel = _find(connection, args.name)
    delivery = new_delivery(host, channel.name, "channel.tested", None)
    error, _ = send(host, channel, delivery)
    outcome = {"status": "failed" if error else "sent", "attempts": 1, "error": error, "tried_at": host.now()}
    with host.db.write() as connection:
        connection.execute(deliveries.insert(), delivery | outcome)
        row = connection.execute(_LOG.where(deliveries.c.id == delivery["id"])).one()
    if error:
        raise Refusal(422, "delivery_failed", f"{channel.name}: {error}")
    return _delivery(row)


class ListDeliveries(Arguments):
    channel: Name | None = None
    signal_id: str | None = None
    status: Literal["pending", "sent", "failed"] | None = None
    cursor: Cursor = None
    limit: Limit = 50


class Deliveries(Struct):
    deliveries: list[Delivery]
    next_cursor: str | None


_show_log = show_list("deliveries", "id channel type status attempts title error", "Nothing has been sent.")


@operation("GET /v1/deliveries", grant="admin", command="channel log", show=_show_log)
def list_deliveries(context: Context, args: ListDeliveries) -> Deliveries:
    """List the notifications of the last 30 days, the newest first, with what became of each."""
    equal = args.model_dump(include={"channel", "signal_id", "status"}, exclude_none=True)
    query = _LOG.where(*(deliveries.c[name] == value for name, value in equal.items()))
    query = query.order_by(deliveries.c.created_at.desc(), deliveries.c.id)
    with context.host.db.read() as connection:
        rows, cursor = paged(connection, query, args.cursor, args.limit)
    return Deliveries([_delivery(row) for row in rows], cursor)


class NamedDelivery(Arguments):
    id: str = Field(max_length=64, description="The delivery's id, `msg_…`.")


@operation(
    "POST /v1/deliveries/{id}/retry",
    grant="admin",
    authorize=require_administrator,
    command="channel retry ID",
    show=_show_delivery,
)
def retry_delivery(context: Context, args: NamedDelivery) -> Delivery:
    """Send a notification again, under the same `webhook-id`."""
    host, this = context.host, deliveries.c.id == args.id
    with host.db.write("deliveries") as connection:
        connection.execute(
            deliveries.update().where(this).values(status="pending", attempts=0, due_at=host.now())
        )
        if (row := connection.execute(_LOG.where(this)).first()) is None:
            raise Refusal(404, "delivery_not_found", f"there is no delivery {args.id}")
        host.jobs.enqueue(connection, DELIVER.kind, row.channel, key=row.channel)
    host.jobs.hurry(DELIVER, row.channel)
    return _delivery(row)
