"""What is measured when somebody asks. Servers that share a database give the same figures."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

import sqlalchemy as sa

from superwitness.plugin import Host, StoreUnavailable
from superwitness.plugin.monitoring import check_health, jobs
from superwitness.plugin.operations import RunFilter
from superwitness.plugin.reading import run_findings, runs

Reading = tuple[str, dict[str, str], float]

FETCHES = "superwitness.source.fetches", "Reads of a source for a run document, by how they ended."
REQUESTS = "superwitness.http.request.duration", "Time from a request to the start of its answer."
BUCKETS_S = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10)
GAUGES = {
    "superwitness.source.up": "1 if the source answers a real request with this server's credential.",
    "superwitness.jobs.due": "Background jobs that are waiting or running.",
    "superwitness.jobs.failing": "Background jobs whose last try failed.",
    "superwitness.recent.runs": "Runs that started in the last hour.",
    "superwitness.recent.findings": "Runs of the last hour that have a finding of this kind.",
    "superwitness.recent.model_calls": "Model calls in the runs of the last hour.",
    "superwitness.recent.failed_model_calls": "Model calls that failed in the runs of the last hour.",
    "superwitness.recent.unpriced_calls": "Model calls with no price in the runs of the last hour.",
    "superwitness.recent.input_tokens": "Input tokens of the runs of the last hour.",
    "superwitness.recent.output_tokens": "Output tokens of the runs of the last hour.",
    "superwitness.recent.usd": "Dollars spent by the runs of the last hour, unpriced calls left out.",
}
_SUMS = ("model_calls", "failed_model_calls", "unpriced_calls", "input_tokens", "output_tokens", "usd")


def read_gauges(host: Host) -> list[Reading]:
    """A figure that is unknown, as while the database is down, is left out rather than given as 0."""
    sources = check_health(host).sources
    readings: list[Reading] = [
        ("superwitness.source.up", {"source": name}, float(status == "ok"))
        for name, status in sources.items()
    ]
    with suppress(StoreUnavailable):
        readings += list(_stored(host)) if sources["verdicts"] == "ok" else []
    return readings


def _stored(host: Host) -> Iterator[Reading]:
    count, now = sa.func.count(), host.now()
    recent = RunFilter.model_validate({"since": now - timedelta(hours=1)}).conditions(host)
    work = sa.select(jobs.c.kind, count.filter(jobs.c.run_at <= now), count.filter(jobs.c.failures > 0))
    by_status = sa.select(runs.c.source, runs.c.status, count).group_by(runs.c.source, runs.c.status)
    found = sa.select(run_findings.c.kind, count).join(runs, runs.c.id == run_findings.c.run_id)
    with host.db.read() as connection:
        for kind, due, failing in connection.execute(work.group_by(jobs.c.kind)):
            yield "superwitness.jobs.due", {"kind": kind}, due
            yield "superwitness.jobs.failing", {"kind": kind}, failing
        for source, status, number in connection.execute(by_status.where(*recent)):
            yield "superwitness.recent.runs", {"source": source, "status": status}, number
        for kind, number in connection.execute(found.where(*recent).group_by(run_findings.c.kind)):
            yield "superwitness.recent.findings", {"kind": kind}, number
        sums = connection.execute(sa.select(*(sa.func.sum(runs.c[n]) for n in _SUMS)).where(*recent)).one()
    for name, total in zip(_SUMS, sums, strict=True):
        if total is not None:
            yield f"superwitness.recent.{name}", {}, float(total)
