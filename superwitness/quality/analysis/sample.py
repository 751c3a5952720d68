"""The selected runs, as columns."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count, repeat
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import sqlalchemy as sa

from superwitness.runs.filters import RunFilter
from superwitness.runs.recording import DERIVED_CASE
from superwitness.runs.tables import runs
from superwitness.runs.totals import duration_us
from superwitness.statistics.means import Floats, Integers, Mask
from superwitness.store.bulk import columns_of
from superwitness.store.columns import microseconds
from superwitness.store.lists import among

if TYPE_CHECKING:
    from superwitness.host import Host

T = TypeVar("T")
Unit = str | tuple[str] | int
"""What is taken to be independent: a case's id, a session's id in a tuple, or a lone run's number."""


def numbered(items: Sequence[T]) -> tuple[Integers, list[T]]:
    """Each item's place among the distinct items, and those, in order of appearance."""
    places: defaultdict[T, int] = defaultdict(count().__next__)
    return np.fromiter(map(places.__getitem__, items), np.int64, len(items)), list(places)


def is_named_case(unit: Unit | None) -> bool:
    """Whether it is a `case.id`, and not a case that was derived from a question."""
    return isinstance(unit, str) and unit != "" and not unit.startswith(DERIVED_CASE)


def _objects(items: Iterable[Any]) -> np.ndarray:
    return np.fromiter(items, object)


class Sample:
    """Arrays with one entry a run. `extra` has any further columns that were asked for."""

    def __init__(
        self, host: "Host", connection: sa.Connection, selection: RunFilter, *extra: sa.ColumnElement[Any]
    ) -> None:
        self.selection = selection
        self.conditions = selection.conditions(host)
        self._connection = connection
        at = microseconds(runs.c.sort_at, postgres=host.db.is_postgres)
        query = sa.select(runs.c.id, runs.c.ref, runs.c.case_id, runs.c.session_id, at, *extra)
        ids, refs, self._cases, self._sessions, times, *self.extra = columns_of(
            connection, query.where(*self.conditions)
        )
        self.ids: Integers = np.array(ids, np.int64)
        self.at_us: Integers = np.array(times, np.int64)
        self._positions = dict(zip(refs, count()))

    def __len__(self) -> int:
        return len(self.ids)

    def positions(self, refs: Sequence[str | None]) -> Integers:
        """The position of each of these runs, or -1 where it is not in the sample."""
        return np.fromiter(map(self._positions.get, refs, repeat(-1)), np.int64, len(refs))

    def includes(self, query: sa.Select[Any]) -> Mask:
        """Which runs are among the ids that a query gives."""
        return np.isin(self.ids, columns_of(self._connection, query)[0])

    def describe(self, positions: Iterable[int]) -> dict[int, sa.Row[Any]]:
        """The `ref` and `title` of a few runs, by position and in the order given."""
        wanted = {int(self.ids[at]): at for at in positions}
        query = sa.select(runs.c.id, runs.c.ref, runs.c.title).where(among(runs.c.id, wanted))
        rows = {row.id: row for row in self._connection.execute(query)} if wanted else {}
        return {at: rows[id] for id, at in wanted.items()}

    @cached_property
    def is_one_question(self) -> bool:
        """Whether every run was asked the same, as a scheduled agent is. Its runs are then the units."""
        first = self._cases[0] if len(self) > 1 else None
        return bool(first and first.startswith(DERIVED_CASE) and self._cases.count(first) == len(self))

    @cached_property
    def units(self) -> list[Unit]:
        """A conversation's turns stay together: under its `case.id` if it has one, else as a session."""
        cases = _objects(repeat(None, len(self)) if self.is_one_question else self._cases)
        units = np.where(cases.astype(bool), cases, self.ids.astype(object))
        session, sessions = numbered(self._sessions)
        turns = np.flatnonzero(((np.bincount(session) > 1) & _objects(sessions).astype(bool))[session])
        is_named = np.array([is_named_case(case) for case in cases[turns]], np.bool_)
        named, unnamed = turns[is_named], turns[~is_named]
        conversations = _objects(zip(sessions))
        conversations[session[named]] = cases[named]
        units[unnamed] = conversations[session[unnamed]]
        return list(units)

    @cached_property
    def is_trial(self) -> Mask:
        """Which runs stand for their own case, and are not only a turn of a conversation."""
        own: Mask = np.equal(_objects(self.units), _objects(self._cases))
        return own | self.is_one_question


class MeasuredSample(Sample):
    """It also has what each run cost, how long it took and whether it failed. What is unknown is NaN."""

    def __init__(
        self, host: "Host", connection: sa.Connection, selection: RunFilter, *extra: sa.ColumnElement[Any]
    ) -> None:
        is_priced = (runs.c.unpriced_calls == 0) & (sa.func.abs(runs.c.usd) < math.inf)
        measures = (
            duration_us(host),
            sa.case({"failed": 1, "succeeded": 0}, value=runs.c.status),
            sa.case((is_priced, runs.c.usd)),
        )
        super().__init__(host, connection, selection, *extra, *measures)
        usd, self.failed, elapsed_us = (np.array(self.extra.pop(), np.float64) for _ in measures)
        self.duration_ms = elapsed_us / 1000
        # A run that is still going has not cost all that it will.
        self.usd: Floats = np.where(np.isnan(self.failed) & np.isnan(elapsed_us), np.nan, usd)
