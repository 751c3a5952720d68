"""Background work: a table of leased jobs, so that a crash loses none and servers share them."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from superwitness.errors import StoreUnavailable, SuperWitnessError
from superwitness.store.columns import Json, UtcTime, table_of
from superwitness.text import clip

if TYPE_CHECKING:
    from superwitness.host import Host

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=15)
MAX_BACKOFF_S = 300


@dataclass(frozen=True)
class Job:
    """A kind of work. `run` is called at least once for each enqueued job, so it must be idempotent.

    It may block for any time. If it raises, it is tried again after 1 s, doubling to five minutes. If it
    returns a `timedelta`, it runs again after that long. Jobs of one kind and key never overlap.
    """

    kind: str
    run: Callable[["Host", Any], timedelta | None]
    concurrency: int = 1
    """How many of this kind one server runs at once. Kinds never wait for each other."""
    every: timedelta | None = None
    """Enqueue one, with no payload, this often."""
    when: Callable[["Host"], bool] | None = None
    """A quick read-only test for `every`, which keeps an idle server from writing."""


class JobRow(SQLModel, table=True):
    __tablename__ = "jobs"
    kind: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    payload: Any = Field(sa_type=Json, nullable=True)
    run_at: datetime = Field(sa_type=UtcTime)
    requests: int
    """Counts enqueues, so that one made while the job runs makes it run again."""
    failures: int
    last_error: str | None
    lease: str | None
    lease_until: datetime | None = Field(sa_type=UtcTime)


jobs = table_of(JobRow)


class Jobs:
    def __init__(self, host: "Host") -> None:
        self._host = host
        self._wake = threading.Event()
        self.stopping = threading.Event()
        """Set when the server stops. A long job checks it and returns `timedelta(0)`."""
        self._held: dict[str, tuple[Job, threading.Thread]] = {}
        self._next_due: dict[str, float] = {}
        self._renewed = 0.0
        self._thread = threading.Thread(target=self._loop, name="jobs", daemon=True)

    def enqueue(
        self,
        connection: sa.Connection,
        kind: str,
        payload: Any = None,
        *,
        key: str | None = None,
        run_at: datetime | None = None,
    ) -> None:
        """Add a job in the caller's transaction. One that waits under the same key takes the new payload."""
        new = self._host.db.insert(jobs).values(
            kind=kind,
            key=secrets.token_hex(12) if key is None else key,
            payload=payload,
            run_at=run_at or self._host.now(),
            requests=1,
            failures=0,
        )
        # A job that is backing off keeps its wait.
        when = sa.case((jobs.c.failures > 0, jobs.c.run_at), else_=new.excluded.run_at)
        changes = {"payload": new.excluded.payload, "requests": jobs.c.requests + 1, "run_at": when}
        connection.execute(new.on_conflict_do_update(index_elements=["kind", "key"], set_=changes))

    def wake(self) -> None:
        """Look for work now rather than within a second. Call it after the commit."""
        self._wake.set()

    def hurry(self, job: Job, key: str = "") -> None:
        """Like `wake`. In a command, do the enqueued job here and now, unless a server has begun it."""
        if self._thread.is_alive():
            self.wake()
        elif row := self._claim(job, sa.and_(jobs.c.key == key, self._is_free())):
            done = threading.Event()
            threading.Thread(target=self._keep_lease, args=(row.lease, done), daemon=True).start()
            again: timedelta | None = timedelta(0)  # If it fails or is interrupted, it is left for a server.
            try:
                again = job.run(self._host, row.payload)
            finally:
                done.set()
                self._finish(row, again, 0, None)

    def _keep_lease(self, lease: str, done: threading.Event) -> None:
        while not done.wait(LEASE.total_seconds() / 5):
            with suppress(StoreUnavailable):
                self._renew([lease])

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self.stopping.set()
        self._wake.set()
        deadline = time.monotonic() + 5
        for thread in [self._thread, *(thread for _, thread in self._held.copy().values())]:
            thread.join(max(0, deadline - time.monotonic()))

    def _loop(self) -> None:
        while not self.stopping.is_set():
            self._wake.clear()
            try:
                self._renew_leases()
                self._enqueue_periodic()
                self._claim_due()
            except Exception as error:
                log.warning("jobs.paused: %s", error, exc_info=not isinstance(error, SuperWitnessError))
            self._wake.wait(1)

    def _renew_leases(self) -> None:
        if self._held and time.monotonic() - self._renewed > LEASE.total_seconds() / 5:
            self._renew(list(self._held))
            self._renewed = time.monotonic()

    def _renew(self, leases: list[str]) -> None:
        with self._host.db.write() as connection:
            mine = jobs.update().where(jobs.c.lease.in_(leases))
            connection.execute(mine.values(lease_until=self._host.now() + LEASE))

    def _enqueue_periodic(self) -> None:
        for job in self._host.job_kinds.values():
            if job.every and time.monotonic() >= self._next_due.get(job.kind, 0):
                self._next_due[job.kind] = time.monotonic() + job.every.total_seconds()
                if job.when is None or job.when(self._host):
                    with self._host.db.write() as connection:
                        self.enqueue(connection, job.kind, key="")

    def _is_free(self) -> sa.ColumnElement[bool]:
        return sa.or_(jobs.c.lease.is_(None), jobs.c.lease_until < self._host.now())

    def _claim_due(self) -> None:
        due = sa.and_(jobs.c.run_at <= self._host.now(), self._is_free())
        with self._host.db.read() as connection:
            kinds = connection.scalars(sa.select(jobs.c.kind).where(due).distinct()).all()
        for job in filter(None, map(self._host.job_kinds.get, kinds)):
            running = sum(held is job for held, _ in self._held.copy().values())
            for _ in range(job.concurrency - running):
                if not (row := self._claim(job, due)):
                    break
                thread = threading.Thread(
                    target=self._run, args=(job, row), name=f"job-{job.kind}", daemon=True
                )
                self._held[row.lease] = job, thread
                thread.start()

    def _claim(self, job: Job, wanted: sa.ColumnElement[bool]) -> sa.Row[Any] | None:
        """Lease the oldest job of this kind that is wanted."""
        wanted = sa.and_(jobs.c.kind == job.kind, wanted)
        oldest = sa.select(jobs.c.key).where(wanted).order_by(jobs.c.run_at).limit(1)
        lease = {"lease": secrets.token_hex(8), "lease_until": self._host.now() + LEASE}
        with self._host.db.write("jobs") as connection:
            claim = jobs.update().where(wanted, jobs.c.key == connection.scalar(oldest))
            return connection.execute(claim.values(lease).returning(jobs)).first()

    def _run(self, job: Job, row: sa.Row[Any]) -> None:
        failures, cause = 0, None
        try:
            again = job.run(self._host, row.payload)
        except Exception as error:
            failures, cause = row.failures + 1, clip(str(error) or repr(error), 500)
            again = timedelta(seconds=min(MAX_BACKOFF_S, 2 ** min(row.failures, 16)))
            fields = {"kind": job.kind, "failures": failures, "cause": cause}
            log.warning("job.failed", extra=fields, exc_info=not isinstance(error, SuperWitnessError))
        try:
            self._finish(row, again, failures, cause)
        except SuperWitnessError as error:
            log.warning("job %s will run again when its lease ends: %s", job.kind, error)
        finally:
            del self._held[row.lease]
            self._wake.set()

    def _finish(self, row: sa.Row[Any], again: timedelta | None, failures: int, cause: str | None) -> None:
        mine = sa.and_(jobs.c.kind == row.kind, jobs.c.key == row.key, jobs.c.lease == row.lease)
        untouched = sa.and_(mine, jobs.c.requests == row.requests)
        with self._host.db.write() as connection:
            if again is None:
                connection.execute(jobs.delete().where(untouched))
            else:
                later = jobs.update().values(run_at=self._host.now() + again)
                connection.execute(later.where(mine if failures else untouched))
            connection.execute(
                jobs.update().where(mine).values(lease=None, failures=failures, last_error=cause)
            )
