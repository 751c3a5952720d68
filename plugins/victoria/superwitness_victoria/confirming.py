"""Lets go of the held batches that Victoria has kept, and sends again those that it has lost."""

import logging
import secrets
import time
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa

from superwitness.plugin import Host, Job
from superwitness.plugin.reading import runs
from superwitness.plugin.store import among, batched
from superwitness.plugin.upkeep import Eraser, Erasure
from superwitness_victoria.endpoint import Unrouted
from superwitness_victoria.engines import VictoriaEngine, engines_of
from superwitness_victoria.fields import BATCH
from superwitness_victoria.forwarded import Batch
from superwitness_victoria.logsql import COUNT, either, one_of, quote, since
from superwitness_victoria.tables import held

log = logging.getLogger(__name__)

# Victoria has written a record to disk after 5 s, and later releases hide it from the Jaeger API for 30 s.
HOLD = timedelta(seconds=35)
# How long a batch may be incomplete before it is sent again.
PATIENCE = timedelta(minutes=1)
EVERY = timedelta(seconds=5)
_RESENT, _RESENDS = "r", 3
_BATCHES_AT_ONCE = 250
_FORGET_WAIT_S = 10


def _release_whole(engine: VictoriaEngine[Any], batches: Sequence[Batch]) -> list[Batch]:
    """Returns the others, of which Victoria lacks records."""
    field, lacking = engine.prefix + BATCH, []
    for some in batched(batches, _BATCHES_AT_ONCE):
        window = since(min(batch.earliest_ns for batch in some))
        ours = either(one_of(field, [batch.id for batch in some]))
        try:
            rows = engine.select.query(f"{window} {ours} | stats by ({quote(field)}) {COUNT}")
            stored = {row[field]: int(row["records"]) for row in rows}
        except Unrouted:
            stored = {batch.id: batch.records for batch in some}  # The Jaeger API cannot count them.
        lacking += [batch for batch in some if stored.get(batch.id, 0) < batch.records]
        engine.forwarded.release([batch for batch in some if stored.get(batch.id, 0) >= batch.records])
    return lacking


def _send_again(engine: VictoriaEngine[Any], batch: Batch) -> None:
    fields = {"signal": engine.signal, "records": batch.records}
    if batch.id.count(_RESENT) == _RESENDS:
        log.error("victoria.records_missing", extra=fields)
        engine.forwarded.release([batch])
        return
    log.warning("victoria.records_resent", extra=fields)
    # Under another id, what survived is not taken for repeats. This one sorts before any later write's.
    again = batch.id + _RESENT + secrets.token_hex(2)
    engine.forward(again, engine.forwarded.streams_in(batch), replacing=batch.id)


def _is_due(signal: str, host: Host) -> bool:
    due = sa.exists().where(held.c.signal == signal, held.c.sent_at <= host.now() - HOLD)
    with host.db.read() as connection:
        return bool(connection.scalar(sa.select(due)))


def confirm(signal: str, host: Host, _payload: Any = None) -> None:
    now = host.now()
    (engine,) = (engine for engine in engines_of(host) if engine.signal == signal)
    for batch in _release_whole(engine, engine.forwarded.batches(held.c.sent_at <= now - HOLD)):
        if now - batch.sent_at >= PATIENCE:
            _send_again(engine, batch)


def confirming_job(signal: str) -> Job:
    """One for each engine, so that held logs do not pile up while VictoriaTraces is down."""
    return Job(f"confirm-{signal}", partial(confirm, signal), every=EVERY, when=partial(_is_due, signal))


class HeldEraser(Eraser):
    """Other runs' records share the batches, so these are let go only once Victoria shows them."""

    name = "victoria"

    def forget(self, host: Host, erasure: Erasure) -> list[str]:
        deadline = time.monotonic() + _FORGET_WAIT_S
        with host.db.read() as connection:
            found = connection.scalars(sa.select(runs.c.pieces).where(among(runs.c.id, erasure.run_ids)))
            streams = {stream for pieces in found for stream, _, _ in pieces or ()}
        for engine in engines_of(host):
            batches = engine.forwarded.batches(among(held.c.stream, streams))
            while batches := _release_whole(engine, batches):
                if time.monotonic() > deadline:
                    return ["Records that Victoria has yet to show are still held here. Run this again."]
                time.sleep(0.25)
        return []
