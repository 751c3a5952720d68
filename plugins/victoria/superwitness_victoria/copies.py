"""The exact copy of a record that travels with it, in one field.

Victoria loses attribute types, a log's scope and event name and more, and drops a record with too many
fields or too long a name. So the fields that it can search are a view, and we read the copy. A long text
that is in the view is left out of the copy, to be stored once.

The copy is the JSON of `[record, names of the texts left out]`. If JSON cannot hold it, or it is too
large, it is `z` and the base64 of the same in MessagePack, compressed with zstd.
"""

import base64
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import msgspec
import zstandard
from msgspec import structs

from superwitness.plugin import SourceError
from superwitness.plugin.telemetry import Log, Span
from superwitness.plugin.text import clip

R = TypeVar("R", Span, Log)

COPY = "superwitness.copy"
TRIMMED = "superwitness.trimmed"
"""On a record that was cut to fit: how many characters each of its texts kept."""
BODY = "_msg"
# Victoria drops a record of over 2 MiB. The rest is room for the short fields of the view.
MAX_BYTES = 1_800_000
_SHORTEST_CUT = 256


class Copier(Generic[R]):
    def __init__(self, kind: type[R]) -> None:
        shape: Any = tuple[kind, list[str]]  # type: ignore[valid-type]
        self.kind: type[R] = kind
        self._json = msgspec.json.Decoder(shape)
        self._msgpack = msgspec.msgpack.Decoder(shape)

    def write(self, record: R, texts: dict[str, str]) -> tuple[str, R] | None:
        """The copy without `texts`, which are emptied if they do not fit beside it, and the record that it
        stands for, which may have been cut. `None` if none fits.
        """
        hollow = structs.replace(record, attributes=record.attributes | dict.fromkeys(texts.keys() - {BODY}))
        if isinstance(hollow, Log) and BODY in texts:
            hollow.body = None
        whole = hollow, list(texts)
        plain = msgspec.json.encode(whole)
        size = len(plain) + sum(len(text.encode()) for text in texts.values())
        if size <= MAX_BYTES and self._json.decode(plain) == whole:
            return plain.decode(), record
        texts.clear()
        limit = MAX_BYTES
        while len(packed := _pack(record)) > MAX_BYTES:
            if (limit := limit // 2) < _SHORTEST_CUT:
                return None
            cut = _cut(msgspec.msgpack.decode(msgspec.msgpack.encode(record)), limit)
            record = msgspec.convert(cut, self.kind)
            record.attributes[TRIMMED] = limit
        return packed, record

    def read(self, copy: str, row: Mapping[str, str], prefix: str) -> R:
        record: R
        try:
            if copy.startswith("z"):
                record, names = self._msgpack.decode(zstandard.decompress(base64.b64decode(copy[1:])))
            else:
                record, names = self._json.decode(copy)
            for name in names:
                if isinstance(record, Log) and name == BODY:
                    record.body = row[BODY]
                else:
                    record.attributes[name] = row[prefix + name]
        except (ValueError, KeyError, msgspec.DecodeError, zstandard.ZstdError) as error:
            raise SourceError(f"{COPY} cannot be read: {error!r}") from error
        return record


def _pack(record: Span | Log) -> str:
    return "z" + base64.b64encode(zstandard.compress(msgspec.msgpack.encode((record, [])))).decode()


def _cut(value: Any, limit: int) -> Any:
    if isinstance(value, str | bytes) and len(value) > limit:
        return clip(value, limit) if isinstance(value, str) else value[:limit]
    if isinstance(value, dict):
        return {key: _cut(item, limit) for key, item in value.items()}
    return [_cut(item, limit) for item in value] if isinstance(value, list) else value


SPAN_COPIES = Copier(Span)
LOG_COPIES = Copier(Log)
