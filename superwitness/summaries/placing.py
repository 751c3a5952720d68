"""Decides which run each piece of telemetry belongs to, and which runs turn out to be one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from superwitness.runs.gathering import piece_keys
from superwitness.runs.pieces import Piece, PieceKey
from superwitness.runs.refs import parse_ref
from superwitness.runs.tables import runs
from superwitness.runs.unclaimed import UNCLAIMED
from superwitness.store.lists import among
from superwitness.text import fit_id, short_hash

if TYPE_CHECKING:
    from superwitness.host import Host


class Overtaken(Exception):
    """Another worker has placed pieces of the same runs meanwhile, so placing must start again."""


@dataclass(eq=False, slots=True)
class Entry:
    """A row of the registry, or one to be made."""

    ref: str
    telemetry_id: str | None
    project: str | None
    row: sa.Row[Any] | None = None
    pieces: set[PieceKey] = field(default_factory=set)
    merged_into: str | None = None
    heard: bool = False

    @property
    def is_claimed(self) -> bool:
        return not self.ref.startswith(UNCLAIMED + ":")

    def admits(self, project: str | None, *, bound: bool) -> bool:
        """A run without a project takes anyone's records, except from a key that is bound to one."""
        mine = self.row.scope_id if self.row and self.row.reported else self.project
        return project in (None, mine) or (mine is None and not bound)


