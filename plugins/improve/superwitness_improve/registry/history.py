"""What is the same for prompts and tools: lists, history, differences and labels."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Arguments, Context, operation
from superwitness.plugin.commands import more
from superwitness.plugin.configurations import unified_diff
from superwitness.plugin.operations import Cursor, Limit, paged
from superwitness.plugin.text import format_time
from superwitness_evals.public import Version
from superwitness_improve.access import may_draft
from superwitness_improve.registry.entries import Head, head_fields
from superwitness_improve.registry.usage import usage_of
from superwitness_improve.registry.versions import (
    LATEST,
    PRODUCTION,
    Kind,
    Label,
    Name,
    current_labels,
    drop_label,
    find_version,
    is_of,
    labels_of,
    lock_of,
    point_label,
    undo_move,
)
from superwitness_improve.tables import moves, versions

MOVES_SHOWN = 50


class Entry(Struct):
    kind: str
    name: str
    latest: int
    labels: dict[str, int]
    updated_at: str
    page: str


class Entries(Struct):
    entries: list[Entry]
    next_cursor: str | None


class ListRegistry(Arguments):
    kind: Kind | None = None
    cursor: Cursor = None
    limit: Limit = 100


def _labels_text(labels: dict[str, int]) -> str:
    return ", ".join(f"{label}={version}" for label, version in labels.items())


def _show_entries(answer: dict[str, Any]) -> str:
    lines = [
        f"{e['kind']:6}  {e['name']}@{e['latest']}  {_labels_text(e['labels'])}" for e in answer["entries"]
    ]
    return "\n".join(lines + more(answer)) or "Nothing is registered yet."


@operation("GET /v1/registry", grant="read", command="registry list", show=_show_entries)
def list_registry(context: Context, args: ListRegistry) -> Entries:
    """List the registered prompts and tools, with the version that each label points at."""
    key = versions.c.kind, versions.c.name
    query = sa.select(*key, sa.func.max(versions.c.version), sa.func.max(versions.c.created_at))
    query = (query.where(versions.c.kind == args.kind) if args.kind else query).group_by(*key).order_by(*key)
    labels: defaultdict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    with context.host.db.read() as connection:
        rows, cursor = paged(connection, query, args.cursor, args.limit)
        for move in connection.execute(current_labels(moves.c.name.in_([row.name for row in rows]))):
            labels[move.kind, move.name][move.label] = move.version
    entries = [
        Entry(kind, name, latest, labels[kind, name], format_time(at), f"/{kind}s/{name}")
        for kind, name, latest, at in rows
    ]
    return Entries(entries, cursor)


class Named(Arguments):
    kind: Kind
    name: Name


class ListVersions(Named):
    cursor: Cursor = None
    limit: Limit = 20


class UsedVersion(Head, kw_only=True):
    selector: str | None
    """Picks the runs that used it, for the run list, scores and comparisons. Null if none has."""
    runs: int


class Move(Struct):
    label: str
    version: int | None
    how: str
    moved_by: str
    moved_at: str


class History(Struct):
    labels: dict[str, int]
    can_roll_back: list[str]
    """The labels that have been somewhere else."""
    versions: list[UsedVersion]
    next_cursor: str | None
    moves: list[Move]
    """The latest 50 moves of its labels."""


def _show_history(answer: dict[str, Any]) -> str:
    lines = [
        "  ".join(
            filter(
                None,
                [v["ref"], v["created_at"][:16], f"{v['runs']:,} runs", ", ".join(v["labels"]), v["note"]],
            )
        )
        for v in answer["versions"]
    ]
    return "\n".join(lines + more(answer))


@operation(
    "GET /v1/registry/{kind}/{name}/versions",
    grant="read",
    command="registry history KIND NAME",
    show=_show_history,
)
def list_registry_versions(context: Context, args: ListVersions) -> History:
    """List a prompt's or tool's versions, the newest first, with the runs that used each."""
    query = (
        sa.select(versions).where(is_of(versions, args.kind, args.name)).order_by(versions.c.version.desc())
    )
    moved = sa.select(moves).where(is_of(moves, args.kind, args.name)).order_by(moves.c.id.desc())
    with context.host.db.read() as connection:
        find_version(connection, args.kind, args.name, LATEST)
        labels = labels_of(connection, args.kind, args.name)
        last = connection.execute(current_labels(is_of(moves, args.kind, args.name)))
        moved_before = [move.label for move in last if move.back_to]
        rows, cursor = paged(connection, query, args.cursor, args.limit)
        listed = [
            UsedVersion(**head_fields(row, labels), selector=used.selector, runs=used.runs)
            for row, used in zip(rows, usage_of(connection, rows), strict=True)
        ]
        log = [
            Move(row.label, row.version, row.how, row.moved_by, format_time(row.moved_at))
            for row in connection.execute(moved.limit(MOVES_SHOWN))
        ]
    return History(labels, moved_before, listed, cursor, log)


class DiffVersions(Named):
    before: Version | None = Field(None, description="By default, the version just before `after`.")
    after: Version | None = Field(None, description="By default, the latest.")


class Difference(Struct):
    before: int
    after: int
    diff: str | None
    """A unified diff, unless a text has more than 5,000 lines."""


def show_diff(answer: dict[str, Any]) -> str:
    return (
        "The texts are too long to compare."
        if answer["diff"] is None
        else answer["diff"] or "No line differs."
    )


@operation(
    "GET /v1/registry/{kind}/{name}/diff", grant="read", command="registry diff KIND NAME", show=show_diff
)
def diff_registry_versions(context: Context, args: DiffVersions) -> Difference:
    """Show what differs between two versions of a prompt or tool."""
    with context.host.db.read() as connection:
        new = find_version(connection, args.kind, args.name, args.after or LATEST)
        old = find_version(connection, args.kind, args.name, args.before or max(1, new.version - 1))
    names = f"{args.name}@{old.version}", f"{args.name}@{new.version}"
    return Difference(old.version, new.version, unified_diff(old.text, new.text, names))


class Labels(Struct):
    labels: dict[str, int]


def _show_labels(answer: dict[str, Any]) -> str:
    return _labels_text(answer["labels"])


class RollBack(Named):
    label: Label = PRODUCTION
    base_version: int | None = Field(
        None, ge=0, description="Refuse unless the label is now at this version."
    )


class MoveLabel(RollBack):
    label: Label
    version: Version


@operation(
    "POST /v1/registry/{kind}/{name}/labels/{label}",
    grant="verdicts:write",
    authorize=may_draft,
    command="registry label KIND NAME LABEL VERSION",
    show=_show_labels,
)
def move_label(context: Context, args: MoveLabel) -> Labels:
    """Point a label at a version of a prompt or tool. Only a person moves `production`."""
    with context.host.db.write(lock_of(args.kind, args.name)) as connection:
        version = find_version(connection, args.kind, args.name, args.version)
        point_label(context, connection, version, args.label, expected=args.base_version)
        return Labels(labels_of(connection, args.kind, args.name))


class RemoveLabel(Named):
    label: Label


@operation(
    "DELETE /v1/registry/{kind}/{name}/labels/{label}",
    grant="verdicts:write",
    authorize=may_draft,
    command="registry unlabel KIND NAME LABEL",
    show=_show_labels,
)
def remove_label(context: Context, args: RemoveLabel) -> Labels:
    """Remove a label, other than `production`, from a prompt or tool."""
    with context.host.db.write(lock_of(args.kind, args.name)) as connection:
        drop_label(context, connection, args.kind, args.name, args.label)
        return Labels(labels_of(connection, args.kind, args.name))


@operation(
    "POST /v1/registry/{kind}/{name}/rollback",
    grant="verdicts:write",
    authorize=may_draft,
    command="registry rollback KIND NAME",
    show=_show_labels,
)
def roll_back_label(context: Context, args: RollBack) -> Labels:
    """Put a label back where it was. Doing it again goes further back. Only a person moves `production`."""
    with context.host.db.write(lock_of(args.kind, args.name)) as connection:
        undo_move(context, connection, args.kind, args.name, args.label, args.base_version)
        return Labels(labels_of(connection, args.kind, args.name))
