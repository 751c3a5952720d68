"""One database: a SQLite file or a Postgres DSN."""

import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from superwitness.errors import StoreUnavailable
from superwitness.store import sqlite as sqlite_file
from superwitness.text import number_hash, write_json

log = logging.getLogger(__name__)
T = TypeVar("T")

# Under the 10 s after which OTLP exporters give up, so that they hear a 503 and retry.
WAIT_S = 5
_POLL_S = 0.01
_REST_S = 1
# Postgres gives an internal error for a write to a standby, as during a failover.
_OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)


class Database:
    """Hands out connections. It connects on first use, and a fault becomes `StoreUnavailable`."""

    def __init__(self, target: Path | str, *, page_bytes: int = 4096) -> None:
        self.path = target if isinstance(target, Path) else None
        self.is_postgres = self.path is None
        self.ready = False
        """Set once the schema is known to be current."""
        self._target = target
        self._resting_until = 0.0
        self._page_bytes = page_bytes
        self.engine = sa.create_engine(
            "postgresql+psycopg://" if self.is_postgres else "sqlite://",
            creator=self._connect_postgres if self.is_postgres else self._connect_sqlite,
            poolclass=sa.QueuePool,
            pool_size=8,
            max_overflow=12,
            pool_timeout=WAIT_S,
            pool_use_lifo=True,
            hide_parameters=True,
            json_serializer=lambda value: write_json(value).decode(),
            json_deserializer=msgspec.json.decode,
        )
        if self.is_postgres:
            sa.event.listen(self.engine, "checkout", self._ping_postgres)

    def _connect_postgres(self) -> Any:
        from superwitness.store import postgres

        return postgres.connect(str(self._target), WAIT_S)

    def _ping_postgres(self, connection: Any, *_pooling: Any) -> None:
        from superwitness.store import postgres

        postgres.ping(connection, WAIT_S)

    def _connect_sqlite(self) -> Any:
        return sqlite_file.connect(Path(self._target), self._page_bytes, WAIT_S)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A connection whatever the state of the schema. Only migrations need this."""
        if time.monotonic() < self._resting_until:
            raise StoreUnavailable("the database is not answering; try again shortly")
        try:
            with self.engine.connect() as connection:
                yield connection
        except _OUTAGES as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            log.warning("store.unavailable", extra={"cause": cause})
            if isinstance(error, sa.exc.TimeoutError):
                # Callers that queued behind this one are refused at once, and do not each wait in turn.
                self._resting_until = time.monotonic() + _REST_S
            if re.search("disk is full|No space left", cause):
                raise StoreUnavailable("the database's disk is full; nothing was written") from error
            raise StoreUnavailable("the database is not answering; try again shortly") from error

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A connection for reading. Each statement sees what was committed before it."""
        if not self.ready:
            raise StoreUnavailable("the database has not been migrated yet; try again shortly")
        with self.connect() as connection:
            yield connection

    @contextmanager
    def write(
        self, lock: str | None = None, *, bulk: bool = False, durable: bool = True
    ) -> Iterator[sa.Connection]:
        """A transaction that is durable once the block ends. Those that name one `lock` take turns.

        `bulk` is for batches that nobody is waiting for. On SQLite they let other writers go first, and a
        batch that need not be `durable` may be undone, whole, by a loss of power before the next `sync`.
        """
        with self.read() as connection, ExitStack() as stack:
            if bulk and not self.is_postgres:
                stack.enter_context(sqlite_file.batch_settings(connection, durable=durable))
            self.begin(connection, lock, bulk=bulk)
            yield connection
            connection.commit()

    def sync(self) -> None:
        """Make every transaction so far durable."""
        if not self.is_postgres:
            # Any change will do: its commit syncs the one log that the earlier ones are in.
            with self.write() as connection:
                connection.exec_driver_sql("PRAGMA user_version = 0")

    @contextmanager
    def schema_change(self) -> Iterator[sa.Connection]:
        """A transaction for migrations. It waits for another's, however long that takes."""
        import filelock

        turn = (
            nullcontext() if self.is_postgres else filelock.FileLock(f"{self.path}.migrate.lock", mode=0o600)
        )
        with self.connect() as connection, turn:
            if self.is_postgres:
                connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
            self.begin(connection, "migrate")
            if self.is_postgres:
                # Waiting for a table's lock would hold up every query that comes after.
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{WAIT_S}s'")
            yield connection
            connection.commit()

    def begin(self, connection: sa.Connection, lock: str | None, *, bulk: bool = False) -> None:
        if not self.is_postgres:
            sqlite_file.begin(connection, WAIT_S, bulk=bulk)
        elif lock:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(number_hash(lock))))

    @contextmanager
    def exclusive(self, name: str, wait_s: float = 0) -> Iterator[bool]:
        """Try to be the only one doing `name`, holding no write lock. A crash lets go."""
        if self.is_postgres:
            deadline = time.monotonic() + wait_s
            attempt = sa.select(sa.func.pg_try_advisory_xact_lock(number_hash(name)))
            with self.read() as connection:
                while not (alone := bool(connection.scalar(attempt))) and time.monotonic() < deadline:
                    time.sleep(_POLL_S)
                yield alone
            return
        import filelock

        lock = filelock.FileLock(f"{self.path}.{name}.lock", mode=0o600)
        try:
            lock.acquire(timeout=wait_s, poll_interval=_POLL_S)
        except filelock.Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return postgresql.insert(table) if self.is_postgres else sqlite.insert(table)

    def close(self) -> None:
        self.engine.dispose()


def batched(items: Iterable[T], size: int = 2000) -> Iterator[Sequence[T]]:
    """Slices small enough for one `IN (…)` on either database."""
    whole = list(items)
    return (whole[start : start + size] for start in range(0, len(whole), size))
