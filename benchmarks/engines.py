"""Ingest into each store, side by side: `python -m benchmarks.engines`.

The Victoria columns need victoria-traces and victoria-logs on PATH.
"""

import argparse
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from benchmarks.measuring import hardware, ingest, print_short_and_long, warm_up
from benchmarks.products import SuperWitness, cpu_s_of
from benchmarks.workloads import LONG, SHORT, Workload, generate
from tests.support.postgres import Postgres
from tests.support.victoria import Victoria

STORES = ("SQLite", "Postgres", "SQLite+Victoria", "Postgres+Victoria")
# Victoria compresses the last of what it was sent a second after it has answered.
FLUSH_S = 1.5
Parts = dict[str, list[int]]
"""The ids of each program's first processes."""


@dataclass
class Stores:
    """What runs beside the server."""

    settings: dict[str, str] = field(default_factory=dict)
    parts: Parts = field(default_factory=dict)
    victoria: Any = None


@contextmanager
def stores(name: str, storage_nodes: int = 0) -> Iterator[Stores]:
    """Starts what one of `STORES` needs."""
    beside = Stores(parts={"Postgres": [], "Victoria": []})
    with ExitStack() as stack:
        if "Postgres" in name:
            postgres = stack.enter_context(closing(Postgres(durable=True)))
            beside.settings |= postgres.new_database()
            beside.parts["Postgres"] = [int((postgres.folder / "data/postmaster.pid").read_text().split()[0])]
        if "Victoria" in name:
            beside.victoria = stack.enter_context(closing(Victoria(storage_nodes)))
            beside.settings |= beside.victoria.new_tenant().settings
            beside.parts["Victoria"] = [daemon.process.pid for daemon in beside.victoria.daemons]
        yield beside


def cpu_s(parts: Parts) -> dict[str, float]:
    return {name: sum(map(cpu_s_of, pids)) for name, pids in parts.items()}


def measure(store: str, workloads: list[Workload]) -> list[dict[str, float]]:
    results = []
    with stores(store) as beside, SuperWitness(beside.settings) as server:
        parts = {"SuperWitness": [server.process.pid]} | beside.parts
        warm_up(server)
        for workload in workloads:
            before = cpu_s(parts)
            rate = ingest(server, workload)
            time.sleep(FLUSH_S if beside.victoria else 0)
            costs = {
                f"CPU in {name}, µs a span": (spent - before[name]) / workload.spans * 1e6
                for name, spent in cpu_s(parts).items()
            }
            results.append({"Spans stored a second": rate} | costs)
    print(store, results, file=sys.stderr)
    return results


def main() -> None:
    usable = [store for store in STORES if "Victoria" not in store or shutil.which("victoria-traces")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", action="append", choices=STORES)
    parser.add_argument("--scale", type=int, default=1, help="times the size of the peers' workloads")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    workloads = [generate(shape, options.scale * shape.runs, options.seed) for shape in (SHORT, LONG)]
    print(f"{hardware()}; seed {options.seed}; {' / '.join(f'{w.spans:,}' for w in workloads)} spans\n")
    results = {store: measure(store, workloads) for store in options.store or usable}
    print_short_and_long(results)


if __name__ == "__main__":
    main()
