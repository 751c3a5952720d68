"""One round of summarising: what has changed, cut into batches that workers take side by side."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from superwitness.errors import SuperWitnessError, source_refusal
from superwitness.runs.tables import runs
from superwitness.store.database import batched
from superwitness.store.lists import among
from superwitness.summaries.making import READ_TIMEOUT_S, summarise
from superwitness.summaries.placing import Overtaken
from superwitness.telemetry.engines import Engine

if TYPE_CHECKING:
    from superwitness.host import Host

log = logging.getLogger(__name__)

SUMMARIES_LOCK = "summaries"
"""One server makes a round at a time."""
MARKS_AT_ONCE = 256
STREAMS_AT_ONCE = 100
BYTES_AT_ONCE = 8 * 2**20
_DUE = sa.select(runs.c.ref, runs.c.pieces).where(runs.c.settle_at <= sa.bindparam("now"))


def ask_engines(
    host: "Host", method: Callable[[Engine[Any]], Any], *asked: Any, timeout_s: float | None = READ_TIMEOUT_S
) -> Iterator[tuple[Engine[Any], Any]]:
    for signal, engine in (("traces", host.trace_engine), ("logs", host.log_engine)):
        if engine:
            outcome: Any = host.dispatcher.call(engine, method(engine), *asked, timeout_s=timeout_s)
            if outcome.failed:
                raise source_refusal(signal, outcome.status)
            if outcome.value:
                yield engine, outcome.value


def _due(host: "Host", limit: int) -> dict[str, list[str]]:
    """Runs that asked to be summarised again by now, with their streams."""
    with host.db.read() as connection:
        rows = connection.execute(_DUE.order_by(runs.c.settle_at).limit(limit), {"now": host.now()})
        return {ref: [stream for stream, _, _ in pieces or ()] for ref, pieces in rows}


def is_behind(host: "Host") -> bool:
    return bool(list(ask_engines(host, lambda engine: engine.changes, 1, timeout_s=None)) or _due(host, 1))


def fitting_batches(host: "Host", streams_of: dict[str, list[str]]) -> Iterator[list[str]]:
    """The keys, in groups whose streams fit in memory together."""
    for keys in batched(streams_of, STREAMS_AT_ONCE):
        sizes: Counter[str] = Counter()
        if len(keys) > 1:
            streams = [stream for key in keys for stream in streams_of[key]]
            for _, found in ask_engines(host, lambda engine: engine.sizes, streams):
                sizes.update(found)
        batch: list[str] = []
        weight = 0
        for key in keys:
            batch.append(key)
            weight += sum(sizes[stream] for stream in streams_of[key])
            if weight >= BYTES_AT_ONCE:
                yield batch
                batch, weight = [], 0
        if batch:
            yield batch


def summarise_batch(host: "Host", streams: Sequence[str], refs: Sequence[str], legible: bool = True) -> None:
    """Summarise these streams' runs, or these runs. One that cannot be stored holds up no other."""
    while True:
        try:
            with host.db.read() as connection:
                due = connection.execute(sa.select(runs).where(among(runs.c.ref, refs))).all() if refs else []
            summarise(host, set(streams), due, legible=legible)
        except Overtaken:
            continue
        except SuperWitnessError:
            raise
        except Exception:
            if not legible:
                raise
            if len(streams) + len(refs) == 1:
                log.exception("summary.failed", extra={"run": [*streams, *refs][0]})
                summarise_batch(host, streams, refs, legible=False)
            else:
                summarise_batch(host, streams[::2], refs[::2])
                summarise_batch(host, streams[1::2], refs[1::2])
        return


def _share_out(host: "Host", work: Iterable[tuple[list[str], list[str]]]) -> None:
    if not host.uses_processes:
        for streams, refs in work:
            summarise_batch(host, streams, refs)
        return
    # One worker is left for what is arriving.
    with ThreadPoolExecutor(max(1, host.workers.size - 1)) as waiters:
        list(waiters.map(lambda batch: host.workers.submit(summarise_batch, *batch).result(), work))


def summarise_changes(host: "Host") -> None:
    """Marks are acknowledged last, once the summaries are on disk, so a crash only repeats work."""
    with host.db.exclusive(SUMMARIES_LOCK, wait_s=1) as alone:
        if not alone:
            return
        marks = list(ask_engines(host, lambda engine: engine.changes, MARKS_AT_ONCE))
        changed = {name: [name] for _, changes in marks for change in changes for name in change.streams}
        _share_out(host, ((streams, []) for streams in fitting_batches(host, changed)))
        _share_out(host, [([], refs) for refs in fitting_batches(host, _due(host, 8 * STREAMS_AT_ONCE))])
        host.db.sync()
        for engine, changes in marks:
            host.dispatcher.call(engine, engine.acknowledge, changes, timeout_s=READ_TIMEOUT_S)
