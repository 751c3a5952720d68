"""The job that looks at thresholds and releases. It runs only while runs or verdicts come."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from superwitness.plugin import Host, Job
from superwitness.plugin.reading import runs
from superwitness.plugin.text import from_ns
from superwitness_evals.public import suppress_refusal
from superwitness_monitor.analyst import Analyst
from superwitness_monitor.settings import MonitorSettings
from superwitness_monitor.signals.model import Sighting
from superwitness_monitor.signals.raising import raise_signals
from superwitness_monitor.tables import MONITOR_LOCK, releases, thresholds
from superwitness_monitor.watch.regressions import Findings, examine
from superwitness_monitor.watch.releases import predecessor
from superwitness_monitor.watch.thresholds import check_thresholds

_WATCH = "watch-releases"
_REST_A_RUN = timedelta(milliseconds=5)
"""A comparison reads every run of both sides, so a large one is repeated less often."""
_IS_STIRRED = releases.c.changes > sa.literal_column("0")


def ask_for_watch(host: Host, connection: sa.Connection) -> None:
    """For the next tick of the interval, which asking again does not put off."""
    now, every = host.now(), host.plugin_settings(MonitorSettings).watch_every
    host.jobs.enqueue(connection, _WATCH, key="", run_at=now + every - (now - from_ns(0)) % every)


def _findings(host: Host, release: sa.Row[Any]) -> Findings | None:
    with host.db.read() as connection:
        before = predecessor(connection, release)
    with suppress_refusal():  # One side has no runs left that its selector matches.
        return before and host.shared(Analyst).run(examine, dict(release._mapping), dict(before._mapping))
    return None


def _compare(host: Host, release: sa.Row[Any]) -> None:
    found, now = _findings(host, release), host.now()
    values = {"changes": releases.c.changes - release.changes, "result": found and found.result}
    with host.db.write(MONITOR_LOCK) as connection:
        due_at = now + _REST_A_RUN * (found.runs if found else 0)
        connection.execute(
            releases.update().where(releases.c.id == release.id).values(**values, due_at=due_at)
        )
        raise_signals(host, connection, [Sighting(cause, now) for cause in (found.causes if found else ())])
    host.jobs.wake()


def _watch(host: Host, _payload: None) -> timedelta | None:
    check_thresholds(host)
    with host.db.read() as connection:
        due = connection.execute(
            sa.select(releases).where(_IS_STIRRED, releases.c.due_at <= host.now())
        ).all()
    for release in due:
        if host.jobs.stopping.is_set():
            return timedelta(0)
        _compare(host, release)
    with host.db.read() as connection:
        next_due: datetime | None = connection.scalar(
            sa.select(sa.func.min(releases.c.due_at)).where(_IS_STIRRED)
        )
    return max(next_due - host.now(), host.plugin_settings(MonitorSettings).watch_every) if next_due else None


def _is_spending(host: Host) -> bool:
    """A run that is still going brings no arrival, and may be the very one that is running up a bill."""
    query = sa.select(sa.select(thresholds).exists() & sa.exists().where(runs.c.settle_at.is_not(None)))
    with host.db.read() as connection:
        return bool(connection.scalar(query))


def watch_job(host: Host) -> Job:
    return Job(_WATCH, _watch, every=host.plugin_settings(MonitorSettings).watch_every, when=_is_spending)
