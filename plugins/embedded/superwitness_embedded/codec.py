"""The stored form of records: a format byte, then zstd over MessagePack.

The MessagePack is a list of `[resource, records]`, and each record's own resource is left empty.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
import zstandard

from superwitness.plugin import SourceError
from superwitness.plugin.telemetry import KEY_PROJECT, Log, Resource, Span
from superwitness_embedded.tables import LOGS, SPANS

FORMAT = b"\x01"
QUICK, TIGHT = -1, 3
"""Levels of compression: for chunks, which soon become packs, and for packs."""
_NO_RESOURCE = Resource()
_encoder = msgspec.msgpack.Encoder()
_DECODERS: dict[int, msgspec.msgpack.Decoder[Any]] = {
    SPANS: msgspec.msgpack.Decoder(list[tuple[Resource, list[Span]]]),
    LOGS: msgspec.msgpack.Decoder(list[tuple[Resource, list[Log]]]),
}
# Long-distance matching finds an image or a history that was last seen many megabytes earlier.
_FAR = zstandard.ZstdCompressionParameters.from_level(5, enable_ldm=True, window_log=27)
_NEAR_BYTES = 2**20


class Compressor:
    """For one thread at a time."""

    def __init__(self, level: int) -> None:
        self._near = zstandard.ZstdCompressor(level)

    def pack(self, records: Sequence[Span | Log]) -> dict[str, Any]:
        """The `size` and `data` columns."""
        replace = msgspec.structs.replace
        groups = groupby(records, attrgetter("resource"))
        raw = _encoder.encode(
            [(key, [replace(record, resource=_NO_RESOURCE) for record in same]) for key, same in groups]
        )
        compressor = (
            self._near if len(raw) <= _NEAR_BYTES else zstandard.ZstdCompressor(compression_params=_FAR)
        )
        return {"size": len(raw), "data": FORMAT + compressor.compress(raw)}


def unpack(signal: int, blobs: Iterable[bytes], decompressor: zstandard.ZstdDecompressor) -> list[Any]:
    """The records of one stream's blobs, oldest blob first, each once however often it was sent."""
    batches = []
    for blob in blobs:
        if blob[:1] != FORMAT:
            raise SourceError("stored telemetry is in a newer format; upgrade SuperWitness")
        batch = []
        for resource, records in _DECODERS[signal].decode(decompressor.decompress(memoryview(blob)[1:])):
            for record in records:
                record.resource = resource
            batch += records
        batches.append(batch)
    return _distinct_spans(batches) if signal == SPANS else _distinct_logs(batches)


def _distinct_spans(batches: list[list[Span]]) -> list[Span]:
    # The latest copy wins, but a key that is bound to one project cannot replace another's span.
    spans = (span for batch in batches for span in batch)
    return list({(s.span_id, s.trace_id, s.resource.attributes.get(KEY_PROJECT)): s for s in spans}.values())


def _distinct_logs(batches: list[list[Log]]) -> list[Log]:
    """Log records have no id. Equal ones in one batch are real repeats; in two, they are a resend."""
    if len(batches) == 1:
        return batches[0]
    kept: list[Log] = []
    most: Counter[bytes] = Counter()
    for batch in batches:
        here: Counter[bytes] = Counter()
        for log in batch:
            key = _encoder.encode(log)
            here[key] += 1
            if here[key] > most[key]:
                most[key] += 1
                kept.append(log)
    return kept
