"""Writes LogsQL. Every name and value from outside goes through here."""

import json
import re
from collections.abc import Iterable, Iterator

from superwitness.plugin.text import format_ns

# VictoriaLogs refuses a query of over 16,384 bytes.
_MAX_FILTER_BYTES = 14_000
_IDS_AT_ONCE = 380
_ID = re.compile("[0-9a-z]+")

# A plain `count()` sees a new stream's rows up to a second before a query for whole rows does.
COUNT = "count(_stream) as records"


def quote(text: str) -> str:
    # LogsQL does not understand the surrogate escapes that `json.dumps` writes by default.
    return json.dumps(text, ensure_ascii=False)


def equals(fields: Iterable[str], value: str) -> list[str]:
    """A filter for each field. An empty value gets none, since it would match all rows without the field."""
    return [f"{quote(field)}:={quote(value)}" for field in fields if value]


def present(*fields: str) -> str:
    return either(f"{quote(field)}:*" for field in fields)


def one_of(field: str, ids: Iterable[str]) -> list[str]:
    """Filters that together match these ids. `in` takes `*` and `""` as wildcards even when quoted."""
    safe = [quote(id) for id in ids if _ID.fullmatch(id)]
    return [
        f"{quote(field)}:in({','.join(safe[start : start + _IDS_AT_ONCE])})"
        for start in range(0, len(safe), _IDS_AT_ONCE)
    ]


def either(filters: Iterable[str]) -> str:
    return f"({' or '.join(filters)})"


def since(unix_ns: int) -> str:
    """Unlike `_time:7d`, this has no end, so it does not hide a sender whose clock is ahead."""
    return f"_time:>={format_ns(unix_ns)}"


def between(start_ns: int, end_ns: int) -> str:
    return f"({since(start_ns)} _time:<{format_ns(end_ns)})"


def grouped(filters: Iterable[str]) -> Iterator[str]:
    """As few alternatives as the limit on a query's length allows."""
    group: list[str] = []
    size = 0
    for filter in filters:
        length = len(filter.encode()) + len(" or ")
        if group and size + length > _MAX_FILTER_BYTES:
            yield either(group)
            group, size = [], 0
        group.append(filter)
        size += length
    if group:
        yield either(group)
