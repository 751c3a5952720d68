"""What masking, forgetting, expiry, backup and restore cost: `python -m benchmarks.upkeep [RUNS]`.

It works in one process on a throwaway SQLite store, and prints CPU seconds beside elapsed ones.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from benchmarks.workloads import SHORT, generate
from superwitness.host import Host
from superwitness.jobs import jobs
from superwitness.plugin import Context
from superwitness.plugin.access import OWNER
from superwitness.plugin.reading import runs
from superwitness.telemetry.ingest import redact
from superwitness.telemetry.tombstones import Doomed
from superwitness.times import utc_now
from superwitness.upkeep.backup import back_up
from superwitness.upkeep.expiry import TIDY
from superwitness.upkeep.forgetting import forget
from superwitness.upkeep.restore import restore_backup
from superwitness_embedded.packing import pack_quiet_streams
from superwitness_otlp.decoding import decode
from superwitness_otlp.intake import Batch, receive

PRIVACY: tuple[dict[str, str], ...] = (
    {},
    {"SW_MASK_PATTERNS": r"\b\d{3}-\d\d-\d{4}\b"},
    {"SW_CONTENT": "dropped"},
)


@contextmanager
def timed(label: str) -> Iterator[None]:
    cpu, wall = time.process_time(), time.monotonic()
    yield
    print(f"{label}: {time.process_time() - cpu:.3f} CPU-s, {time.monotonic() - wall:.2f} s", flush=True)


def megabytes(home: Path) -> str:
    return ", ".join(f"{path.name} {path.stat().st_size / 1e6:.1f} MB" for path in sorted(home.glob("*.db")))


def measure(folder: Path, count: int) -> None:
    workload, home, ahead = generate(SHORT, count, 1), folder / "home", [timedelta(0)]
    for settings in PRIVACY:
        batches = [decode("traces", body, is_json=False)[0] for body in workload.batches[:20]]
        with Host(settings) as host:
            redact(host, batches.pop())
            with timed(f"redact {sum(len(batch.spans) for batch in batches)} spans with {settings}"):
                for batch in batches:
                    redact(host, batch)
    with Host({"SW_HOME": str(home)}, clock=lambda: utc_now() + ahead[0]) as host:
        host.migrate()
        with timed(f"ingest {count} runs in {len(workload.batches)} batches"):
            for body in workload.batches:
                receive(host, Batch("traces", body), OWNER)
        host.summaries.catch_up(3600)
        ahead[0] = timedelta(hours=1)
        while pack_quiet_streams(host):
            pass
        with host.db.read() as connection:
            refs = connection.scalars(sa.select(runs.c.ref).limit(1001)).all()
        for some in refs[:1], refs[1:]:
            with timed(f"forget {len(some)}"):
                forget(Context(host, OWNER), runs=some)
        with timed("look up 1,000 batches of 75 traces among the forgotten"):
            for number in range(1000):
                with host.db.read() as connection:
                    Doomed.buried(connection, [f"{number:016x}{trace:016x}" for trace in range(75)])
        with timed(f"back up {megabytes(home)}"):
            back_up(host, folder / "backup")
        with Host({"SW_HOME": str(folder / "new")}) as new, timed("restore"):
            restore_backup(new, folder / "backup")
        ahead[0] = timedelta(days=31)
        with timed("expire the rest"):
            while host.job_kinds["expire-runs"].run(host, None) is not None:
                pass
            with host.db.read() as connection:
                tidying = connection.scalars(sa.select(jobs.c.payload).where(jobs.c.kind == TIDY.kind)).all()
            for run_ids in tidying:
                TIDY.run(host, run_ids)
        print(megabytes(home))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        measure(Path(name), int(sys.argv[1]) if sys.argv[1:] else 20_000)
