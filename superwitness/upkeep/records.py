"""Takes some runs' spans and logs out of the engines, and leaves those of runs that share their streams."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from superwitness.errors import source_refusal
from superwitness.hooks.dispatch import Outcome
from superwitness.runs.gathering import gather
from superwitness.runs.pieces import Piece, PieceKey
from superwitness.summaries.making import READ_TIMEOUT_S
from superwitness.telemetry.engines import SESSION_STREAM, Engine, Query
from superwitness.telemetry.records import Log, Span
from superwitness.telemetry.tombstones import Doomed, Place, fingerprint

if TYPE_CHECKING:
    from superwitness.host import Host


def engines_of(host: "Host", *, erasing: bool) -> list[Engine[Any]]:
    """The engines that can erase, or those that cannot."""
    engines: list[Engine[Any] | None] = [host.trace_engine, host.log_engine]
    return [engine for engine in engines if engine and engine.can_erase == erasing]


def outside_engines(host: "Host") -> list[str]:
    """The names of the engines whose records this server can neither erase nor back up."""
    return list(dict.fromkeys(engine.name for engine in engines_of(host, erasing=False)))


def streams_by_ref(rows: Sequence[sa.Row[Any]]) -> dict[str, list[str]]:
    return {row.ref: [stream for stream, _, _ in row.pieces or ()] for row in rows}


def read_pieces(host: "Host", streams: set[str]) -> list[Piece]:
    gathered = gather(host, Query(sorted(streams)), READ_TIMEOUT_S)
    gathered.require("traces", "logs")
    return gathered.pieces


def illegible(host: "Host", streams: set[str], pieces: Sequence[Piece]) -> set[str]:
    """The sessions that cannot be cut into runs, because the dialect that filed them is off."""
    if outside_engines(host) or all(piece.stream in streams for piece in pieces):
        return set()
    return {name for name in streams if name.startswith(SESSION_STREAM)} - {piece.stream for piece in pieces}


def doom(keys: set[PieceKey], pieces: Sequence[Piece], *, and_later: bool) -> Doomed:
    """The records of the pieces with these keys. `and_later` adds what may yet join a trace of theirs."""
    chosen: defaultdict[Place, set[bytes]] = defaultdict(set, {key[:2]: set() for key in keys})
    shared = set()
    for piece in pieces:
        if piece.key in keys:
            records: list[Span | Log] = [*piece.telemetry.spans, *piece.telemetry.logs]
            chosen[piece.key[:2]].update(map(fingerprint, records))
        else:
            shared.add(piece.key[:2])
    # A session goes on to other runs.
    whole = {place for place in chosen if place not in shared and not place[0].startswith(SESSION_STREAM)}
    return Doomed({place: None if and_later and place in whole else some for place, some in chosen.items()})


def erase_records(host: "Host", doomed: Doomed) -> None:
    for engine in engines_of(host, erasing=True) if doomed.streams else ():
        outcome: Outcome[None] = host.dispatcher.call(
            engine, engine.erase, doomed.streams, doomed, timeout_s=READ_TIMEOUT_S
        )
        if outcome.failed:
            raise source_refusal(engine.name, outcome.status)
