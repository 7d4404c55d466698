"""Times the guard beside dbt tests of the same 20 rules, on a temporary Postgres and on Spark.

python benchmarks/other_engines.py [--engine postgres] [--rows 1000000] [--rounds 3]

CPU includes the server's. Peak memory is only that of dbt's process.
"""

import argparse
import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from measuring import Shop, by_label, paired, print_table, warehouses

Server = tuple[Callable[[], Any], int]
"""What makes an empty warehouse, and the server's process id."""


@contextlib.contextmanager
def postgres(_: Path) -> Iterator[Server]:
    cluster = warehouses.PostgresCluster()
    try:
        yield cluster.database, int((cluster.folder / "data/postmaster.pid").read_text().split()[0])
    finally:
        cluster.stop()


@contextlib.contextmanager
def spark(folder: Path) -> Iterator[Server]:
    session = warehouses.spark_session(folder, "local[2]", starts_quickly=False)
    try:
        yield lambda: warehouses.SparkSchema(session), session.sparkContext._gateway.proc.pid
    finally:
        session.stop()


def compare(folder: Path, server: Server, rows: int, rounds: int) -> None:
    new_warehouse, pid = server
    bare, guarded = (
        Shop(folder / name, guarded=name == "guarded", warehouse=new_warehouse(), server=pid)
        for name in ("bare", "guarded")
    )
    for shop in (bare, guarded):
        shop.warm_up()
        shop.supply(rows)
    bare.test()
    costs = [paired(bare, guarded, n) | {"dbt tests": bare.test()} for n in range(rounds)]
    print_table(f"{rows:,} rows on {bare.warehouse.name}", by_label(costs), "dbt tests")


def main() -> None:
    engines = {"postgres": postgres, "spark": spark}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=engines)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in [options.engine] if options.engine else engines:
        with tempfile.TemporaryDirectory() as folder, engines[name](Path(folder)) as server:
            compare(Path(folder), server, options.rows, options.rounds)


if __name__ == "__main__":
    main()
