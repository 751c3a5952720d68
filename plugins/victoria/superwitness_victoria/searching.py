"""Asks LogsQL for a query's rows, in as few answers as its limits allow."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from superwitness.plugin.telemetry import Query
from superwitness_victoria.endpoint import Endpoint, Row, Unfinished
from superwitness_victoria.logsql import grouped

MAX_ROWS = 100_000
_OLDEST = "sort by (_time, _stream_id, span_id, _msg) limit"


@dataclass(frozen=True)
class Search:
    endpoint: Endpoint
    scope: str
    """A filter that every row must match."""
    filters: Callable[[Query], list[str]]
    """A row must also match one of these."""

    def rows(self, query: Query) -> tuple[list[Row], bool]:
        """The rows, and whether they are all. One huge run must not cut, or hold up, those read with it."""
        with suppress(Unfinished):
            rows, whole = self._ask(query, "limit", MAX_ROWS)
            if whole:
                return rows, True
        if half := len(query.streams) // 2:
            halves = Query(query.streams[:half], query.run_ids), Query(query.streams[half:])
            parts = [self.rows(part) for part in halves]
            return _union([rows for rows, _ in parts]), all(whole for _, whole in parts)
        for limit in (MAX_ROWS, MAX_ROWS // 10, MAX_ROWS // 100):
            with suppress(Unfinished):
                return self._ask(query, _OLDEST, limit)
        # This many fit in an answer even at the largest size that Victoria stores.
        return self._ask(query, _OLDEST, 100)

    def _ask(self, query: Query, pipe: str, limit: int) -> tuple[list[Row], bool]:
        groups = grouped(self.filters(query))
        answers = [self.endpoint.query(f"{self.scope} {group} | {pipe} {limit + 1}") for group in groups]
        return _union([rows[:limit] for rows in answers]), all(len(rows) <= limit for rows in answers)


def _union(answers: list[list[Row]]) -> list[Row]:
    """Rows that several queries found count once, and repeats within one answer stay."""
    if len(answers) == 1:
        return answers[0]
    counts: Counter[frozenset[tuple[str, str]]] = Counter()
    for rows in answers:
        counts |= Counter(frozenset(row.items()) for row in rows)
    return [dict(fields) for fields in counts.elements()]
