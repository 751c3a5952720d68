"""Feeds the index as runs are summarised."""

import zlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import sqlalchemy as sa

from superwitness.runs.tables import runs
from superwitness.search.index import add_terms, marks, storable
from superwitness.search.texts import Text, run_texts, step_texts
from superwitness.search.words import terms_of, unescaped
from superwitness.steps.media import without_media
from superwitness.summaries.observers import RunObserver, Summary

if TYPE_CHECKING:
    from superwitness.host import Host

# A shorter run is indexed again sooner than its mark is looked up.
_MARK_FROM_BYTES = 8192
_MARK = sa.select(marks).join(runs, runs.c.id == marks.c.run_id).where(runs.c.ref == sa.bindparam("ref"))


class _Prepared(NamedTuple):
    terms: bytes
    whole: bool
    mark: dict[str, int] | None


def _joined(texts: Iterable[Text], seen: dict[str, None]) -> bytes:
    known = len(seen)
    seen.update({text: None for _, _, text in texts})
    return without_media("\n".join([*map(unescaped, list(seen)[known:]), ""])).encode(errors="replace")


class Indexer(RunObserver):
    name = "search"

    def __init__(self, host: "Host") -> None:
        self._db = host.db

    def _terms(self, text: bytes) -> bytes:
        return storable(self._db, terms_of(text))

    def prepare(self, summary: Summary) -> _Prepared:
        seen: dict[str, None] = {}
        text = _joined(step_texts(summary.recording.steps), seen)
        rest = _joined(run_texts(summary.recording), seen)
        if len(text) < _MARK_FROM_BYTES:
            return _Prepared(self._terms(text + rest), True, None)
        with self._db.read() as connection:
            mark = connection.execute(_MARK, {"ref": summary.ref}).first()
        # A late span changes the text before the mark, and then all of it is indexed again.
        done = mark.length if mark and zlib.crc32(text[: mark.length]) == mark.checksum else 0
        return _Prepared(
            self._terms(text[done:] + rest), not done, {"length": len(text), "checksum": zlib.crc32(text)}
        )

    def store(self, host: "Host", connection: sa.Connection, summaries: Sequence[Summary]) -> None:
        prepared: dict[int, _Prepared] = {summary.id: summary.prepared[self.name] for summary in summaries}
        terms = {id: one.terms for id, one in prepared.items()}
        add_terms(host.db, connection, terms, [id for id, one in prepared.items() if one.whole])
        if rows := [{"run_id": id, **one.mark} for id, one in prepared.items() if one.mark]:
            new = host.db.insert(marks)
            changes = {name: new.excluded[name] for name in ("length", "checksum")}
            connection.execute(new.on_conflict_do_update(index_elements=["run_id"], set_=changes), rows)
