"""Reads and writes versions. A version stores only what it changed."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from msgspec import Struct

from superwitness.plugin import Context, Host, Refusal
from superwitness.plugin.store import among
from superwitness.plugin.text import format_time, plural
from superwitness.plugin.upkeep import masked
from superwitness_evals.datasets.cases import MAX_CASE_BYTES, Case, read_case, with_ids
from superwitness_evals.erasing import forgotten_among
from superwitness_evals.tables import dataset_cases, datasets

MAX_CASES = 100_000
_DUPLICATES_LISTED = 100
_case = dataset_cases.c


class Dataset(Struct):
    name: str
    version: int
    project: str | None
    description: str
    cases: int
    change: str
    created_by: str
    created_at: str


class Duplicate(Struct):
    id: str
    of: str
    why: str


class Saved(Struct):
    dataset: Dataset
    added: int
    changed: int
    removed: int
    unchanged: int
    ids: list[str]
    """The id of each case that was given, in order."""
    duplicate_count: int
    duplicates: list[Duplicate]
    notes: list[str] = []


def dataset_of(row: sa.Row[Any]) -> Dataset:
    return Dataset(**{**row._mapping, "created_at": format_time(row.created_at)})


def _find(connection: sa.Connection, name: str, version: int | None = None) -> Dataset | None:
    query = sa.select(datasets).where(datasets.c.name == name).order_by(datasets.c.version.desc()).limit(1)
    row = connection.execute(query.where(datasets.c.version == version) if version else query).first()
    return dataset_of(row) if row else None


def find_dataset(host: Host, name: str, version: int | None = None) -> Dataset | None:
    with host.db.read() as connection:
        return _find(connection, name, version)


def require_dataset(host: Host, name: str, version: int | None = None) -> Dataset:
    if not (found := find_dataset(host, name, version)):
        which = f"version {version} of the dataset" if version else "dataset named"
        raise Refusal(404, "dataset_not_found", f"there is no {which} {name}")
    return found


def in_version(name: str, version: int) -> sa.ColumnElement[bool]:
    still_there = sa.or_(_case.removed_in.is_(None), _case.removed_in > version)
    return sa.and_(_case.dataset == name, _case.added_in <= version, still_there)


def case_rows(name: str, version: int) -> sa.Select[Any]:
    """A version's cases in order, without those that were erased."""
    return (
        sa.select(dataset_cases)
        .where(in_version(name, version), _case.body.is_not(None))
        .order_by(_case.position)
    )


def load_cases(
    host: Host, name: str, version: int | None = None, ids: Sequence[str] | None = None
) -> list[Case]:
    """The cases of a version, by default the latest, or those of them that have these ids."""
    query = case_rows(name, version or require_dataset(host, name).version)
    with host.db.read() as connection:
        rows = connection.execute(query if ids is None else query.where(among(_case.case_id, ids))).all()
    return [read_case(row.body) for row in rows]


def _rows(cases: Sequence[Case]) -> dict[str, dict[str, Any]]:
    if repeated := [id for id, count in Counter(case.id for case in cases).items() if count > 1]:
        raise Refusal(400, "invalid_cases", f"two cases have the id {repeated[0]!r}")
    rows = {}
    for case in cases:
        try:
            body = case.as_text()
            if len(body.encode()) > MAX_CASE_BYTES or "\0" in case.id:
                raise ValueError("it is larger than 1 MB, or its id has a NUL")
        except ValueError as error:
            raise Refusal(400, "invalid_cases", f"the case {case.id!r} cannot be stored: {error}") from None
        rows[case.id] = {
            "case_id": case.id,
            "body": body,
            "fingerprint": case.fingerprint,
            "source_kind": case.source and case.source.kind,
            "source_ref": case.source and case.source.ref,
        }
    return rows


def _without_secrets(host: Host, cases: list[Case]) -> tuple[list[Case], list[str]]:
    """Datasets never expire and every reader sees them, so they are masked as telemetry is."""
    plain = [case.as_json() for case in cases]
    try:
        safe = masked(host, plain)
    except UnicodeError:
        raise Refusal(400, "invalid_cases", "a case has half a surrogate pair, which is not text") from None
    changed = [index for index, case in enumerate(plain) if safe[index] is not case and safe[index] != case]
    for index in changed:
        cases[index] = Case.model_validate(safe[index])
    named = ", ".join(cases[index].id for index in changed[:10])
    return cases, [f"Secrets were masked in {len(changed)} of the cases: {named}."] if changed else []


