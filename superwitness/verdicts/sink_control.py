"""Shows how far behind each sink is, and moves its place in the outbox."""

from typing import TYPE_CHECKING, Self

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field, model_validator

from superwitness.errors import Refusal
from superwitness.jobs import jobs
from superwitness.operations import Arguments, Context, Time, invalid, operation
from superwitness.times import format_time
from superwitness.verdicts.sinks import DELIVER, position
from superwitness.verdicts.tables import sink_cursors, verdict_outbox, verdicts
from superwitness.verdicts.terminal import show_replayed, show_sinks

if TYPE_CHECKING:
    from superwitness.host import Host

_seq = verdict_outbox.c.seq
_OUTBOX = verdict_outbox.join(verdicts, verdict_outbox.c.verdict_id == verdicts.c.id)


class SinkState(Struct):
    name: str
    waiting: int
    lag_s: float
    """The age of the oldest waiting verdict."""
    next_verdict: str | None
    failures: int
    """Failed tries in a row."""
    last_error: str | None
    retry_at: str | None


class Sinks(Struct):
    sinks: list[SinkState]


def _job_of(name: str) -> sa.ColumnElement[bool]:
    return sa.and_(jobs.c.kind == DELIVER.kind, jobs.c.key == name)


def sink_state(host: "Host", name: str) -> SinkState:
    with host.db.read() as connection:
        ahead = _seq > position(connection, name)
        oldest = sa.select(verdicts.c.id, verdicts.c.created_at).select_from(_OUTBOX).where(ahead)
        first = connection.execute(oldest.order_by(_seq).limit(1)).first()
        waiting = connection.scalar(sa.select(sa.func.count(_seq)).where(ahead)) if first else 0
        failing = connection.execute(sa.select(jobs).where(_job_of(name), jobs.c.failures > 0)).first()
    return SinkState(
        name,
        waiting or 0,
        round(max(0, (host.now() - first.created_at).total_seconds()), 1) if first else 0,
        first.id if first else None,
        failing.failures if failing else 0,
        failing.last_error if failing else None,
        format_time(failing.run_at) if failing else None,
    )


@operation("GET /v1/sinks", grant="admin", command="sinks", show=show_sinks)
def list_sinks(context: Context) -> Sinks:
    """List the verdict sinks, with how far behind each is and why."""
    return Sinks([sink_state(context.host, sink.name) for sink in context.host.verdict_sinks])


class ReplaySink(Arguments):
    name: str
    after: str | None = Field(None, description="Go on from the verdict after the one with this id.")
    since: Time | None = Field(None, description="Go on from the first verdict made at or after this time.")
    all: bool = Field(False, description="Send every verdict again.")

    @model_validator(mode="after")
    def _one_point(self) -> Self:
        if sum(map(bool, (self.after, self.since, self.all))) > 1:
            raise invalid("invalid_replay", "give only one of after, since and all")
        return self


def _place(connection: sa.Connection, args: ReplaySink) -> int:
    if args.after:
        found = connection.scalar(sa.select(_seq).where(verdict_outbox.c.verdict_id == args.after))
        if found is None:
            raise Refusal(404, "verdict_not_found", f"there is no verdict {args.after}")
        return int(found)
    if args.since:
        later = sa.select(sa.func.min(_seq)).select_from(_OUTBOX).where(verdicts.c.created_at >= args.since)
        first = connection.scalar(later)
        return int(first - 1 if first else connection.scalar(sa.select(sa.func.max(_seq))) or 0)
    return 0 if args.all else position(connection, args.name)


@operation("POST /v1/sinks/{name}/replay", grant="admin", command="sinks replay NAME", show=show_replayed)
def replay_sink(context: Context, args: ReplaySink) -> SinkState:
    """Have a sink go on from any point, earlier or later, at once. With no point, only end its backoff.

    A later point skips the verdicts before it.
    """
    host, name = context.host, args.name
    if name not in (names := [sink.name for sink in host.verdict_sinks]):
        raise Refusal(
            404, "sink_not_found", f"there is no sink {name}; set up are: {', '.join(names) or 'none'}"
        )
    with host.db.write() as connection:
        place = {"delivered": _place(connection, args)}
        cursor = host.db.insert(sink_cursors).values(sink=name, **place)
        connection.execute(cursor.on_conflict_do_update(index_elements=["sink"], set_=place))
        connection.execute(jobs.update().where(_job_of(name)).values(failures=0))
        host.jobs.enqueue(connection, DELIVER.kind, name, key=name)
    state = sink_state(host, name)
    host.jobs.wake()
    return state
