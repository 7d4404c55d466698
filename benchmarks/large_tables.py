"""Times the audit of 20 rules on DuckDB: a large table, ten times that, and a keyed batch.

python benchmarks/large_tables.py [--rows 10000000] [--rounds 5] [--huge] [--peers]

`--only profile` times the audit alone, with and without the profile that drift is judged from.
"""

import argparse
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import duckdb

import orders
import peers
from contract_guard.checks.audit import Audit
from contract_guard.checks.profiles.profiling import Profiling, mixes_after, profile_of
from contract_guard.rules.subject import Subject
from costs import Cost, median
from measuring import Shop, by_label, measure, paired, print_table

sys.path.append(str(Path(__file__).parents[1] / "python" / "tests"))
from contract_text import read
from plain_duckdb import Connection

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


def profiles(folder: Path, options: argparse.Namespace) -> None:
    """Without dbt. A first profile looks for a mix in every column, and a later one in few."""
    warehouse, (contract,) = Connection(), read(orders.contract())
    warehouse.connection = duckdb.connect(folder / "orders.duckdb")
    for size, count in ((100, 20 * options.rounds), (options.rows, options.rounds)):
        query = orders.rows(size, key=options.key)
        warehouse.execute(f"create or replace table orders as {query}; checkpoint")
        rows = warehouse.rows("orders")
        subject = Subject(rows, rows, warehouse.rows, lambda _: None, dialect=warehouse.dialect)
        later = Profiling(mixes=mixes_after(profile_of(warehouse, rows)))
        ways = {"no profile": None, "a first profile": Profiling(), "a later profile": later}
        work = {SCAN: partial(warehouse.execute, orders.plain_scan())} | {
            f"audit with {label}": Audit(contract, subject, warehouse, profiled=way).everything
            for label, way in ways.items()
        }
        rounds = [{label: measure(each) for label, each in work.items()} for _ in range(count)]
        print_table(f"{size:,} rows", by_label(rounds), SCAN)


def main() -> None:
    parts = {"table": whole_table, "batch": batches, "profile": profiles}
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
