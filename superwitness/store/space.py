"""Gives a SQLite file's free space back. On Postgres, autovacuum makes it reusable."""

import sqlite3

from superwitness.store.database import WAIT_S, Database
from superwitness.store.sqlite import without_waiting


def used_bytes(db: Database) -> int:
    """How much of a SQLite file holds data."""
    with db.read() as connection:
        size, pages, free = (
            connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
            for name in ("page_size", "page_count", "freelist_count")
        )
    return int(size * (pages - free))


def give_back_space(db: Database) -> None:
    if not db.is_postgres:
        with db.read() as connection:
            # A plain `execute` would step this pragma once, and so free one page.
            connection.connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")


def trim_log(db: Database) -> None:
    """Empty a SQLite file's log, unless a long read needs it. Waiting for that would hold up every writer."""
    with db.read() as connection, without_waiting(connection, WAIT_S):
        connection.connection.executescript("PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(TRUNCATE)")


def scrub(db: Database, *, rewrite: bool, tries: int = 6) -> str | None:
    """Take deleted text out of a SQLite file and its log. Returns the reason if that could not be done.

    Deleted rows are overwritten with zeros, but about one in 200 has left a fragment where it stood before
    its page was split. Only a rewrite, which makes writers wait, removes those.
    """
    cause = None
    for _ in range(tries):
        try:
            with db.connect() as connection:
                driver = connection.connection.cursor()
                if rewrite:
                    driver.execute("VACUUM")
                    rewrite = False
                driver.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                if driver.fetchall()[0][0] == 0:
                    return None
                cause = "a long read, such as a backup, is under way"
        except sqlite3.OperationalError as error:
            cause = str(error)
    return cause
