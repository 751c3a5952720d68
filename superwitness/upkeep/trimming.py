"""Empties SQLite's write-ahead logs once writing has paused. They keep the length that a burst gave them."""

import time
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from superwitness.jobs import Job
from superwitness.store.database import Database
from superwitness.store.space import trim_log
from superwitness.upkeep.branches import databases_of

if TYPE_CHECKING:
    from superwitness.host import Host

_LONG_BYTES = 2**20
_PAUSE_S = 3


def _long_logs(host: "Host", paused_s: float) -> list[Database]:
    logs = {db: Path(f"{db.path}-wal") for db in databases_of(host) if not db.is_postgres}
    states = {db: log.stat() for db, log in logs.items() if log.exists()}
    return [
        db
        for db, state in states.items()
        if state.st_size > _LONG_BYTES and time.time() - state.st_mtime >= paused_s
    ]


def _trim(host: "Host", _payload: None) -> None:
    for db in _long_logs(host, paused_s=0):
        trim_log(db)


TRIM = Job("trim-logs", _trim, every=timedelta(seconds=5), when=lambda host: bool(_long_logs(host, _PAUSE_S)))