class Placing:
    """Works in memory, on the rows that a set of pieces could touch. The summariser stores the outcome."""

    def __init__(self, host: "Host", pieces: Sequence[Piece], due: Sequence[sa.Row[Any]]) -> None:
        self._host = host
        self._by_ref: dict[str, Entry] = {}
        self._by_telemetry_id: defaultdict[str | None, list[Entry]] = defaultdict(list)
        self._looked_up: list[tuple[sa.Column[Any], Sequence[str]]] = []
        self.changed: dict[str, Entry] = {}
        self.aliases: dict[str, Entry] = {}
        ids = {name for piece in pieces for name in (piece.telemetry_id, piece.stream, *piece.formerly)}
        self._load(runs.c.telemetry_id, ids | {row.telemetry_id for row in due if row.telemetry_id})
        if due:
            self._looked_up.append((runs.c.ref, [row.ref for row in due]))
        for row in due:
            self._touch(self._remember(row))
        claims = {piece.key: ref for piece in pieces if (ref := self._claim(piece))}
        self._load(runs.c.ref, {*claims.values(), *(name for piece in pieces for name in _names(piece)[:2])})
        for piece in pieces:
            self._place(piece, claims.get(piece.key))
        leftovers = {piece.key for piece in pieces if piece.leftover}
        for piece in pieces:
            if ":" not in piece.stream and piece.stream != piece.telemetry_id:
                self._retire_trace_name(piece, leftovers)
        present = {piece.key for piece in pieces}
        for piece in pieces:
            for key in {(piece.stream, piece.key_project, id) for id in piece.formerly} - present:
                self._retire_turn(key, piece)
        for entry in [entry for entry in self.changed.values() if entry.is_claimed]:
            self._absorb_namesakes(entry)

    def _load(self, column: sa.Column[Any], values: Iterable[str]) -> None:
        self._looked_up.append((column, values := list(values)))
        with self._host.db.read() as connection:
            for row in connection.execute(sa.select(runs).where(among(column, values))).all():
                self._remember(row)

    def confirm(self, connection: sa.Connection) -> None:
        """Raise `Overtaken` unless the rows that were looked up, or found missing, are still so."""
        places = sa.select(runs.c.ref, runs.c.pieces, runs.c.merged_into, runs.c.project, runs.c.erased)
        for column, values in self._looked_up:
            for ref, *place in connection.execute(places.where(among(column, values))).all():
                seen = self._by_ref[ref].row if ref in self._by_ref else None
                if seen is None or place != [seen.pieces, seen.merged_into, seen.project, seen.erased]:
                    raise Overtaken

    def _remember(self, row: sa.Row[Any]) -> Entry:
        known = self._by_ref.get(row.ref)
        return known or self._add(
            Entry(row.ref, row.telemetry_id, row.project, row, piece_keys(row), row.merged_into)
        )

    def _add(self, entry: Entry) -> Entry:
        self._by_ref[entry.ref] = entry
        self._by_telemetry_id[entry.telemetry_id].append(entry)
        return entry

    def _touch(self, entry: Entry) -> None:
        self.changed[entry.ref] = entry

    def current(self, entry: Entry) -> Entry:
        while entry.merged_into:
            if entry.merged_into not in self._by_ref:
                self._load(runs.c.ref, [entry.merged_into])
            entry = self._by_ref[entry.merged_into]
        return entry

    def _claim(self, piece: Piece) -> str | None:
        for source in self._host.run_sources.values() if piece.stream != piece.telemetry_id else ():
            ref = source.claim(piece.telemetry_id, piece.attributes)
            if ref and (run := parse_ref(self._host, f"{source.name}:{ref}")):
                return str(run)
        return None

    def _place(self, piece: Piece, claim: str | None) -> None:
        namesakes = list(self._by_telemetry_id[piece.telemetry_id])
        for entry in namesakes if piece.leftover else ():
            entry.merged_into = None
        others = list(dict.fromkeys(map(self.current, namesakes)))
        home = self._claimed_home(piece, claim) or _best_home(piece, others)
        if home is None:
            ref = next(name for name in _names(piece) if name not in self._by_ref)
            home = self._add(Entry(ref, piece.telemetry_id, piece.project))
        home.pieces.add(piece.key)
        home.project = home.project or piece.project
        home.telemetry_id = home.telemetry_id or piece.telemetry_id
        home.heard = True
        self._touch(home)
        for other in others:
            if other is not home and piece.key in other.pieces:
                self._take_from(other, piece.key, home)

    def _claimed_home(self, piece: Piece, claim: str | None) -> Entry | None:
        if claim is None:
            return None
        entry = self._by_ref.get(claim) or self._add(Entry(claim, piece.telemetry_id, piece.project))
        return entry if entry.admits(piece.key_project or None, bound=True) else None

    def _take_from(self, entry: Entry, key: PieceKey, heir: Entry) -> None:
        entry.pieces.discard(key)
        self._touch(entry)
        if not entry.is_claimed and not any(name == entry.telemetry_id for _, _, name in entry.pieces):
            self._merge(entry, heir)

    def _merge(self, entry: Entry, into: Entry) -> None:
        into.pieces |= entry.pieces
        entry.pieces, entry.merged_into = set(), into.ref
        self._touch(entry)
        self._touch(into)

    def _retire_trace_name(self, piece: Piece, leftovers: set[PieceKey]) -> None:
        """A trace that has a `run.id` is no run of its own, but `otlp:<trace id>` still leads to its run."""
        unnamed = piece.stream, piece.key_project, piece.stream
        if unnamed in leftovers:
            return
        holders = map(self.current, [*self._by_telemetry_id[piece.telemetry_id], *self.changed.values()])
        home = next(entry for entry in holders if piece.key in entry.pieces)
        for entry in list(map(self.current, self._by_telemetry_id[piece.stream])):
            if unnamed in entry.pieces:
                self._take_from(entry, unnamed, home)
        if f"{UNCLAIMED}:{piece.stream}" not in self._by_ref:
            self.aliases.setdefault(f"{UNCLAIMED}:{piece.stream}", home)

    def _retire_turn(self, former: PieceKey, piece: Piece) -> None:
        for entry in self._by_telemetry_id[former[2]]:
            if former in entry.pieces:
                self._take_from(
                    entry, former, next(e for e in self.changed.values() if piece.key in e.pieces)
                )

    def _absorb_namesakes(self, owner: Entry) -> None:
        for entry in self._by_telemetry_id[owner.telemetry_id]:
            bound = any(key_project for _, key_project, _ in entry.pieces)
            if not (entry.is_claimed or entry.merged_into) and owner.admits(entry.project, bound=bound):
                self._merge(entry, owner)


def _names(piece: Piece) -> list[str]:
    """The refs that a new run could take. The first project to use a `run.id` gets it plain."""
    plain = f"{UNCLAIMED}:{piece.telemetry_id}"
    project = piece.project or ""
    return [plain, f"{plain}@{fit_id(project, 50)}", f"{plain}@{short_hash(repr((*piece.key, project)))}"]


def _best_home(piece: Piece, entries: Sequence[Entry]) -> Entry | None:
    if not entries:
        return None
    project = piece.project
    fitting = [entry for entry in entries if entry.admits(project, bound=bool(piece.key_project))]
    return max(
        fitting, key=lambda e: (e.is_claimed, piece.key in e.pieces, e.project == project), default=None
    )
