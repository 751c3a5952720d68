"""Which runs a request to forget means."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import sqlalchemy as sa
from pydantic import Field

from superwitness.errors import Refusal
from superwitness.operations import Arguments
from superwitness.runs.refs import find_run
from superwitness.runs.tables import runs
from superwitness.runs.unclaimed import with_source
from superwitness.telemetry.ingest import masked
from superwitness.telemetry.pseudonyms import pseudonym
from superwitness.text import fit_id
from superwitness.upkeep.erasers import Eraser, erasure_of
from superwitness.verdicts.tables import verdicts

if TYPE_CHECKING:
    from superwitness.host import Host

_Names = Annotated[list[Annotated[str, Field(min_length=1, max_length=1000)]], Field(max_length=1000)]


class Forget(Arguments):
    runs: _Names = Field([], description="Runs' refs.")
    sessions: _Names = Field([], description="Sessions, each of whose runs is forgotten.")
    users: _Names = Field([], description="End users, by the `user_id` of their runs.")
    scope: str | None = Field(None, description="Take sessions and users from this project only.")
    dry_run: bool = Field(False, description="Only say which runs would be forgotten.")
    rewrite: bool = Field(False, description="Rewrite files and tables of any size. Requests wait meanwhile.")


def stored_ids(host: "Host", *names: str) -> set[str]:
    """What these users' or sessions' ids may be stored as, whatever was being masked at the time."""
    return {form for name in names for form in (fit_id(name, 200), pseudonym(host, name))}


def under_masked_ids(host: "Host", args: Forget) -> Iterator[str]:
    """An id within JSON, or one that a plugin masks, gets no pseudonym, and many become the same text."""
    for kind, names in (("session", args.sessions), ("user", args.users)):
        for name, stored in zip(names, masked(host, names), strict=True):
            if stored == name:
                continue
            alike = runs.c[f"{kind}_id"] == fit_id(stored, 200), runs.c.erased.is_distinct_from("forgotten")
            with host.db.read() as connection:
                if connection.scalar(sa.select(runs.c.id).where(*alike).limit(1)):
                    yield (
                        f"Some runs have the {kind} {stored}, which may be {name} or anyone else. "
                        "Forget them by their refs."
                    )


def chosen_runs(host: "Host", args: Forget) -> list[sa.Row[Any]]:
    """A name that matches nothing is refused, so that a misspelling does not pass for an erasure."""
    rows = []
    for name in args.runs:
        if not (row := find_run(host, with_source(name))):
            raise Refusal(404, "run_not_found", f"there is no run {name}; nothing was erased")
        rows.append(row)
    within = [runs.c.merged_into.is_(None), *([runs.c.scope_id == args.scope] if args.scope else [])]
    voters = sa.select(verdicts.c.end_user).where(verdicts.c.end_user.in_(args.users))
    for kind, names in (("session", args.sessions), ("user", args.users)):
        if not names:
            continue
        column, wanted = runs.c[f"{kind}_id"], stored_ids(host, *names)
        with host.db.read() as connection:
            found = connection.execute(sa.select(runs).where(column.in_(wanted), *within)).all()
            known = {getattr(row, column.name) for row in found}
            known.update(connection.scalars(voters) if kind == "user" else ())
        if unknown := [name for name in names if known.isdisjoint(stored_ids(host, name))]:
            already = ", who may have been forgotten already" if kind == "user" else ""
            said = f"no run has the {kind} {unknown[0]}{already}; nothing was erased"
            raise Refusal(404, f"{kind}_not_found", ". ".join([said, *under_masked_ids(host, args)]))
        rows += found
    return _with_derived(host, rows)


def _with_derived(host: "Host", rows: Sequence[sa.Row[Any]]) -> list[sa.Row[Any]]:
    """Adds the runs that plugins made from these, such as replays, and those made from them in turn."""
    found: dict[int, sa.Row[Any]] = {}
    while new := {row.id: row for row in rows if row.id not in found}:
        found |= new
        with host.db.read() as connection:
            erasure = erasure_of(connection, list(new.values()))
        refs = {
            ref for eraser in host.collect("register_eraser", Eraser) for ref in eraser.derived(host, erasure)
        }
        rows = [row for ref in sorted(refs) if (row := find_run(host, ref))]
    return list(found.values())
