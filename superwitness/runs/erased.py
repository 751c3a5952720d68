"""Runs that have expired or been forgotten: what they say, and what becomes of telemetry that comes later."""

from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from msgspec import structs

from superwitness.runs.recording import Notice
from superwitness.runs.refs import current_ref
from superwitness.runs.tables import run_aliases, runs

if TYPE_CHECKING:
    from superwitness.host import Host
    from superwitness.summaries.placing import Entry

FORGOTTEN = "[forgotten]"
"""What stands in for erased text where a reader should see that there was some."""
FORGOTTEN_NOTICE = Notice("forgotten", "This run was forgotten: its text is erased. Totals and scores stay.")
EXPIRED_NOTICE = Notice("expired", "This run's telemetry has expired. Its summary and verdicts stay.")
FORGET_AGAIN = "forget-again"


def is_forgotten(name: Any) -> sa.ColumnElement[bool]:
    """In SQL, whether a ref or alias (a value or a column) names a forgotten run.

    Work that takes a while, such as a model call, asks this before it stores text.
    """
    row = runs.alias()
    return sa.exists().where(row.c.ref == current_ref(name), row.c.erased == "forgotten")


def has_expired(row: sa.Row[Any]) -> bool:
    """Late records clear `erased`, so that they expire in their turn; the notice stays."""
    return row.erased == "expired" or any(notice["kind"] == "expired" for notice in row.notices or ())


def with_expiry_notice(row: sa.Row[Any]) -> list[Any]:
    others = [notice for notice in row.notices or () if notice["kind"] != "expired"]
    return [*others, structs.asdict(EXPIRED_NOTICE)]


def may_replace(stored: sa.Row[Any] | None, summary: dict[str, Any]) -> bool:
    """A straggler must not replace the summary of an expired run, though a whole resend may."""
    if stored is None or not (stored.erased or has_expired(stored)):
        return True
    counts = ("spans", "model_calls", "tool_calls")
    return stored.erased != "forgotten" and all(summary[name] >= getattr(stored, name) for name in counts)


def _has_remembered_part(ref: str) -> sa.Select[Any]:
    """As when a stray copy of one of its calls has just been merged into it."""
    parts = runs.c.ref.in_(sa.select(run_aliases.c.alias).where(run_aliases.c.ref == ref))
    return sa.select(sa.exists().where(parts, runs.c.erased.is_distinct_from("forgotten")))


def note_late_records(host: "Host", connection: sa.Connection, entry: "Entry") -> None:
    """For a run whose summary stays as it is: see that what has just joined it is erased too."""
    row = entry.row
    if row is None:
        return
    mine = runs.update().where(runs.c.id == row.id)
    grew = bool(entry.pieces) and (entry.heard or len(entry.pieces) > len(row.pieces or ()))
    if grew:
        connection.execute(mine.values(pieces=sorted(entry.pieces), heard_at=host.now()))
    if row.erased == "forgotten":
        if grew or entry.merged_into or connection.scalar(_has_remembered_part(entry.ref)):
            host.jobs.enqueue(connection, FORGET_AGAIN, entry.ref, key=entry.ref)
    elif grew and has_expired(row):
        connection.execute(mine.values(erased=None, notices=with_expiry_notice(row)))
