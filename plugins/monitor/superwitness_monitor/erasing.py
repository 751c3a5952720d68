"""Forgets what the monitor derived from a run's words."""

import sqlalchemy as sa

from superwitness.plugin import Host
from superwitness.plugin.store import among
from superwitness.plugin.upkeep import FORGOTTEN, Eraser, Erasure
from superwitness_monitor.signals.raising import HAS_EXAMPLE, drop_signals, withdraw
from superwitness_monitor.tables import (
    MONITOR_LOCK,
    clusterings,
    deliveries,
    events,
    examples,
    run_topics,
    signals,
    topics,
)
from superwitness_monitor.topics.refreshing import TOPICS_LOCK, UNNAMED


def _forget_examples(connection: sa.Connection, erasure: Erasure) -> list[str]:
    """A title is common to all of a signal's examples, so it is erased with the last of them."""
    these = among(examples.c.run_id, erasure.run_ids) | among(
        examples.c.ref, [*erasure.refs, *erasure.sessions]
    )
    # A reviewer's note on one example may quote it.
    about = sa.exists().where(
        these, examples.c.signal_id == events.c.signal_id, events.c.change.endswith(" " + examples.c.ref)
    )
    connection.execute(events.update().where(events.c.note != "", about).values(note=FORGOTTEN))
    emptied = withdraw(connection, these)
    sent = deliveries.c.status == "sent", among(deliveries.c.signal_id, emptied)
    told = connection.scalars(sa.select(deliveries.c.channel).distinct().where(*sent)).all()
    drop_signals(connection, emptied, triaged_too=True)
    # One that was kept for its history when late spans took its last example no longer says whom it quotes.
    orphaned = signals.c.kind.in_(["failure", "finding"]), ~HAS_EXAMPLE
    connection.execute(signals.update().where(*orphaned).values(title=FORGOTTEN))
    return [
        f"The channel {name} was sent the title of a signal that only these runs raised."
        for name in sorted(told)
    ]


def _forget_topics(connection: sa.Connection, erasure: Erasure) -> None:
    left = run_topics.delete().where(among(run_topics.c.run_id, erasure.run_ids))
    if touched := set(connection.scalars(left.returning(run_topics.c.topic_id))):
        name = sa.case((topics.c.renamed, topics.c.name), else_=UNNAMED)
        connection.execute(topics.update().where(topics.c.id.in_(touched)).values(name=name, keywords=[]))
        connection.execute(clusterings.delete())


class MonitorEraser(Eraser):
    name = "monitor"

    def forget(self, host: Host, erasure: Erasure) -> list[str]:
        with host.db.write(TOPICS_LOCK) as connection:
            _forget_topics(connection, erasure)
        with host.db.write(MONITOR_LOCK) as connection:
            return _forget_examples(connection, erasure)
