"""Hands what has arrived to signals, rules and the watch. A batch leaves the queue as its effects commit."""

import time
from datetime import timedelta

import sqlalchemy as sa

from superwitness.plugin import Host, Job
from superwitness.plugin.judging import verdict_outbox
from superwitness.plugin.store import batched
from superwitness_evals.public import gates
from superwitness_monitor.rules.queueing import queue_arrivals
from superwitness_monitor.signals.sightings import sight_gates, sight_runs, sight_verdicts
from superwitness_monitor.tables import MONITOR_LOCK, arrivals, marks
from superwitness_monitor.watch.releases import note_runs, stir
from superwitness_monitor.watch.watching import ask_for_watch

_BATCHES = 8
_PAGE = 500
_MOST_S = 5


def _mark(name: str) -> sa.ColumnElement[int]:
    return sa.func.coalesce(sa.select(marks.c.position).where(marks.c.name == name).scalar_subquery(), 0)


_FOLLOWED = {"verdicts": verdict_outbox.c.seq, "gates": gates.c.id}
_IS_BEHIND = sa.select(
    sa.or_(
        sa.select(arrivals.c.id).exists(),
        *(sa.exists().where(column > _mark(name)) for name, column in _FOLLOWED.items()),
    )
)


def _is_behind(host: Host) -> bool:
    with host.db.read() as connection:
        return bool(connection.scalar(_IS_BEHIND))


def _advance(host: Host, connection: sa.Connection, name: str) -> list[int]:
    """The next numbers of a followed table, which count as read once the transaction commits."""
    column = _FOLLOWED[name]
    numbers = list(
        connection.scalars(sa.select(column).where(column > _mark(name)).order_by(column).limit(_PAGE))
    )
    if numbers:
        new = host.db.insert(marks).values(name=name, position=numbers[-1])
        connection.execute(new.on_conflict_do_update(index_elements=["name"], set_={"position": numbers[-1]}))
    return numbers


def _sift_some(host: Host) -> bool:
    """Returns whether more was waiting than one transaction takes."""
    with host.db.write(MONITOR_LOCK, bulk=True) as connection:
        batches = connection.execute(sa.select(arrivals).order_by(arrivals.c.id).limit(_BATCHES)).all()
        connection.execute(arrivals.delete().where(arrivals.c.id.in_([batch.id for batch in batches])))
        agents: set[tuple[str, str]] = set()
        for run_ids in batched(sorted({id for batch in batches for id in batch.run_ids})):
            sight_runs(host, connection, run_ids)
            queue_arrivals(host, connection, run_ids)
            agents |= note_runs(host, connection, run_ids)
        if judged := _advance(host, connection, "verdicts"):
            agents |= sight_verdicts(host, connection, judged)
        if gated := _advance(host, connection, "gates"):
            sight_gates(host, connection, gated)
        if stir(host, connection, agents) or batches:
            ask_for_watch(host, connection)
    host.jobs.wake()
    return len(batches) == _BATCHES or _PAGE in (len(judged), len(gated))


def _sift(host: Host, _payload: None) -> timedelta | None:
    """Runs that arrive meanwhile wait for the next turn, so that under load they are sifted in bulk."""
    deadline = time.monotonic() + _MOST_S
    while _is_behind(host) and _sift_some(host):
        if time.monotonic() > deadline or host.jobs.stopping.is_set():
            return timedelta(0)
    return None


def catch_up(host: Host) -> None:
    """Sift what has come, so that a command which runs with no server gives a current answer."""
    host.summaries.catch_up(0.5)
    _sift(host, None)


SIFT = Job("sift-arrivals", _sift, every=timedelta(seconds=1), when=_is_behind)
