"""Expires telemetry by age and by size. Summaries and verdicts stay."""

import logging
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from superwitness.jobs import Job
from superwitness.runs.erased import with_expiry_notice
from superwitness.runs.gathering import piece_keys
from superwitness.runs.tables import RUNS_LOCK, run_aliases, run_calls, runs
from superwitness.search.index import remove_runs
from superwitness.store.lists import among
from superwitness.store.space import give_back_space
from superwitness.summaries.rounds import SUMMARIES_LOCK, ask_engines, fitting_batches
from superwitness.telemetry.engines import SESSION_STREAM
from superwitness.telemetry.tombstones import Doomed
from superwitness.upkeep.erasers import Eraser, erasure_of
from superwitness.upkeep.records import (
    doom,
    engines_of,
    erase_records,
    illegible,
    outside_engines,
    read_pieces,
    streams_by_ref,
)
from superwitness.upkeep.settings import UpkeepSettings
from superwitness.verdicts.tables import verdicts

if TYPE_CHECKING:
    from superwitness.host import Host

log = logging.getLogger(__name__)

RUNS_A_PASS = 10_000
# Taking runs out of the search index reads all of it, so each pass should have many to take:
# one starts when a run is this share of its time overdue (an hour in 30 days), and goes this far under a cap.
_OVERDUE = 1 / 720
_UNDER_CAP = 0.9
_MARKS_AT_ONCE = 100_000


def _judged(kinds: Sequence[str], subject: Any) -> sa.ColumnElement[bool]:
    on_it = verdicts.c.subject_kind.in_(kinds), verdicts.c.subject_ref == subject
    return sa.exists().where(*on_it, verdicts.c.judge_kind == "human").correlate_except(verdicts)


EXPIRABLE = sa.and_(
    # As `runs_expiry_idx` has it, word for word, or SQLite would not use that index.
    sa.text("erased IS NULL AND heard_at IS NOT NULL AND origin NOT IN ('import', 'experiment')"),
    runs.c.merged_into.is_(None),
    ~_judged(["run"], runs.c.ref),
    ~_judged(["session"], runs.c.session_id),
    ~sa.exists().where(run_aliases.c.ref == runs.c.ref, _judged(["run", "attempt"], run_aliases.c.alias)),
)
_ROWS: sa.Select[Any] = sa.select(*runs.c["id", "ref", "pieces", "notices", "heard_at"])


def _oldest(host: "Host", limit: int, before: datetime | None = None) -> Sequence[sa.Row[Any]]:
    """Without a time, those that have ended."""
    old = runs.c.heard_at <= before if before else runs.c.settle_at.is_(None)
    with host.db.read() as connection:
        return connection.execute(_ROWS.where(EXPIRABLE, old).order_by(runs.c.heard_at).limit(limit)).all()


def stored_bytes(host: "Host") -> int:
    return sum(size for _, size in ask_engines(host, lambda engine: engine.stored_bytes))


def _is_due(host: "Host") -> bool:
    settings = host.plugin_settings(UpkeepSettings)
    if host.trace_engine is None:
        return False  # The records may be with an engine that is off, and would then never be erased.
    if settings.retention and _oldest(host, 1, host.now() - settings.retention * (1 + _OVERDUE)):
        return True
    cap = settings.retention_size
    return bool(cap and stored_bytes(host) > cap and _oldest(host, 1))


def _unsummarised_streams(host: "Host") -> set[str]:
    marks = ask_engines(host, lambda engine: engine.changes, _MARKS_AT_ONCE)
    return {stream for _, changes in marks for change in changes for stream in change.streams}


def expire_batch(host: "Host", heard: dict[int, datetime], earlier: list[int], key: str) -> list[int]:
    """Expire these runs, unless one has been judged or heard from since. Returns the ids of those done."""
    erases = bool(engines_of(host, erasing=True))
    with host.db.exclusive(SUMMARIES_LOCK, wait_s=30) as alone:
        if not alone:
            return []
        with host.db.read() as connection:
            found = connection.execute(_ROWS.where(EXPIRABLE, among(runs.c.id, heard)))
            rows = [row for row in found if row.heard_at == heard[row.id]]
        if erases:
            streams = streams_by_ref(rows)
            every = {stream for mine in streams.values() for stream in mine}
            pieces = read_pieces(host, every)
            growing = _unsummarised_streams(host)
            rows = [row for row in rows if growing.isdisjoint(streams[row.ref])]
            keys = {key for row in rows for key in piece_keys(row)}
            erase_records(host, doom(keys, pieces, and_later=False))
            erase_records(host, _Whole(illegible(host, every, pieces)))
        if not rows:
            return []
        # An engine with a retention of its own may have the records still, and only a read can tell.
        gone = erases and not outside_engines(host)
        mark = runs.update().where(runs.c.id == sa.bindparam("run"), runs.c.erased.is_(None))
        with host.db.write(RUNS_LOCK) as connection:
            connection.execute(
                mark.values(erased="expired"),
                [
                    {"run": row.id, "notices": with_expiry_notice(row) if gone else row.notices}
                    for row in rows
                ],
            )
            # In case this pass dies before it asks for the same job at once.
            later = host.now() + timedelta(minutes=10)
            done = [row.id for row in rows]
            host.jobs.enqueue(connection, TIDY.kind, earlier + done, key=key, run_at=later)
    return done


