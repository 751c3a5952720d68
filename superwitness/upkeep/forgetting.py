"""`superwitness forget`: erases the text of runs wherever it is kept, and names what is out of reach."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from msgspec import Struct

from superwitness.errors import Refusal, SuperWitnessError
from superwitness.jobs import Job
from superwitness.operations import Context, operation
from superwitness.runs.erased import FORGET_AGAIN
from superwitness.runs.gathering import piece_keys
from superwitness.runs.refs import find_run
from superwitness.runs.tables import RUNS_LOCK, runs
from superwitness.search.index import remove_runs
from superwitness.store.database import batched
from superwitness.store.space import scrub
from superwitness.summaries.rounds import fitting_batches
from superwitness.upkeep.branches import databases_of
from superwitness.upkeep.choosing import Forget, chosen_runs, stored_ids, under_masked_ids
from superwitness.upkeep.erasers import Eraser, erasure_of
from superwitness.upkeep.quotes import erase_prompts, erase_reasons, erase_summaries
from superwitness.upkeep.records import doom, erase_records, illegible, read_pieces, streams_by_ref
from superwitness.upkeep.remains import kept_by_absent_plugins, kept_elsewhere, what_stays
from superwitness.upkeep.scrubbing import scrub_stores

if TYPE_CHECKING:
    from superwitness.host import Host

log = logging.getLogger(__name__)

_CATCH_UP_S = 60


class Forgotten(Struct):
    runs: list[str]
    out_of_reach: list[str]
    """Copies that remain. If there are none, the runs' text is gone from this server."""
    notes: list[str]


def _erase_telemetry(host: "Host", run_ids: Sequence[int]) -> None:
    for some in batched(run_ids):
        # Read now that the runs are marked: until then, the summariser could still give them more.
        with host.db.read() as connection:
            rows = connection.execute(sa.select(runs).where(runs.c.id.in_(some))).all()
        by_ref = {row.ref: row for row in rows}
        for refs in fitting_batches(host, streams_by_ref(rows)):
            if keys := {key for ref in refs for key in piece_keys(by_ref[ref])}:
                streams = {stream for stream, _, _ in keys}
                pieces = read_pieces(host, streams)
                doomed = doom(keys, pieces, and_later=True)
                doomed.bury(host.db)
                erase_records(host, doomed)
                if illegible(host, streams, pieces):
                    raise Refusal(409, "plugin_off", "the plugin that received some of them is off")


def _erase_runs(
    host: "Host", rows: Sequence[sa.Row[Any]], users: Sequence[str] = ()
) -> tuple[list[str], bool]:
    """Returns the copies that are out of reach, and whether asking again could reach some of them."""
    with host.db.read() as connection:
        erasure = erasure_of(connection, rows, users)
    erase_summaries(host, erasure.run_ids)
    erase_prompts(host, rows)
    stuck, failures = erase_reasons(host, erasure), []
    remove_runs(host, erasure.run_ids, thorough=True)
    try:
        _erase_telemetry(host, erasure.run_ids)
    except Refusal as refusal:
        failures.append(f"Spans and logs were not erased: {refusal}. Run this again.")
    for eraser in host.collect("register_eraser", Eraser):
        try:
            stuck += eraser.forget(host, erasure)
        except Exception:
            log.exception("eraser.failed", extra={"eraser": eraser.name})
            failures.append(f"{eraser.name} failed to erase its copies; the log says why. Run this again.")
    return stuck + failures, bool(failures)


@operation("POST /v1/forget", grant="admin", mcp=False, max_body_bytes=2**20)
def forget(context: Context, args: Forget) -> Forgotten:
    """Erase the text of runs, sessions or end users for good. Their totals and scores stay.

    It is safe to repeat. `out_of_reach` names each copy that this server could not erase.
    """
    host = context.host
    context.caller.require_project(None)
    if not (args.runs or args.sessions or args.users):
        if args.rewrite and not args.dry_run:
            return Forgotten([], list(scrub_stores(host, large_too=True)), [])
        raise Refusal(400, "invalid_runs", "name a run, a session or a user to forget")
    host.summaries.catch_up(_CATCH_UP_S)
    rows = chosen_runs(host, args)
    stuck = [*kept_elsewhere(host, rows), *under_masked_ids(host, args)]
    absent = list(kept_by_absent_plugins(host))
    if not args.dry_run:
        remaining, failed = _erase_runs(host, rows, args.users)
        # The user's id goes last, because a second try finds the runs by it.
        if args.users and not (failed or absent):
            _erase_user_ids(host, args)
        stuck += [*remaining, *scrub_stores(host, large_too=args.rewrite)]
        log.info("runs.forgotten", extra={"runs": len(rows), "by": context.caller.id})
    return Forgotten([row.ref for row in rows], stuck + absent, list(what_stays(host, rows, args.users)))


def _erase_user_ids(host: "Host", args: Forget) -> None:
    theirs = runs.c.user_id.in_(stored_ids(host, *args.users)), runs.c.erased == "forgotten"
    with host.db.write(RUNS_LOCK) as connection:
        connection.execute(runs.update().where(*theirs).values(user_id=None))


def _forget_again(host: "Host", ref: str) -> None:
    """More of a forgotten run has arrived, in a trace that no tombstone knew."""
    if row := find_run(host, ref):
        stuck, failed = _erase_runs(host, [row])
        if failed:
            raise SuperWitnessError(stuck[-1])
        for db in databases_of(host):
            if db.path:
                scrub(db, rewrite=False, tries=1)


AGAIN = Job(FORGET_AGAIN, _forget_again)
