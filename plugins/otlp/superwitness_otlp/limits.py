"""How much one request may hold. Protobuf is counted on the wire: parsed, two bytes can become 150."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import msgspec
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError

from superwitness.plugin import Refusal
from superwitness.plugin.limits import MAX_ITEMS, too_many_items
from superwitness.plugin.telemetry import Log, Span

MAX_RECORDS = 100_000
"""SDKs send 512 spans at a time, and the Collector 8,192."""
MAX_RESOURCE_BYTES = 256 * 2**20

_Shape: TypeAlias = dict[int, tuple[bool, "_Shape"]]
"""For the tag of each field that is a message: whether it repeats, and its own shape."""
_RECORD_DEPTH = 3  # Resources hold scopes, which hold records.
_MAX_DEPTH = 100  # The protobuf library's own limit.
_FIXED_BYTES = {1: 8, 5: 4}


def too_many_records() -> Refusal:
    message = f"a request may hold at most {MAX_RECORDS:,} spans or log records; send smaller batches"
    return Refusal(413, "too_many_records", message)


@cache
def _shape_of(request: Descriptor) -> _Shape:
    shapes: dict[str, _Shape] = {}

    def shape(message: Any) -> _Shape:
        if message.full_name not in shapes:
            own = shapes[message.full_name] = {}
            for field in message.fields:
                if field.message_type:
                    own[field.number << 3 | 2] = field.is_repeated, shape(field.message_type)
        return shapes[message.full_name]

    return shape(request)


def _varint(body: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (body[at] & 0x7F) << shift
        at += 1
        if body[at - 1] < 0x80:
            return value, at
    raise DecodeError("a number is too long")


def _holds_over(limit: int, body: bytes, shape: _Shape, max_depth: int) -> bool:
    """Whether more than `limit` repeated messages lie within `max_depth` levels."""
    at, end = 0, len(body)
    outer: list[tuple[int, _Shape]] = []
    # A message takes at least two bytes, so the rest of a body can soon be known to be harmless.
    while 0 <= limit < (len(body) - at) // 2:
        if at >= end:
            end, shape = outer.pop()
            continue
        tag, at = (body[at], at + 1) if body[at] < 0x80 else _varint(body, at)
        if tag & 7 in _FIXED_BYTES:
            at += _FIXED_BYTES[tag & 7]
            continue
        if tag & 7 not in (0, 2):
            raise DecodeError("it has a field of an unknown wire type")
        size, at = (body[at], at + 1) if body[at] < 0x80 else _varint(body, at)
        if field := shape.get(tag):
            limit -= field[0]
            if size and len(outer) + 1 < max_depth:
                outer.append((end, shape))
                end, shape = at + size, field[1]
                continue
        at += size if tag & 7 else 0
    return limit < 0


def check_protobuf(request: Descriptor, body: bytes) -> None:
    """Raises `Refusal` for a request that holds too much, and may raise `DecodeError`."""
    try:
        # Each record may come with a resource and a scope of its own.
        if _holds_over(_RECORD_DEPTH * MAX_RECORDS, body, _shape_of(request), _RECORD_DEPTH):
            raise too_many_records()
        if _holds_over(MAX_ITEMS, body, _shape_of(request), _MAX_DEPTH):
            raise too_many_items()
    except IndexError:
        raise DecodeError("it is cut short") from None


def check_resources(records: Sequence[Span | Log]) -> None:
    """A resource is sent once, but masked and read with each of its records, so a huge one would multiply."""
    last, size, total = None, 0, 0
    for record in records:
        if record.resource is not last:
            last, size = record.resource, len(msgspec.msgpack.encode(record.resource))
        if (total := total + size) > MAX_RESOURCE_BYTES:
            message = f"resources, counted once for each record, may take {MAX_RESOURCE_BYTES} bytes"
            raise Refusal(413, "resource_too_large", f"{message}; move large values to a span")
