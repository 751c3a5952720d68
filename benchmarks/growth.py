"""How SuperWitness holds up as its store grows: `python -m benchmarks.growth`."""

import argparse
import secrets
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from benchmarks.measuring import figure, hardware, ingest, median_ms, print_table, reads, timings_ms, warm_up
from benchmarks.products import SuperWitness
from benchmarks.workloads import LONG, SHORT, Workload, generate

STEP_SPANS = 100_000
TURNS = 3


def judge(server: SuperWitness, trace: str) -> Any:
    subject = {"subject_kind": "run", "subject_ref": f"otlp:{trace}", "idempotency_key": secrets.token_hex(8)}
    return server.json(
        "/v1/verdicts", subject | {"standard": "rubric:success@1", "value": {"decision": "pass"}}
    )


def ingest_watching_memory(server: SuperWitness, workload: Workload) -> tuple[float, float]:
    """Spans a second, and the most memory seen meanwhile."""
    peak_mb = 0.0
    with ThreadPoolExecutor(1) as sender:
        sending = sender.submit(ingest, server, workload)
        while not sending.done():
            peak_mb = max(peak_mb, server.memory_mb())
            time.sleep(0.5)
    return sending.result(), peak_mb


def p95_ms(actions: dict[str, Callable[[], Any]], until: Callable[[], bool]) -> dict[str, float]:
    """Takes the actions in turn, some forty a second."""
    timings: dict[str, list[float]] = {name: [] for name in actions}
    while not until():
        for name, action in actions.items():
            timings[name] += timings_ms(action, times=0)
            time.sleep(0.02)
    return {name: statistics.quantiles(found, n=20)[-1] for name, found in timings.items()}


def under_load(server: SuperWitness, stored: Workload, more: Workload) -> None:
    actions = reads(server, stored) | {"Record a verdict, ms": lambda: judge(server, stored.traces[0])}
    deadline = time.monotonic() + 8
    idle = p95_ms(actions, lambda: time.monotonic() > deadline)
    sender = threading.Thread(target=ingest, args=[server, more])
    sender.start()
    busy = p95_ms(actions, lambda: not sender.is_alive())
    rows = ([name, figure(idle[name]), figure(busy[name])] for name in actions)
    print_table(["95th percentile", "Idle", "Under full ingest"], rows)


def take_turns(full: SuperWitness, seed: int) -> None:
    """The machine's own speed drifts over the minutes that filling takes, so two stores are fed in turn."""
    rows = []
    for turn in range(TURNS):
        workload = generate(SHORT, STEP_SPANS // SHORT.spans, 1000 * seed + 900 + turn)
        full.settle()
        with SuperWitness() as empty:
            warm_up(empty)
            rates = [ingest(empty, workload)]
        rates.append(ingest(full, workload))
        rows.append([*map(figure, rates), f"{rates[1] / rates[0]:.0%}"])
    print_table(["Spans a second into an empty store", "Into the full one", "Share"], rows)


def store_growth(steps: int, seed: int) -> None:
    columns: dict[str, dict[str, float]] = {}
    with SuperWitness() as server:
        warm_up(server)
        for step in range(1, steps + 1):
            workload = generate(SHORT, STEP_SPANS // SHORT.spans, 1000 * seed + step)
            rate, peak_mb = ingest_watching_memory(server, workload)
            if step in (1, steps):
                server.settle()
                columns[f"{step * STEP_SPANS:,} spans"] = {
                    "Spans stored a second, over the last 100,000": rate,
                    "Peak memory meanwhile, MB": peak_mb,
                    "Bytes a span": server.disk_bytes() / server.stored_spans(),
                    **{name: median_ms(read) for name, read in reads(server, workload).items()},
                }
        names = next(iter(columns.values()))
        print_table(["", *columns], ([name, *(figure(c[name]) for c in columns.values())] for name in names))
        under_load(server, workload, generate(SHORT, STEP_SPANS // SHORT.spans, 1000 * seed))
        take_turns(server, seed)


def run_growth(seed: int) -> None:
    rows = []
    for turns in (20, 200):
        workload = generate(replace(LONG, turns=turns), 10, seed)
        with SuperWitness() as server:
            empty = server.disk_bytes()
            ingest(server, workload)
            server.settle()
            sent, kept = sum(map(len, workload.batches)), server.disk_bytes() - empty
        rows.append([str(turns), figure(sent / 10_000), figure(kept / 10_000)])
    print_table(["Turns in a run", "KB sent for each run", "KB on disk"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10, help=f"how many times {STEP_SPANS:,} spans")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print(f"{hardware()}; seed {options.seed}\n")
    store_growth(options.steps, options.seed)
    run_growth(options.seed)


if __name__ == "__main__":
    main()
