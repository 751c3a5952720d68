"""Versions, which never change, and the labels that point at them."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import Field

from superwitness.plugin import Context, Refusal
from superwitness.plugin.text import short_hash
from superwitness_improve.access import may_publish
from superwitness_improve.tables import moves, versions

Kind = Literal["prompt", "tool"]
NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"
Name = Annotated[str, Field(pattern=f"^{NAME}$", description="Letters, digits, `_`, `.` and `-`.")]
Label = Annotated[
    str, Field(pattern="^[a-z][a-z0-9_-]{0,31}$", description="In lower case, such as `production`.")
]
PRODUCTION, LATEST = "production", "latest"
Row = sa.Row[Any]


def tool_text(description: str, parameters: Mapping[str, Any]) -> str:
    return json.dumps({"description": description, "parameters": parameters}, indent=2, ensure_ascii=False)


def hash_of(kind: str, text: str) -> str:
    """For a prompt, it is a run's `prompt` facet. A tool's does not depend on the order of keys."""
    return short_hash(text if kind == "prompt" else json.dumps(json.loads(text), sort_keys=True))


def is_of(table: sa.Table, kind: str, name: str) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.kind == kind, table.c.name == name)


def lock_of(kind: str, name: str) -> str:
    return f"improve {kind} {name}"


def _newest(connection: sa.Connection, kind: str, name: str, number: int | None = None) -> Row | None:
    query = sa.select(versions).where(is_of(versions, kind, name)).order_by(versions.c.version.desc())
    return connection.execute(
        (query.where(versions.c.version == number) if number else query).limit(1)
    ).first()


def _last_move(connection: sa.Connection, kind: str, name: str, label: str) -> Row | None:
    query = sa.select(moves).where(is_of(moves, kind, name), moves.c.label == label)
    return connection.execute(query.order_by(moves.c.id.desc()).limit(1)).first()


def current_labels(*conditions: sa.ColumnElement[bool]) -> sa.Select[Any]:
    last = sa.select(sa.func.max(moves.c.id)).where(*conditions)
    last = last.group_by(moves.c.kind, moves.c.name, moves.c.label)
    return sa.select(moves).where(moves.c.id.in_(last), moves.c.version.is_not(None)).order_by(moves.c.label)


def labels_of(connection: sa.Connection, kind: str, name: str) -> dict[str, int]:
    return {row.label: row.version for row in connection.execute(current_labels(is_of(moves, kind, name)))}


def find_version(connection: sa.Connection, kind: str, name: str, which: int | str = PRODUCTION) -> Row:
    """By number or by label."""
    if isinstance(which, int) or which == LATEST:
        row = _newest(connection, kind, name, which if isinstance(which, int) else None)
    else:
        move = _last_move(connection, kind, name, which)
        row = _newest(connection, kind, name, move.version) if move and move.version else None
    if row:
        return row
    if not (latest := _newest(connection, kind, name)):
        raise Refusal(404, f"{kind}_not_found", f"no {kind} named {name} is registered")
    if isinstance(which, int):
        raise Refusal(
            404, "version_not_found", f"{name} has no version {which}; its latest is {latest.version}"
        )
    known = ", ".join([*labels_of(connection, kind, name), LATEST])
    raise Refusal(404, "label_not_found", f"{name} has no label {which}; it has {known}")


def _add_move(
    context: Context, connection: sa.Connection, kind: str, name: str, label: str, **move: Any
) -> None:
    signed = {"moved_by": context.caller.id, "moved_at": context.host.now()}
    connection.execute(moves.insert().values(kind=kind, name=name, label=label, **move, **signed))


def add_version(
    context: Context,
    connection: sa.Connection,
    kind: str,
    name: str,
    text: str,
    *,
    note: str = "",
    base_version: int | None = None,
    proposal: str | None = None,
) -> Row:
    """The next version, unless the latest says the same. The caller holds `lock_of` it.

    The first is labelled `production`, whoever saves it, since it takes the place of nothing.
    """
    latest, hash = _newest(connection, kind, name), hash_of(kind, text)
    number = latest.version if latest else 0
    if latest and latest.hash == hash:
        return latest
    if base_version not in (None, number):
        now = f"is now at version {number}" if number else "is not registered"
        now = "is registered already" if base_version == 0 else now
        raise Refusal(409, "stale_version", f"{name} {now}; look at it again", latest=number)
    signed = {"created_by": context.caller.id, "created_at": context.host.now()}
    insert = versions.insert().values(
        kind=kind, name=name, version=number + 1, text=text, hash=hash, note=note, proposal=proposal, **signed
    )
    row = connection.execute(insert.returning(versions)).one()
    if not latest:
        _add_move(context, connection, kind, name, PRODUCTION, version=1, how="registered")
    return row


def _check_move(context: Context, name: str, label: str, last: Row | None, expected: int | None) -> None:
    if label == LATEST:
        raise Refusal(400, "invalid_label", "label: latest is always the newest version, and cannot be moved")
    if label == PRODUCTION:
        may_publish(context.caller)
    if expected not in (None, at := (last and last.version) or 0):
        now = f"is now at version {at}" if at else "is not set"
        raise Refusal(409, "stale_version", f"{label} of {name} {now}; look at it again")


def point_label(
    context: Context,
    connection: sa.Connection,
    version: Row,
    label: str,
    *,
    expected: int | None = None,
    how: str = "moved",
) -> None:
    last = _last_move(connection, version.kind, version.name, label)
    if not (last and last.version == version.version):
        _check_move(context, version.name, label, last, expected)
        move = {"version": version.version, "back_to": last and last.id, "how": how}
        _add_move(context, connection, version.kind, version.name, label, **move)


def drop_label(context: Context, connection: sa.Connection, kind: str, name: str, label: str) -> None:
    if label in (PRODUCTION, LATEST):
        raise Refusal(400, "invalid_label", f"label: {label} cannot be removed")
    find_version(connection, kind, name, label)
    last = _last_move(connection, kind, name, label)
    _add_move(context, connection, kind, name, label, back_to=last and last.id, how="removed")


def undo_move(
    context: Context, connection: sa.Connection, kind: str, name: str, label: str, expected: int | None
) -> None:
    last = _last_move(connection, kind, name, label)
    _check_move(context, name, label, last, expected)
    if not (last and last.back_to):
        number = find_version(connection, kind, name, label).version
        raise Refusal(409, "nothing_to_roll_back", f"{label} of {name} was nowhere before version {number}")
    earlier = connection.execute(sa.select(moves).where(moves.c.id == last.back_to)).one()
    move = {"version": earlier.version, "back_to": earlier.back_to, "how": "rolled back"}
    _add_move(context, connection, kind, name, label, **move)
