"""Joins a trace that is only a second record of one model call to the run that made the call.

Two instrumentors on one client can put their spans in different traces. They share a response id, or
else a likeness.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from superwitness.runs.gathering import piece_keys
from superwitness.runs.tables import run_aliases, run_calls, runs
from superwitness.store.bulk import insert_many
from superwitness.store.lists import among_given
from superwitness.summaries.observers import Summary
from superwitness.text import number_hash

if TYPE_CHECKING:
    from superwitness.host import Host

# A key starts with its period, so new rows land together at the end of the index. A likeness has an
# odd key.
_PERIOD_NS = 16 * 10**9
_HASH_BITS = 33
_SKEW_NS = 2 * 10**9

_stray, _other = run_calls.alias("stray"), run_calls.alias("other")
_MATCHES = (
    sa.select(_stray.c.run_id, _other.c.run_id)
    .join(_other, sa.and_(_other.c.key == _stray.c.key, _other.c.run_id != _stray.c.run_id))
    .where(
        among_given(_stray.c.key, "keys"),
        _stray.c.alone,
        # Two lone calls that are only alike, as samples of one prompt may be, are two calls.
        sa.or_(~_other.c.alone, sa.and_(_stray.c.key % 2 == 0, _other.c.run_id < _stray.c.run_id)),
        _stray.c.start_ns <= _other.c.end_ns,
        _other.c.start_ns <= _stray.c.end_ns,
        sa.func.coalesce(_stray.c.input_tokens == _other.c.input_tokens, sa.true()),
    )
    .order_by(_other.c.alone, _other.c.run_id)
)


def _calls(summary: Summary) -> Iterator[dict[str, Any]]:
    recording, row = summary.recording, summary.row
    root = recording.root
    alone = bool(
        root and root.kind == "model" and root.trace_id == row["telemetry_id"] and len(recording.steps) == 1
    )
    for step in recording.steps:
        for is_likeness, name in enumerate((step.response_id, step.likeness)):
            if not name:
                continue
            digest = number_hash(f"{row['project']} {name}") % 2**_HASH_BITS & ~1 | is_likeness
            skew = _SKEW_NS if alone else 0
            for period in {max(0, step.start_ns - skew) // _PERIOD_NS, (step.start_ns + skew) // _PERIOD_NS}:
                yield {
                    "key": period << _HASH_BITS | digest,
                    "run_id": summary.id,
                    "input_tokens": step.tokens and step.tokens.input,
                    "start_ns": step.start_ns,
                    "end_ns": step.end_ns,
                    "alone": alone,
                }


def _new_calls(host: "Host") -> sa.Insert:
    return host.db.insert(run_calls).on_conflict_do_nothing()


def adopt_strays(host: "Host", connection: sa.Connection, summaries: Sequence[Summary]) -> None:
    """Runs that gain a stray are left due, and are summarised again straight away."""
    calls = [call for summary in summaries for call in _calls(summary)]
    if not calls:
        return
    insert_many(connection, host.shared(_new_calls), calls)
    for pair in connection.execute(_MATCHES, {"keys": {call["key"] for call in calls}}).all():
        visible = sa.select(runs).where(runs.c.id.in_(pair), runs.c.merged_into.is_(None))
        rows = {row.id: row for row in connection.execute(visible)}
        if len(rows) == 2:
            _adopt(connection, rows[pair[0]], rows[pair[1]], host.now())


def _adopt(connection: sa.Connection, stray: sa.Row[Any], run: sa.Row[Any], now: datetime) -> None:
    pieces = sorted(piece_keys(stray) | piece_keys(run))
    connection.execute(runs.update().where(runs.c.id == run.id).values(pieces=pieces, settle_at=now))
    hide_run(connection, stray.ref, run.ref)


def hide_run(connection: sa.Connection, ref: str, merged_into: str) -> None:
    """Hide a row, and lead each of its names to the run that it has become part of."""
    connection.execute(
        runs.update().where(runs.c.ref == ref).values(merged_into=merged_into, pieces=None, settle_at=None)
    )
    connection.execute(run_aliases.update().where(run_aliases.c.ref == ref).values(ref=merged_into))
    connection.execute(run_aliases.delete().where(run_aliases.c.alias == ref))
    connection.execute(run_aliases.insert().values(alias=ref, ref=merged_into))