def _expire_rows(host: "Host", rows: Sequence[sa.Row[Any]], done: list[int], key: str) -> bool:
    by_ref, before = {row.ref: row for row in rows}, len(done)
    for refs in fitting_batches(host, streams_by_ref(rows)):
        if host.jobs.stopping.is_set():
            break
        heard = {by_ref[ref].id: by_ref[ref].heard_at for ref in refs}
        done += host.workers.submit(expire_batch, heard, done, key).result()
    return len(done) > before


def _expire(host: "Host", _payload: None) -> timedelta | None:
    settings, key = host.plugin_settings(UpkeepSettings), secrets.token_hex(8)
    done: list[int] = []
    if settings.retention:
        _expire_rows(host, _oldest(host, RUNS_A_PASS, host.now() - settings.retention), done, key)
    if (cap := settings.retention_size) and (size := stored_bytes(host)) > cap:
        with host.db.read() as connection:
            count = connection.scalars(sa.select(sa.func.count()).select_from(runs).where(EXPIRABLE)).one()
        run_bytes = size / max(1, count)
        while (excess := size - cap * _UNDER_CAP) > 0 and len(done) < RUNS_A_PASS:
            # Runs differ in size, so it goes a part of the way and measures again.
            wanted = min(RUNS_A_PASS, int(excess / run_bytes / 4) + 1)
            if not _expire_rows(host, _oldest(host, wanted), done, key):
                break
            size = stored_bytes(host)
    if done:
        log.info("runs.expired", extra={"runs": len(done)})
        with host.db.write() as connection:
            host.jobs.enqueue(connection, TIDY.kind, done, key=key)
    return timedelta(0) if len(done) >= RUNS_A_PASS else None


def _tidy(host: "Host", run_ids: list[int]) -> None:
    """Drop what was kept beside the telemetry of runs that have expired."""
    expired = sa.select(runs).where(among(runs.c.id, run_ids), runs.c.erased == "expired")
    with host.db.read() as connection:
        rows = connection.execute(expired).all()
        erasure = erasure_of(connection, rows)
    if not rows:
        return
    remove_runs(host, erasure.run_ids, thorough=True)
    with host.db.write(RUNS_LOCK) as connection:
        # Calls are kept to recognise their copies in other traces, which are long past.
        connection.execute(run_calls.delete().where(among(run_calls.c.run_id, [row.id for row in rows])))
    for eraser in host.collect("register_eraser", Eraser):
        eraser.expire(host, erasure)
    give_back_space(host.db)


def _old_sessions(host: "Host") -> set[str]:
    if not (retention := host.plugin_settings(UpkeepSettings).retention):
        return set()
    answers = ask_engines(host, lambda engine: engine.streams, SESSION_STREAM, host.now() - retention)
    return {stream for _, streams in answers for stream in streams}


def _expire_sessions(host: "Host", _payload: None) -> None:
    """A coding agent's session in which nobody prompted is no run, so no run's expiry would take it."""
    for streams in fitting_batches(host, {stream: [stream] for stream in _old_sessions(host)}):
        pieces = read_pieces(host, set(streams))
        idle = set(streams) - {piece.stream for piece in pieces} - illegible(host, set(streams), pieces)
        erase_records(host, _Whole(idle - _unsummarised_streams(host)))


class _Whole(Doomed):
    """Every record of some streams, whoever sent it."""

    def __init__(self, streams: set[str]) -> None:
        super().__init__({(stream, ""): None for stream in streams})

    def __call__(self, stream: str, record: object) -> bool:
        return True


TIDY = Job("tidy-expired", _tidy)


def expiry_jobs(settings: UpkeepSettings) -> list[Job]:
    # A short retention is looked at more often, so that runs outlive it by a tenth at most.
    tenth = max(timedelta(seconds=1), settings.retention / 10) if settings.retention else timedelta.max
    every = min(tenth, timedelta(seconds=15 if settings.retention_size else 300))
    return [
        TIDY,
        Job("expire-runs", _expire, every=every, when=_is_due),
        Job(
            "expire-sessions",
            _expire_sessions,
            every=min(tenth, timedelta(hours=6)),
            when=lambda host: bool(_old_sessions(host)),
        ),
    ]
