"""What the review of an edit costs, against plain dbt building the same edit.

python benchmarks/change_speed.py [NAME...] [--rows 5000000] [--models 100 1000] [--rounds 3]
"""

import argparse
import json
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import dbt.adapters.duckdb  # noqa: F401 - no measurement is to include these imports

import dbt_contract_guard.bridge  # noqa: F401
import orders
import rig
from costs import Cost, median, of_child

CONTRACT = """
properties:
  - {name: id, primaryKey: true}
  - {name: customer_id, required: true}
  - {name: status, required: true, enum: [placed, paid, shipped, delivered, returned]}
  - {name: amount, logicalTypeOptions: {minimum: 0}}
  - {name: quantity}
  - {name: email}
"""
WITH_COLUMN = CONTRACT + "  - {name: units}\n"
SELECT = "select id, customer_id, status, amount, quantity, email from {}"
QUERY = "with source as (select * from raw) " + SELECT.format("source")
BATCH = (
    "{{ config(materialized='incremental', unique_key='id') }}"
    + QUERY
    + " {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
)
MACRO = "{% macro net(x) %}{{ x }} * FACTOR{% endmacro %}"
Files = dict[str, str]


@dataclass(frozen=True)
class Edit:
    title: str
    rows: int
    models: Files
    edited: Files
    """Models by name, and other files by path."""
    contract: str = CONTRACT
    """After the edit."""
    new_rows: int = 0
    is_escalated: bool = False
    drift: str = "warn"


def edits(rows: int, counts: list[int]) -> Iterator[tuple[str, Edit]]:
    def amount(expression: str) -> str:
        return QUERY.replace("amount,", f"{expression} as amount,")

    one, batches = {"m": QUERY}, {"m": BATCH}
    yield "rename", Edit("A CTE renamed", rows, one, {"m": QUERY.replace("source", "raws")})
    added = {"m": QUERY.replace("email", "email, quantity * 2 as units")}
    yield "column", Edit("A column added", rows, one, added, WITH_COLUMN)
    yield "rewrite", Edit("An expression rewritten", rows, one, {"m": amount("-(-amount)")})
    renamed = {"m": BATCH.replace("source", "raws")}
    yield "batch", Edit("A CTE renamed, incremental", rows, batches, renamed, new_rows=rows // 100)
    chain = {f"m{n}": SELECT.format(f"{{{{ ref('m{n - 1}') }}}}") for n in range(1, 8)}
    doubled = {"m0": amount("amount + amount")}
    title = "Values changed above a chain of 8"
    yield "chain", Edit(title, rows // 5, {"m0": QUERY, **chain}, doubled, is_escalated=True)
    for count in counts:
        models = {f"m{n}": amount(f"{{{{ net('amount') }}}} + {n}") for n in range(count)}
        was, now = ({"macros/net.sql": MACRO.replace("FACTOR", factor)} for factor in "12")
        title = f"A macro changes {count:,} models"
        yield "macro", Edit(title, 100, models | was, now, is_escalated=True)


def write(project: rig.Project, files: Files, contract: str | None) -> None:
    for name, text in files.items():
        project.write(name, text) if "/" in name else project.model(name, text, contract)


def apart(work: Callable[[], object]) -> Cost:
    """In a child, which has its imports done and starts from the same memory each time."""
    return of_child(lambda: rig.fork(work), "A step")


def building(project: rig.Project, *, succeeds: bool = True) -> Callable[[], None]:
    def build() -> None:
        failure = rig.dbt(project, "build")
        assert "escalated" in failure if not succeeds else not failure, failure

    return build


def prepare(project: rig.Project, edit: Edit, key: Path | None) -> None:
    """Builds it, and then makes the edit. Without a key, the project has no guard."""
    project.write("dbt_project.yml", rig.PROJECT)
    rig.set_profile(project, {"type": "duckdb", "path": "warehouse.duckdb", "threads": 4})
    if key:
        assert project.cli("init").exit_code == 0
        assert not rig.dbt(project, "deps")
        project.policy(approvers=[rig.approver(key)], drift={"action": edit.drift})
    project.raw("raw", orders.rows(edit.rows))
    write(project, edit.models, key and CONTRACT)
    building(project)()
    if edit.new_rows:
        project.sql(f"insert into raw {orders.rows(edit.new_rows, edit.rows)}")
    write(project, edit.edited, key and edit.contract)
    assert not rig.dbt(project, "parse")
    shutil.copy(project.path / "warehouse.duckdb", project.path / "before.duckdb")


def attempt(project: rig.Project, *, succeeds: bool) -> Cost:
    shutil.copy(project.path / "before.duckdb", project.path / "warehouse.duckdb")
    return apart(building(project, succeeds=succeeds))


def sign(project: rig.Project, key: Path) -> None:
    (entry,) = json.loads(project.cli("pending", "--format=json").stdout)
    project.approve(entry, key)


def measure(folder: Path, edit: Edit, rounds: int) -> None:
    key, bare, guarded = rig.new_key(folder / "olga"), *(rig.Project(folder / n) for n in "bg")
    apart(lambda: prepare(bare, edit, None))
    apart(lambda: prepare(guarded, edit, key))
    plain, reviewed, approved = [], [], []
    for _ in range(rounds):
        plain.append(attempt(bare, succeeds=True))
        reviewed.append(attempt(guarded, succeeds=not edit.is_escalated))
        if edit.is_escalated:
            apart(lambda: sign(guarded, key))
            approved.append(apart(building(guarded)))
    for title, costs in ((edit.title, reviewed), ("  the build after approval", approved)):
        if costs:
            ratio = statistics.median(a.cpu / b.cpu for a, b in zip(costs, plain, strict=True))
            cost, base = median(costs), median(plain)
            print(
                f"{title:36}{base.cpu:8.2f}{cost.cpu:11.2f}{ratio:8.2f}x"
                f"{base.megabytes:9.0f}{cost.megabytes:12.0f}"
                f"{cost.megabytes / base.megabytes:8.2f}x",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="rename, column, rewrite, batch, chain or macro")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--models", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--drift", choices=("warn", "off"), default="warn")
    options = parser.parse_args()
    print(f"{'':36}{'bare s':>8}{'guarded s':>11}{'CPU':>9}{'bare MB':>9}{'guarded MB':>12}")
    for name, edit in edits(options.rows, options.models):
        if name in (options.names or [name]):
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(folder), replace(edit, drift=options.drift), options.rounds)


if __name__ == "__main__":
    main()
