"""What each part of a fleet spends: two servers, Postgres and a Victoria cluster, on loopback.

Run `python -m benchmarks.fleet` with victoria-traces and victoria-logs on PATH.
"""

import argparse
import random
import re
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from benchmarks.engines import Stores, cpu_s, stores
from benchmarks.measuring import figure, hardware, median_ms, print_table, send
from benchmarks.products import SuperWitness
from benchmarks.workloads import SHORT, Workload, generate
from superwitness.host import Host
from superwitness.plugin.telemetry import Query
from superwitness.runs.tables import RUNS_LOCK
from superwitness.summaries.rounds import STREAMS_AT_ONCE, SUMMARIES_LOCK
from superwitness.testing.servers import eventually
from superwitness.text import number_hash

IS_LOCKED = (
    "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted "
    f"AND (classid::bigint << 32 | objid::bigint) = {number_hash(RUNS_LOCK)}"
)
WAL_BYTES = "SELECT pg_current_wal_lsn() - '0/0'"
KEPT_BYTES = (
    "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE relname <> 'victoria_held'"
)
LOOKUPS = 200


class Fleet:
    def __init__(self, beside: Stores, servers: list[SuperWitness], host: Host) -> None:
        self.servers, self.host, self.victoria = servers, host, beside.victoria
        self.parts = {f"server {n}": [one.process.pid] for n, one in enumerate(servers, 1)} | beside.parts
        self.sent = 0
        self.phases: dict[str, dict[str, float]] = {}

    def ask(self, sql: str) -> Any:
        with self.host.db.read() as connection:
            return connection.scalar(sa.text(sql))

    def send(self, workload: Workload) -> None:
        """The servers take turns, as behind a load balancer, so runs are split between them."""
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(send, self.servers, (workload.batches[::2], workload.batches[1::2])))
        self.sent += workload.spans

    def await_totals(self) -> float:
        """Returns the share of the wait in which some worker had its turn at writing summaries."""
        locked = []
        while (stored := self.servers[0].stored_spans()) < self.sent:
            for _ in range(5):
                time.sleep(0.03)
                locked.append(self.ask(IS_LOCKED))
        assert stored == self.sent
        return sum(locked) / max(1, len(locked))

    def await_release(self) -> None:
        eventually(lambda: time.sleep(1) or not self.ask("SELECT count(*) FROM victoria_held"), 300)

    @contextmanager
    def phase(self, name: str, spans: int) -> Iterator[None]:
        before, began = cpu_s(self.parts), time.perf_counter()
        yield
        self.phases[name] = {"Spans a second": spans / (time.perf_counter() - began)} | {
            f"CPU in {part}, µs a span": (spent - before[part]) / spans * 1e6
            for part, spent in cpu_s(self.parts).items()
        }

    def lookup_ms(self) -> float:
        """Victoria's CPU for a round of summaries to learn that nobody else sent spans of its traces."""
        engine, before = self.host.trace_engine, cpu_s(self.parts)
        assert engine
        for _ in range(LOOKUPS):
            engine.read(Query([secrets.token_hex(16) for _ in range(STREAMS_AT_ONCE)]))
        return (cpu_s(self.parts)["Victoria"] - before["Victoria"]) / LOOKUPS * 1000

    def victoria_bytes(self) -> float:
        metrics = "".join(node.http.get("/metrics").text for node in self.victoria.nodes["traces"])
        return sum(map(float, re.findall(r"(?m)^v[lt]_compressed_data_size_bytes\S* (\S+)", metrics)))


def measure(fleet: Fleet, workloads: list[Workload]) -> dict[str, float]:
    first, second, third = workloads
    fleet.send(first)
    fleet.await_totals()
    lookups = {fleet.sent: fleet.lookup_ms()}
    wal, kept = fleet.ask(WAL_BYTES), fleet.ask(KEPT_BYTES)
    with fleet.phase("All together", second.spans):
        fleet.send(second)
        fleet.await_totals()
    # Held back for so long, the summariser has to read everything from Victoria, as it does for long runs.
    with fleet.host.db.exclusive(SUMMARIES_LOCK, wait_s=60):
        with fleet.phase("Forwarding", third.spans):
            fleet.send(third)
        with fleet.phase("Confirming", fleet.sent):
            fleet.await_release()
    with fleet.phase("Summarising from Victoria", third.spans):
        locked = fleet.await_totals()
    lookups[fleet.sent] = fleet.lookup_ms()
    turn_s = locked / fleet.phases["Summarising from Victoria"]["Spans a second"] * SHORT.spans
    runs, chance = len(second.traces) + len(third.traces), random.Random(1)
    return {
        "Turns at writing summaries, µs a run": turn_s * 1e6,
        "Bytes a span in Victoria": fleet.victoria_bytes() / fleet.sent,
        "Bytes a run in Postgres": float(fleet.ask(KEPT_BYTES) - kept) / runs,
        "Bytes a span in Postgres's log": float(fleet.ask(WAL_BYTES) - wal) / runs / SHORT.spans,
        "Open a run, ms": median_ms(lambda: fleet.servers[1].open_run(chance.choice(third.traces))),
    } | {f"Victoria's CPU for a lookup among {spans:,} spans, ms": ms for spans, ms in lookups.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3000, help="in each phase")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    sizes = 1000, options.runs, options.runs
    workloads = [generate(SHORT, runs, 3 * options.seed + n) for n, runs in enumerate(sizes)]
    print(f"{hardware()}; seed {options.seed}; {workloads[-1].spans:,} spans in each phase\n")
    with stores("Postgres+Victoria", storage_nodes=2) as beside, SuperWitness(beside.settings) as one:
        two = SuperWitness(beside.settings)
        two.http.headers = one.http.headers
        with two, Host(one.settings) as host:
            host.assume_migrated()
            fleet = Fleet(beside, [one, two], host)
            rest = measure(fleet, workloads)
    del fleet.phases["Confirming"]["Spans a second"]  # It is nearly all waiting, whose CPU is counted too.
    print_table(
        ["", *fleet.phases],
        (
            [name, *(figure(phase[name]) if name in phase else "" for phase in fleet.phases.values())]
            for name in fleet.phases["All together"]
        ),
    )
    print_table(["", "Measured"], ([name, figure(value)] for name, value in rest.items()))


if __name__ == "__main__":
    main()
