"""Replaces the topics with fresh ones, which keep the ids and names of those that they continue."""

import secrets
from collections import Counter
from typing import Any

import sqlalchemy as sa

from superwitness.plugin import Host, Job
from superwitness.plugin.reading import runs
from superwitness.plugin.store import batched, insert_many
from superwitness_monitor.analyst import Analyst
from superwitness_monitor.tables import clusterings, run_topics, topics
from superwitness_monitor.topics.model import OTHER_ID, Found

TOPICS_LOCK = "topics"
UNNAMED = "Unnamed"
_INSERT = run_topics.insert()
_FORGOTTEN = sa.select(sa.func.count()).where(runs.c.erased == "forgotten")


def _find(host: Host) -> Found:
    from superwitness_monitor.topics.finding import find_topics

    return find_topics(host)


def _heirs(connection: sa.Connection, found: Found) -> dict[int, sa.Row[Any]]:
    """The old topic that each cluster continues: the one that it shares most runs with, if that is many."""
    old = {row.id: row for row in connection.execute(sa.select(topics))}
    were = connection.execute(sa.select(run_topics.c.run_id, run_topics.c.topic_id))
    pairs = [(found.placed[run][0], topic) for run, topic in were if run in found.placed]
    new_sizes, old_sizes = Counter(label for label, _ in pairs), Counter(topic for _, topic in pairs)
    heirs: dict[int, sa.Row[Any]] = {}
    for (label, topic), shared in Counter(pairs).most_common():
        is_many = 3 * shared >= max(new_sizes[label], old_sizes[topic])
        if is_many and label in found.keywords and label not in heirs and topic in old:
            heirs[label] = old.pop(topic)
    return heirs


def _name(words: list[str], taken: set[str]) -> str:
    names = (", ".join(words[:count]).capitalize() for count in range(3, 9))
    name = next((name for name in names if name and name not in taken), UNNAMED)
    taken.add(name)
    return name


def _store(host: Host, connection: sa.Connection, found: Found, last_run: int) -> None:
    heirs = _heirs(connection, found)
    kept = {label: heir for label, heir in heirs.items() if heir.renamed or heir.name != UNNAMED}
    taken = {heir.name for heir in kept.values()}
    made = {
        label: {
            "id": heirs[label].id if label in heirs else f"top_{secrets.token_hex(6)}",
            "name": kept[label].name if label in kept else _name(words, taken),
            "renamed": label in kept and kept[label].renamed,
            "keywords": words,
        }
        for label, words in found.keywords.items()
    }
    for table in (topics, run_topics, clusterings):
        connection.execute(table.delete())
    if made:
        connection.execute(topics.insert(), list(made.values()))
    for some in batched(found.placed.items(), 10_000):
        rows = [
            {"run_id": run, "topic_id": made[label]["id"] if label in made else OTHER_ID, "x": x, "y": y}
            for run, (label, x, y) in some
        ]
        insert_many(connection, _INSERT, rows)
    connection.execute(
        clusterings.insert().values(
            last_run=last_run, method=found.method, note=found.note, made_at=host.now()
        )
    )


def refresh(host: Host, _payload: None = None) -> None:
    while True:
        with host.db.read() as connection:
            last_run, forgotten = (
                connection.scalar(sa.select(sa.func.max(runs.c.id))),
                connection.scalar(_FORGOTTEN),
            )
        found = host.shared(Analyst).run(_find)
        with host.db.write(TOPICS_LOCK) as connection:
            # The words of a run that was forgotten meanwhile must not name a topic.
            if connection.scalar(_FORGOTTEN) == forgotten:
                return _store(host, connection, found, last_run or 0)


REFRESH = Job("refresh-topics", refresh)
