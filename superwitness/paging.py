"""Limits and cursors for lists."""

import base64
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar, TypeVarTuple

import msgspec
import sqlalchemy as sa
from pydantic import Field

from superwitness.errors import Refusal
from superwitness.text import write_json

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

Cursor = Annotated[str | None, Field(description="The `next_cursor` of the previous page.")]
Limit = Annotated[int, Field(ge=1, description="How many to return. Above the maximum, it is clamped.")]

# One span can carry a whole conversation, so a page also ends when it gets this heavy.
PAGE_BYTES = 8 * 2**20


def write_cursor(position: Any) -> str:
    return base64.urlsafe_b64encode(write_json(position)).decode().rstrip("=")


def read_cursor(cursor: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=shape)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise Refusal(400, "invalid_cursor", "cursor is not a next_cursor that this list gave") from None


class _Offset(msgspec.Struct):
    o: Annotated[int, msgspec.Meta(ge=0, le=2**53)]


def read_offset(cursor: str | None) -> int:
    return read_cursor(cursor, _Offset).o if cursor else 0


def offset_cursor(offset: int) -> str:
    return write_cursor(_Offset(offset))


def paged(
    connection: sa.Connection, query: sa.Select[*Ts], cursor: str | None, limit: int, most: int = 200
) -> tuple[Sequence[sa.Row[*Ts]], str | None]:
    """One page of an ordered query, `most` rows at the largest, and the cursor of the next."""
    offset, limit = read_offset(cursor), min(limit, most)
    rows = connection.execute(query.offset(offset).limit(limit + 1)).all()
    return rows[:limit], offset_cursor(offset + limit) if rows[limit:] else None


def page_of(
    items: Sequence[Any], offset: int, limit: int, render: Callable[[Any], T]
) -> tuple[list[T], str | None]:
    """One page of a list that is in memory, and the cursor of the next."""
    page: list[T] = []
    weight = 0
    for item in items[offset : offset + limit]:
        page.append(render(item))
        weight += len(msgspec.msgpack.encode(page[-1]))
        if weight > PAGE_BYTES:
            break
    end = offset + len(page)
    return page, offset_cursor(end) if end < len(items) else None
