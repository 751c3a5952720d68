"""Keeps track of each agent's configurations, and of what each is compared with.

A release is either what the agent declares (every facet but the hashes of its prompt and tools) or one exact
configuration `within` that. The first kind survives a date in the prompt; the second notices a prompt that
changed while the version did not.
"""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Arguments, Context, Host, operation
from superwitness.plugin.configurations import format_selector
from superwitness.plugin.operations import Cursor, Limit, paged
from superwitness.plugin.reading import runs
from superwitness.plugin.text import format_time, short_hash, write_json
from superwitness_monitor.fields import show_list
from superwitness_monitor.signals.sightings import IS_WATCHED
from superwitness_monitor.tables import releases

MIN_RUNS = 10
WATCHED_FOR = timedelta(days=14)
_TEXTS = ("prompt", "tools")
IS_ESTABLISHED = releases.c.runs >= MIN_RUNS


def note_runs(host: Host, connection: sa.Connection, run_ids: Sequence[int]) -> set[tuple[str, str]]:
    """Returns the projects and agents of these runs. Late spans count a run twice, so `runs` is rough."""
    groups = sa.select(
        runs.c.scope_id,
        runs.c.config_id,
        sa.func.count().label("amount"),
        sa.func.min(runs.c.id).label("first_run"),
        sa.func.min(runs.c.sort_at).label("first_at"),
    )
    counted = (
        groups.where(runs.c.id.in_(run_ids), IS_WATCHED)
        .group_by(runs.c.scope_id, runs.c.config_id)
        .subquery()
    )
    now, rows = host.now(), dict[str, dict[str, Any]]()
    for group in connection.execute(
        sa.select(counted, runs.c.config)
        .join(runs, runs.c.id == counted.c.first_run)
        .order_by(counted.c.first_run)
    ):
        facets, scope, within = group.config or {}, group.scope_id or "", ""
        declared = {name: value for name, value in facets.items() if name not in _TEXTS}
        for level in (declared, {"id": group.config_id}) if declared else ():
            id = short_hash(write_json([scope, level], sort_keys=True), 16)
            row = rows.setdefault(
                id,
                {
                    "id": id,
                    "scope": scope,
                    "agent": facets.get("agent", ""),
                    "within": within,
                    "facets": level,
                    "runs": 0,
                    "changes": 0,
                },
            )
            row |= {"seen_at": now, "due_at": now, "first_run": row.get("first_run", group.first_run)}
            row |= {
                "runs": row["runs"] + group.amount,
                "first_at": min(row.get("first_at", group.first_at), group.first_at),
            }
            within = id
    if rows:
        new = host.db.insert(releases)
        earliest = sa.case(
            (new.excluded.first_at < releases.c.first_at, new.excluded.first_at), else_=releases.c.first_at
        )
        changes = {"runs": releases.c.runs + new.excluded.runs, "first_at": earliest}
        connection.execute(
            new.on_conflict_do_update(index_elements=["id"], set_=changes), list(rows.values())
        )
    return {(row["scope"], row["agent"]) for row in rows.values()}


def stir(host: Host, connection: sa.Connection, agents: set[tuple[str, str]]) -> bool:
    """Mark these agents' recent releases as having new evidence. Returns whether there are any."""
    recent = releases.update().where(IS_ESTABLISHED, releases.c.seen_at > host.now() - WATCHED_FOR)
    stirred = recent.values(changes=releases.c.changes + 1)
    return bool(
        sum(
            connection.execute(stirred.filter_by(scope=scope, agent=agent)).rowcount
            for scope, agent in agents
        )
    )


def predecessor(connection: sa.Connection, release: sa.Row[Any]) -> sa.Row[Any] | None:
    query = sa.select(releases).filter_by(scope=release.scope, agent=release.agent, within=release.within)
    peers = connection.execute(
        query.where(IS_ESTABLISHED).order_by(releases.c.first_at, releases.c.first_run)
    ).all()
    # Runs that end before any model call have no model, and are no release of their own.
    line = [peer for peer in peers if "model" in peer.facets] or peers
    ids = [peer.id for peer in line]
    return line[ids.index(release.id) - 1] if release.id in ids[1:] else None


class Release(Struct, kw_only=True):
    scope: str | None
    agent: str | None
    candidate: str
    first_at: str
    baseline: str
    changes: list[str]
    """What differs from the baseline, such as `version 1 → 2`."""
    decision: str
    """`worse` if that holds on any standard, and otherwise the decision on the most used one."""
    sentence: str
    fails_more: bool
    dearer: bool
    compared_at: str
    link: str


class ListReleases(Arguments):
    scope: str | None = Field(None, description="Releases in this project.")
    agent: str | None = None
    cursor: Cursor = None
    limit: Limit = 50


class Releases(Struct):
    releases: list[Release]
    next_cursor: str | None


_show = show_list(
    "releases",
    "first_at agent changes decision fails_more dearer",
    f"No agent has had two configurations of {MIN_RUNS} runs or more.",
)


@operation("GET /v1/releases", grant="read", command="releases", show=_show)
def list_releases(context: Context, args: ListReleases) -> Releases:
    """List agents' new configurations, the newest first, each as last compared with its predecessor."""
    query = sa.select(releases).filter_by(**args.model_dump(include={"scope", "agent"}, exclude_none=True))
    query = query.where(releases.c.result.is_not(None)).order_by(
        releases.c.first_at.desc(), releases.c.first_run.desc()
    )
    with context.host.db.read() as connection:
        rows, cursor = paged(connection, query, args.cursor, args.limit)
    found = [
        Release(
            **row.result,
            scope=row.scope or None,
            agent=row.agent or None,
            candidate=format_selector(row.facets),
            first_at=format_time(row.first_at),
        )
        for row in rows
    ]
    return Releases(found, cursor)
