"""The measurements that every benchmark shares."""

import os
import platform
import random
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil

from benchmarks.products import Product
from benchmarks.workloads import SHORT, Workload, generate

SENDERS = 2


def hardware() -> str:
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{os.cpu_count()} cores ({platform.machine()}), {memory:.0f} GiB, Python {platform.python_version()}"
    )


def send(product: Product, batches: Iterable[bytes]) -> None:
    """As an exporter does: a 429 or 503 is sent again."""

    def post(batch: bytes) -> None:
        headers = {"content-type": "application/x-protobuf"}
        while (answer := product.http.post("/v1/traces", content=batch, headers=headers)).status_code in (
            429,
            503,
        ):
            time.sleep(0.2)
        answer.raise_for_status()

    with ThreadPoolExecutor(SENDERS) as senders:
        list(senders.map(post, batches))


def ingest(product: Product, workload: Workload) -> float:
    """Spans a second, timed until the product's own totals count every span."""
    goal = product.stored_spans() + workload.spans
    began = time.perf_counter()
    send(product, workload.batches)
    sent = time.perf_counter()
    left = at_first = goal - product.stored_spans()
    while left > 0:
        waited_s = time.perf_counter() - sent
        assert waited_s < 1800, f"{product.name} still lacks {left} of {goal} spans"
        # Asking costs the product time, so it is next asked about halfway to the end.
        to_go_s = waited_s * min(1, left / max(1, at_first - left))
        time.sleep(max(0.015, to_go_s / 2))
        left = goal - product.stored_spans()
    return workload.spans / (time.perf_counter() - began)


def warm_up(product: Product) -> int:
    """Has it load what it loads on first use. Returns the spans sent."""
    workload = generate(SHORT, 130, seed=0)
    ingest(product, workload)
    return workload.spans


def timings_ms(action: Callable[[], Any], times: int = 21, budget_s: float = 4) -> list[float]:
    """As many as fit in the budget. The first, which fills caches, counts only if it is the only one."""
    found: list[float] = []
    while len(found) <= times and sum(found) < 1000 * budget_s:
        began = time.perf_counter()
        assert action(), "the answer was empty"
        found.append(1000 * (time.perf_counter() - began))
    return found[1:] or found


def reads(product: Product, workload: Workload) -> dict[str, Callable[[], int]]:
    chance = random.Random(1)
    return {
        "List 50 runs, ms": product.list_runs,
        "Open a run, ms": lambda: product.open_run(chance.choice(workload.traces)),
        "Cost over time, ms": product.cost_over_time,
        "Text search, ms": lambda: product.search(chance.choice(workload.tickets)),
    }


def median_ms(action: Callable[[], Any], times: int = 21) -> float:
    return statistics.median(timings_ms(action, times))


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def print_short_and_long(results: dict[str, list[dict[str, float]]]) -> None:
    """A column for each result, with both workloads in one cell. A cell of what took no part is blank."""

    def cell(both: list[dict[str, float]], name: str) -> str:
        return " / ".join(figure(one[name]) for one in both) if both[0][name] else ""

    names = next(iter(results.values()))[0]
    rows = ([name, *(cell(both, name) for both in results.values())] for name in names)
    print_table(["short / long", *results], rows)
