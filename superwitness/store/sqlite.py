"""Connections to a SQLite file, and the queue for its one write lock."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

_LOG_BYTES = 24 * 2**20
_RETRY_S, _BULK_RETRY_S = 0.001, 0.005


def connect(path: Path, page_bytes: int, wait_s: float) -> sqlite3.Connection:
    import filelock

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Turning WAL on ignores the busy timeout, so processes that start together take turns.
    with filelock.FileLock(f"{path}.open.lock", mode=0o600):
        # An empty file is what a start leaves if it is killed just here.
        is_new = not path.exists() or not path.stat().st_size
        if is_new:
            path.touch(mode=0o600)
        connection = sqlite3.connect(path, timeout=wait_s, isolation_level=None, check_same_thread=False)
        if is_new:
            connection.execute(f"PRAGMA page_size = {page_bytes}")
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")
    # A long log writes a page that several batches change once, and one that keeps its length syncs faster.
    connection.execute(f"PRAGMA wal_autocheckpoint = {_LOG_BYTES // page_bytes}")
    connection.execute(f"PRAGMA journal_size_limit = {2 * _LOG_BYTES}")
    return connection


@contextmanager
def batch_settings(connection: sa.Connection, *, durable: bool) -> Iterator[None]:
    """Each insert that fires a trigger keeps the pages it changes, in case it is undone, in a temporary file.

    Memory is twice as quick, but cannot be the rule, since `VACUUM` and large sorts use the same place.
    """
    driver: Any = connection.connection.driver_connection
    driver.executescript(
        f"PRAGMA temp_store = MEMORY; PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}"
    )
    try:
        yield
    finally:
        driver.rollback()
        driver.executescript("PRAGMA temp_store = DEFAULT; PRAGMA synchronous = FULL")


@contextmanager
def without_waiting(connection: sa.Connection, wait_s: float) -> Iterator[None]:
    """Statements give up at once on a lock that is held. Afterwards they wait `wait_s` again."""
    driver: Any = connection.connection.driver_connection
    driver.execute("PRAGMA busy_timeout = 0")
    try:
        yield
    finally:
        driver.execute(f"PRAGMA busy_timeout = {round(1000 * wait_s)}")


def begin(connection: sa.Connection, wait_s: float, *, bulk: bool) -> None:
    """Take the write lock now: a deferred transaction that later writes fails instead of waiting its turn.

    SQLite's own waiting sleeps for up to 100 ms at a time, in which a stream of batches would always get
    in first. Here whoever is not `bulk` asks more often, and so is usually next.
    """
    began = time.monotonic()
    with without_waiting(connection, wait_s):
        while True:
            try:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                return
            except sa.exc.OperationalError as error:
                waited_s = time.monotonic() - began
                if waited_s > wait_s or "locked" not in str(error.orig):
                    raise
            time.sleep(max(_BULK_RETRY_S if bulk else _RETRY_S, waited_s / 100))