def _forgotten(connection: sa.Connection, cases: Sequence[Case]) -> set[str]:
    """The ids of those that quote a forgotten run, as an export from before then would."""
    found = set()
    for kind in ("run", "session"):
        own = [(case.id, case.source.ref) for case in cases if case.source and case.source.kind == kind]
        gone = forgotten_among(connection, kind, {ref for _, ref in own})
        found |= {id for id, ref in own if ref in gone}
    return found


def _duplicates(kept: dict[str, str], given: dict[str, dict[str, Any]]) -> list[Duplicate]:
    first = {fingerprint: id for id, fingerprint in reversed(kept.items())}
    return [
        Duplicate(id, first[row["fingerprint"]], "same question")
        for id, row in given.items()
        if first.setdefault(row["fingerprint"], id) != id
    ]


def save_cases(
    context: Context,
    name: str,
    cases: Sequence[Case],
    *,
    remove: Sequence[str] = (),
    replace: bool = False,
    description: str | None = None,
    base_version: int | None = None,
) -> Saved:
    """Make the next version, or the dataset, unless nothing would change. Grants are the caller's to check.

    A case replaces the one with its id. With `replace`, the cases that are not given go.
    """
    host = context.host
    cases, notes = _without_secrets(host, with_ids(cases))
    given = _rows(cases)
    with host.db.write(f"dataset {name}") as connection:
        if forgotten := _forgotten(connection, cases):
            given = {id: row for id, row in given.items() if id not in forgotten}
            notes.append(f"Left out {plural(len(forgotten), 'case')} whose run has been forgotten.")
        old = _find(connection, name)
        if old:
            context.caller.require_project(old.project)
        latest = old.version if old else 0
        if base_version not in (None, latest):
            raise Refusal(409, "stale_version", f"{name} is now at version {latest}; look at it again")
        live = in_version(name, latest)
        heads = (
            sa.select(_case.case_id, _case.position, _case.fingerprint).where(live).order_by(_case.position)
        )
        stored = {row.case_id: row for row in connection.execute(heads)}
        if unknown := [id for id in remove if id not in stored]:
            raise Refusal(404, "case_not_found", f"{name} has no case {unknown[0]!r}")
        bodies = sa.select(_case.case_id, _case.body).where(live, among(_case.case_id, given))
        same = {id for id, body in connection.execute(bodies) if body == given[id]["body"]}
        gone = set(stored if replace else remove) - given.keys()
        added = [id for id in given if id not in stored]
        changed = [id for id in given if id in stored and id not in same]
        if (count := len(stored) + len(added) - len(gone)) > MAX_CASES:
            raise Refusal(413, "too_many_cases", f"a dataset may have at most {MAX_CASES:,} cases")
        if not old or added or changed or gone or description not in (None, old.description):
            ended = dataset_cases.update().where(live, among(_case.case_id, [*gone, *changed]))
            connection.execute(ended.values(removed_in=latest + 1))
            end = max((row.position for row in stored.values()), default=0)
            places = {id: stored[id].position for id in changed} | {
                id: n for n, id in enumerate(added, end + 1)
            }
            if places:
                fixed = {"dataset": name, "added_in": latest + 1}
                rows = [given[id] | fixed | {"position": position} for id, position in places.items()]
                connection.execute(dataset_cases.insert(), rows)
            counts = {"added": len(added), "changed": len(changed), "removed": len(gone)}
            version = {
                "name": name,
                "version": latest + 1,
                "project": old.project if old else context.caller.project,
                "description": (old.description if old else "") if description is None else description,
                "cases": count,
                "change": ", ".join(f"{n} {what}" for what, n in counts.items() if n) or "described",
                "created_by": context.caller.id,
                "created_at": host.now(),
            }
            old = dataset_of(connection.execute(datasets.insert().values(version).returning(datasets)).one())
    others = {id: row.fingerprint for id, row in stored.items() if id not in gone and id not in given}
    twins = _duplicates(others, given)
    return Saved(
        dataset=old,
        added=len(added),
        changed=len(changed),
        removed=len(gone),
        unchanged=len(same),
        ids=list(given),
        duplicate_count=len(twins),
        duplicates=twins[:_DUPLICATES_LISTED],
        notes=notes,
    )
