"""What may remain of forgotten runs, each in a sentence for the operator."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from superwitness.runs.enrichment import has_live_source
from superwitness.runs.refs import RunRef
from superwitness.runs.tables import runs
from superwitness.store.lists import among
from superwitness.upkeep.archive import UNPACKED
from superwitness.upkeep.branches import databases_of, revisions_in
from superwitness.upkeep.records import outside_engines
from superwitness.verdicts.tables import verdicts

if TYPE_CHECKING:
    from superwitness.host import Host


def kept_elsewhere(host: "Host", rows: Sequence[sa.Row[Any]]) -> Iterator[str]:
    if any(row.pieces for row in rows):
        for name in outside_engines(host):
            yield f"Spans and logs stay in {name} until its retention ends. This server no longer shows them."
    for source in sorted({row.source for row in rows if has_live_source(host, RunRef.of(row.ref))}):
        yield f"The products behind {source} runs keep their own titles and transcripts; erase them there."


def kept_by_absent_plugins(host: "Host") -> Iterator[str]:
    with host.db.read() as connection:
        absent = revisions_in(connection).keys() - {branch.branch for branch in host.migrations}
    for plugin in host.plugins.all.values():
        if any(fault.startswith("register_eraser") for fault in plugin.faults):
            absent.add(plugin.name)
    for name in sorted(absent):
        yield f"The {name} plugin is off, and its tables may quote these runs. Turn it on and run this again."
    running = {db.path for db in databases_of(host)}
    home = host.settings.home
    for path in sorted({*home.glob("*.db"), *home.glob(f"{UNPACKED}*")} - running):
        yield f"{path} is not in use, and may hold these runs. Delete it, or turn on the plugin that owns it."


def what_stays(host: "Host", rows: Sequence[sa.Row[Any]], users: Sequence[str]) -> Iterator[str]:
    remembered = sa.select(sa.func.count()).where(
        among(runs.c.session_id, {row.session_id for row in rows} - {None}),
        ~among(runs.c.id, [row.id for row in rows]),
        runs.c.merged_into.is_(None),
        runs.c.erased.is_distinct_from("forgotten"),
    )
    with host.db.read() as connection:
        others = connection.scalar(remembered)
        votes = users and connection.scalar(sa.select(sa.func.count()).where(verdicts.c.end_user.in_(users)))
    if others:
        yield f"Other runs in the same sessions ({others}) may repeat this text as history; see --session."
    if votes:
        yield f"Votes are append-only, so the user's ({votes}) keep the user's id, without their comments."
