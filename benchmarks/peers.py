"""SuperWitness, MLflow and Phoenix side by side: `python -m benchmarks.peers`."""

import argparse
import statistics
import sys
import time

from benchmarks.measuring import hardware, ingest, median_ms, print_short_and_long, reads, warm_up
from benchmarks.products import Mlflow, Phoenix, Product, SuperWitness
from benchmarks.workloads import LONG, SHORT, Workload, generate

PRODUCTS = {product.name.lower(): product for product in (SuperWitness, Mlflow, Phoenix)}
MAX_FILLS, FILL_S = 9, 30
"""Ingest is repeated until it has been timed this often, or for this long in all."""


def fill(product: Product, workload: Workload) -> dict[str, float]:
    cpu_s = product.cpu_s()
    rate = {"Spans stored a second": ingest(product, workload)}
    return rate | {"Spans a CPU-second": workload.spans / (product.cpu_s() - cpu_s)}


def median_rates(kind: type[Product], workload: Workload, first: dict[str, float]) -> dict[str, float]:
    """Fills fresh servers too, since a second of ingest says little on a machine that others share."""
    found = [first]
    while len(found) < MAX_FILLS and len(found) * workload.spans / first["Spans stored a second"] < FILL_S:
        with kind() as product:
            warm_up(product)
            found.append(fill(product, workload))
    print(kind.name, [round(one["Spans stored a second"]) for one in found], file=sys.stderr)
    return {name: statistics.median(one[name] for one in found) for name in first}


def measure(kind: type[Product], workload: Workload) -> dict[str, float]:
    with kind() as product:
        product.stop()
        at_rest = {"Start, s": product.start()}
        time.sleep(5)
        at_rest["Idle memory, MB"] = product.memory_mb()
        empty = product.disk_bytes()
        spans = warm_up(product) + workload.spans
        rates = fill(product, workload)
        product.settle()
        size = {"Bytes a span": (product.disk_bytes() - empty) / spans}
        times = {name: median_ms(read) for name, read in reads(product, workload).items()}
    return median_rates(kind, workload, rates) | size | times | at_rest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("products", nargs="*", default=list(PRODUCTS), help=", ".join(PRODUCTS))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    workloads = [generate(shape, shape.runs, options.seed) for shape in (SHORT, LONG)]
    sizes = " / ".join(
        f"{w.spans:,} spans of {sum(map(len, w.batches)) // w.spans:,} bytes" for w in workloads
    )
    print(f"{hardware()}; seed {options.seed}; {sizes}\n")
    results: dict[str, list[dict[str, float]]] = {}
    for kind in map(PRODUCTS.__getitem__, options.products):
        for workload in workloads:
            results.setdefault(kind.name, []).append(measure(kind, workload))
            print(kind.name, results[kind.name][-1], file=sys.stderr)
    print_short_and_long(results)


if __name__ == "__main__":
    main()
