"""Forgets what was stored here before another engine took over. The core asks only the engines in use."""

import sqlalchemy as sa

from superwitness.plugin import Host
from superwitness.plugin.reading import runs
from superwitness.plugin.store import batched
from superwitness.plugin.upkeep import Eraser, Erasure
from superwitness_embedded.engine import EmbeddedLogs, EmbeddedTraces


class IdleEngineEraser(Eraser):
    name = "embedded"

    def forget(self, host: Host, erasure: Erasure) -> list[str]:
        for kind, in_use in ((EmbeddedTraces, host.trace_engine), (EmbeddedLogs, host.log_engine)):
            for run_ids in () if isinstance(in_use, kind) else batched(erasure.run_ids, 200):
                with host.db.read() as connection:
                    pieces = connection.scalars(sa.select(runs.c.pieces).where(runs.c.id.in_(run_ids))).all()
                streams = sorted({stream for mine in pieces for stream, _, _ in mine or ()})
                kind(host).erase(streams, lambda _stream, _record: True)
        return []
