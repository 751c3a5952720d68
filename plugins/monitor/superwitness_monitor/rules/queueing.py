"""Gives rules their work. The caller's transaction holds `MONITOR_LOCK`."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from superwitness.plugin import Host
from superwitness.plugin.reading import runs
from superwitness_monitor.rules.model import Definition
from superwitness_monitor.rules.sweeping import DONE, SWEEP
from superwitness_monitor.tables import rules, tasks

_AFRESH = ("state", "due_at", "attempts")


def _queue(
    host: Host,
    connection: sa.Connection,
    name: str,
    refs: Iterable[str],
    values: dict[str, object],
    again: sa.ColumnElement[bool],
) -> int:
    """`again` says which of the tasks that the rule has already are to be done afresh."""
    if not (rows := [{"rule": name, "ref": ref, "attempts": 0, **values} for ref in refs]):
        return 0
    new = host.db.insert(tasks)
    changes = {column: new.excluded[column] for column in _AFRESH}
    upsert = new.on_conflict_do_update(index_elements=["rule", "ref"], set_=changes, where=again)
    host.jobs.enqueue(connection, SWEEP.kind, name, key=name)
    return len(connection.execute(upsert.returning(tasks.c.ref), rows).all())


def queue_arrivals(host: Host, connection: sa.Connection, run_ids: Sequence[int]) -> None:
    for row in connection.execute(sa.select(rules).where(rules.c.enabled)).all():
        rule = Definition.model_validate(row.definition)
        # As a column, the selector cannot lead the database away from the primary key.
        query = sa.select(rule.subject, sa.and_(*rule.conditions(host))).where(runs.c.id.in_(run_ids))
        refs = {ref for ref, matches in connection.execute(query) if matches and rule.takes(ref)}
        # A session that goes on is scored again; a run waits longer, or now has something to score.
        again = (
            sa.true() if rule.on == "session" else (tasks.c.state == "waiting") | (tasks.c.state == "skipped")
        )
        _queue(
            host,
            connection,
            row.name,
            refs,
            {"state": "waiting", "due_at": host.now() + rule.quiet_for},
            again,
        )


def queue_backfill(host: Host, connection: sa.Connection, name: str, judge: str, refs: Sequence[str]) -> int:
    """Returns how many of these the scorer's present version has still to score."""
    is_done = sa.or_(*(tasks.c.state == state for state in DONE))
    again = sa.or_(tasks.c.state == "error", is_done & (tasks.c.judge != judge))
    return _queue(host, connection, name, refs, {"state": "backfill", "due_at": host.now()}, again)
