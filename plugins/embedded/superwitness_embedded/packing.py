"""Recompresses a quiet stream's chunks together, so that a resent history is stored about once."""

from datetime import timedelta

import sqlalchemy as sa
import zstandard

from superwitness.plugin import Host, Job
from superwitness.plugin.store import give_back_space
from superwitness_embedded.codec import TIGHT, Compressor, unpack
from superwitness_embedded.engine import new_pack, replace_blobs, stored_blobs
from superwitness_embedded.tables import chunks, database_of

QUIET = timedelta(seconds=30)
_STREAMS_AT_ONCE = 250
_BYTES_AT_ONCE = 16 * 2**20


def _has_old_chunks(host: Host) -> bool:
    with host.shared(database_of).read() as connection:
        oldest = connection.scalar(sa.select(chunks.c.arrived_at).order_by(chunks.c.id).limit(1))
    return oldest is not None and oldest <= host.now() - QUIET


def pack_quiet_streams(host: Host) -> bool:
    """Packs some streams, and returns whether there were any."""
    db = host.shared(database_of)
    old = sa.select(chunks.c.stream).order_by(chunks.c.id).limit(20 * _STREAMS_AT_ONCE)
    quiet = (
        sa.select(chunks.c.stream, chunks.c.signal, sa.func.sum(chunks.c.size))
        .where(chunks.c.stream.in_(old))
        .group_by(chunks.c.stream, chunks.c.signal)
        .having(sa.func.max(chunks.c.arrived_at) <= host.now() - QUIET)
        .order_by(sa.func.min(chunks.c.id))
    )
    chosen: dict[int, list[str]] = {}
    weight = 0
    with db.read() as connection:
        for stream, signal, size in connection.execute(quiet.limit(_STREAMS_AT_ONCE)).all():
            chosen.setdefault(signal, []).append(stream)
            if (weight := weight + size) > _BYTES_AT_ONCE:
                break
    for signal, streams in chosen.items():
        _pack(host, signal, streams)
    return bool(chosen)


def _pack(host: Host, signal: int, streams: list[str]) -> None:
    db = host.shared(database_of)
    with db.read() as connection:
        stored = stored_blobs(connection, signal, streams)
    compressor, decompressor = Compressor(TIGHT), zstandard.ZstdDecompressor()
    new = [
        new_pack(signal, rows, unpack(signal, [row.data for row in rows], decompressor), compressor)
        for rows in stored.values()
    ]
    replace_blobs(db, [row for rows in stored.values() for row in rows], new)


def _run(host: Host, _payload: None) -> timedelta | None:
    if host.workers.submit(pack_quiet_streams).result():
        return timedelta(0)
    give_back_space(host.shared(database_of))
    return None


PACK = Job("pack-telemetry", _run, every=timedelta(seconds=5), when=_has_old_chunks)
