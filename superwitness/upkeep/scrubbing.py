"""Takes erased text out of the databases' files, where deleted rows would otherwise linger."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import sqlalchemy as sa

from superwitness.errors import StoreUnavailable
from superwitness.store.space import scrub
from superwitness.upkeep.branches import databases_of, owners_database

if TYPE_CHECKING:
    from superwitness.host import Host

# Anything larger takes so long to rewrite that exporters might give up, so the operator chooses the time.
SQLITE_FILE_BYTES = 10**9
POSTGRES_TABLE_BYTES = 200 * 10**6
OLD_READS_WAIT_S = 30
_REWRITE = "`superwitness forget --rewrite`"

_TABLES = sa.text("""
    SELECT t.oid::regclass::text, pg_total_relation_size(t.oid), pg_has_role(t.relowner, 'USAGE')
    FROM pg_class AS t JOIN pg_class AS runs USING (relnamespace, relowner)
    WHERE runs.oid = 'runs'::regclass AND t.relkind = 'r' ORDER BY 1""")
# A rewrite keeps the deleted rows that an earlier transaction, or a standby's, might still ask for.
_HAS_OLDER_READER = sa.text("""
    SELECT age(CAST(:since AS xid)) <= ANY (
        SELECT age(backend_xid) FROM pg_stat_activity
        UNION SELECT age(xmin) FROM pg_replication_slots
        UNION SELECT age(backend_xmin) FROM pg_stat_activity
        WHERE pid != pg_backend_pid() AND coalesce(datname = current_database(), true))""")


def scrub_stores(host: "Host", *, large_too: bool) -> Iterator[str]:
    """Yields a sentence for each place where erased text may remain."""
    for db in databases_of(host):
        if db.path:
            rewrite = large_too or db.path.stat().st_size <= SQLITE_FILE_BYTES
            if cause := scrub(db, rewrite=rewrite):
                yield f"Erased text may remain in {db.path.name}: {cause}. Run {_REWRITE} later."
            elif not rewrite:
                yield (
                    f"The text is overwritten, but fragments may remain in gaps of {db.path.name}. "
                    f"Run {_REWRITE} at a time when writes can wait."
                )
    if host.db.is_postgres:
        try:
            with closing(owners_database(host)) as owner, owner.connect() as connection:
                remedy = _rewrite(connection.execution_options(isolation_level="AUTOCOMMIT"), large_too)
        except StoreUnavailable:
            remedy = f"Its tables were busy, or the owner could not connect. Run {_REWRITE} later."
        if remedy:
            yield f"The text is deleted, but may remain in Postgres's data files. {remedy}"


def _rewrite(owner: sa.Connection, large_too: bool) -> str | None:
    """Returns what the operator must do, if it could not rewrite every table."""
    tables = owner.execute(_TABLES).all()
    if not all(is_owned for _, _, is_owned in tables):
        return f"Only the tables' owner can rewrite them. Run {_REWRITE} with SW_MIGRATE_DATABASE_URL."
    if not _outwait_older_readers(owner):
        return f"A long transaction, such as a backup, is under way. Run {_REWRITE} later."
    large = [name for name, size, _ in tables if size > POSTGRES_TABLE_BYTES and not large_too]
    # The planner's statistics quote a sample of each column, so they are renewed and then rewritten too.
    for name, _, _ in tables:
        if name not in large:
            owner.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {name}")
    _outwait_older_readers(owner)
    owner.exec_driver_sql("VACUUM FULL pg_statistic")
    return f"Run {_REWRITE} at a time when all use of {', '.join(large)} can wait." if large else None


def _outwait_older_readers(connection: sa.Connection) -> bool:
    since = connection.scalar(sa.text("SELECT pg_current_xact_id()::xid::text"))
    deadline = time.monotonic() + OLD_READS_WAIT_S
    while connection.scalar(_HAS_OLDER_READER, {"since": since}):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
