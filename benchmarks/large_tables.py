"""Times the audit of 20 rules on DuckDB: a large table, ten times that, and a keyed batch.

python benchmarks/large_tables.py [--rows 10000000] [--rounds 5] [--huge] [--peers]
"""

import argparse
import tempfile
import tracemalloc
from pathlib import Path

import orders
import peers
from costs import Cost, median
from measuring import Shop, by_label, measure, paired, print_table

BATCH = 100_000
EXTRA, AUDIT, SCAN = "guarded minus bare", "  the audit alone", "plain scan"


def shops(folder: Path, key: str, keyed: bool = False) -> tuple[Shop, Shop]:
    bare = Shop(folder / "bare", guarded=False, key=key, keyed=keyed)
    return bare, Shop(folder / "guarded", guarded=True, key=key, keyed=keyed)


def scan(shop: Shop) -> Cost:
    return measure(lambda: shop.warehouse.query(orders.plain_scan()))


def whole_table(folder: Path, options: argparse.Namespace) -> None:
    bare, guarded = shops(folder, options.key)
    for shop in (bare, guarded):
        shop.warm_up()
        shop.supply(options.rows)
    rounds = [
        paired(bare, guarded, number)
        | {SCAN: scan(bare), "dbt tests": bare.test()}
        | (peers.measure_all(bare.folder) if options.peers else {})
        for number in range(options.rounds)
    ]
    costs = by_label(rounds)
    print_table(f"{options.rows:,} rows with a {options.key} key", costs, SCAN)
    if options.huge:
        ten_times(bare, guarded, options.rows, {k: median(costs[k]) for k in (EXTRA, AUDIT, SCAN)})


def traced_build(shop: Shop) -> tuple[Cost, float]:
    """With the peak of Python's own allocations, in megabytes."""
    tracemalloc.start()
    try:
        return shop.build(), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def ten_times(bare: Shop, guarded: Shop, rows: int, smaller: dict[str, Cost]) -> None:
    """Once. Tracing slows the guard's Python, so it counts against the guard."""
    _, python_before = traced_build(guarded)
    for shop in (bare, guarded):
        shop.supply(10 * rows)
    (without, _), (within, python_after) = traced_build(bare), traced_build(guarded)
    costs = {"bare build": without, "guarded build": within, EXTRA: within - without}
    costs |= {AUDIT: guarded.audit, SCAN: scan(bare)}
    print_table(f"{10 * rows:,} rows", by_label([costs]), SCAN)
    for label, cost in smaller.items():
        cpu, wall = costs[label].cpu / cost.cpu, costs[label].wall / cost.wall
        print(f"{label.strip()}: {cpu:.1f}x the CPU and {wall:.1f}x the time of {rows:,} rows")
    print(f"Python's peak: {python_before:.1f} MB, then {python_after:.1f} MB")


def batches(folder: Path, options: argparse.Namespace) -> None:
    """Half of each batch replaces the newest stored rows, and half is new."""
    sizes = (options.rows // 10, options.rows)
    pairs = {size: shops(folder / str(size), options.key, keyed=True) for size in sizes}
    rounds: dict[int, list[dict[str, Cost]]] = {size: [] for size in sizes}
    for size, pair in pairs.items():
        for shop in pair:
            shop.supply(size)
            shop.build()
    for number in range(options.rounds + 1):
        for size, (bare, guarded) in pairs.items():
            for shop in (bare, guarded):
                shop.supply(BATCH, max(0, size + (number - 1) * BATCH // 2))
            costs = paired(bare, guarded, number) | {"    its key lookups": guarded.lookups}
            rounds[size].append(costs)
    # The first round only warms up.
    small, large = (by_label(rounds[size][1:]) for size in sizes)
    for size, table in zip(sizes, (small, large), strict=True):
        print_table(f"{BATCH:,} rows into {size:,}", table, "bare build")
    for label in list(small)[2:]:
        growth = median(large[label]).cpu / median(small[label]).cpu
        print(f"{label.strip()}: {growth:.2f}x the CPU with ten times the stored rows")


def main() -> None:
    parts = {"table": whole_table, "batch": batches}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--huge", action="store_true", help="also ten times the rows, once")
    parser.add_argument("--peers", action="store_true", help="install and run them in each round")
    parser.add_argument("--key", choices=orders.KEYS, default="serial")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name, part in parts.items():
        if options.only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder), options)


if __name__ == "__main__":
    main()
