"""Stores summaries, and what follows from them, in one transaction."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from msgspec import structs

from superwitness.runs.erased import note_late_records
from superwitness.runs.recording import DERIVED_CASE
from superwitness.runs.refs import ATTEMPT_ID
from superwitness.runs.tables import RUNS_LOCK, run_aliases, run_findings, run_usage, runs
from superwitness.store.bulk import insert_many
from superwitness.store.database import Database
from superwitness.store.lists import among, among_given
from superwitness.summaries.observers import Summary
from superwitness.summaries.placing import Placing
from superwitness.summaries.strays import adopt_strays, hide_run

if TYPE_CHECKING:
    from superwitness.host import Host

log = logging.getLogger(__name__)

_REPORTS_OWN = {
    *("scope_id", "scope_name", "title", "executor", "executor_name", "status", "source_status"),
    *("started_at", "ended_at", "reported_at", "updated_at"),
}
_FIXED = {"source", "external_ref", "first_seen_at", "revision"}

_INSERTS = {table: table.insert() for table in (run_usage, run_findings)}
_IDS = sa.select(runs.c.id, runs.c.ref).where(among_given(runs.c.ref, "refs"))
# A ref that is a run again, or for the first time, no longer stands for another.
_FREE_NAMES = run_aliases.delete().where(among_given(run_aliases.c.alias, "refs"))
_earlier = runs.alias("earlier")
_UNCASE_LATER_TURNS = (
    runs.update()
    .where(
        among_given(runs.c.session_id, "sessions"),
        runs.c.case_id.startswith(DERIVED_CASE),
        sa.exists().where(
            _earlier.c.session_id == runs.c.session_id,
            _earlier.c.sort_at < runs.c.sort_at,
            _earlier.c.scope_id.is_not_distinct_from(runs.c.scope_id),
            _earlier.c.merged_into.is_(None),
        ),
    )
    .values(case_id=None)
)


@lru_cache(8)
def _upsert(db: Database, columns: tuple[str, ...]) -> sa.Insert:
    insert = db.insert(runs)
    changes: dict[str, Any] = {name: insert.excluded[name] for name in columns if name not in _FIXED}
    changes |= {name: sa.case((runs.c.reported, runs.c[name]), else_=changes[name]) for name in _REPORTS_OWN}
    asked_again = runs.c.revision != insert.excluded.revision
    changes["settle_at"] = sa.case((asked_again, runs.c.settle_at), else_=changes["settle_at"])
    return insert.on_conflict_do_update(index_elements=["source", "external_ref"], set_=changes)


def store_summaries(host: "Host", placing: Placing, summaries: Sequence[Summary]) -> None:
    by_ref = {summary.ref: summary for summary in summaries}
    with host.db.write(RUNS_LOCK, bulk=True, durable=False) as connection:
        placing.confirm(connection)
        if summaries:
            insert_many(
                connection, _upsert(host.db, tuple(summaries[0].row)), [summary.row for summary in summaries]
            )
        for run_id, ref in connection.execute(_IDS, {"refs": by_ref}).all():
            by_ref[ref].id = run_id
        connection.execute(_FREE_NAMES, {"refs": by_ref})
        _store_names(host, connection, placing, by_ref)
        _store_parts(connection, placing, summaries)
        if sessions := {summary.row["session_id"] for summary in summaries} - {None}:
            connection.execute(_UNCASE_LATER_TURNS, {"sessions": sessions})
        adopt_strays(host, connection, summaries)
        _tell_observers(host, connection, summaries)


def _store_names(
    host: "Host", connection: sa.Connection, placing: Placing, by_ref: dict[str, Summary]
) -> None:
    for entry in placing.changed.values():
        if entry.merged_into:
            hide_run(connection, entry.ref, placing.current(entry).ref)
        elif entry.ref not in by_ref:
            connection.execute(runs.update().where(runs.c.ref == entry.ref).values(settle_at=None))
        if entry.ref not in by_ref:
            note_late_records(host, connection, entry)
    aliases = {alias: placing.current(entry).ref for alias, entry in placing.aliases.items()}
    for ref, summary in by_ref.items():
        attempts = {step.attempt for step in summary.recording.by_span.values() if step.attempt}
        aliases |= dict.fromkeys(filter(ATTEMPT_ID.fullmatch, attempts), ref)
    if aliases:
        new = host.db.insert(run_aliases).on_conflict_do_nothing()
        connection.execute(new, [{"alias": alias, "ref": ref} for alias, ref in aliases.items()])


def _store_parts(connection: sa.Connection, placing: Placing, summaries: Sequence[Summary]) -> None:
    known = [summary.id for summary in summaries if placing.changed[summary.ref].row]
    usage = [{"run_id": s.id, **structs.asdict(line)} for s in summaries for line in s.recording.lines]
    kinds = {(s.id, finding.kind) for s in summaries for finding in s.row["findings"] or ()}
    for table, rows in (
        (run_usage, usage),
        (run_findings, [{"run_id": id, "kind": kind} for id, kind in kinds]),
    ):
        if known:
            connection.execute(table.delete().where(among(table.c.run_id, known)))
        insert_many(connection, _INSERTS[table], rows)


def _tell_observers(host: "Host", connection: sa.Connection, summaries: Sequence[Summary]) -> None:
    for observer in host.run_observers:
        try:
            with connection.begin_nested():
                if prepared := [summary for summary in summaries if observer.name in summary.prepared]:
                    observer.store(host, connection, prepared)
        except sa.exc.OperationalError:
            raise  # The database is at fault, and the whole batch will be tried again.
        except Exception:
            log.exception("observer.failed", extra={"observer": observer.name})
