"""Measures work in this process and its servers, and runs dbt on the orders. Needs Linux."""

import contextlib
import gc
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from click.testing import CliRunner
from dbt.adapters.duckdb.connections import DuckDBConnectionManager
from dbt.cli.main import dbtRunner

import orders
from contract_guard.checks.audit import Audit
from contract_guard.core.decisions import Status
from contract_guard.interfaces.cli.main import main as cli
from contract_guard.rules.keys import Distinct
from contract_guard.rules.volume import RowCount
from costs import Cost, median

sys.path.append(str(Path(__file__).parents[1] / "integration_tests"))
import warehouses as warehouses

os.environ["DO_NOT_TRACK"] = "1"
WARM_UP_ROWS = 1000


def _cpu_of_server(pid: int) -> float:
    """With its children, living or ended."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            if pid in (int(path.parent.name), int(fields[1])):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def _peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def _timed(work: Callable[[], object], server: int | None = None) -> Cost:
    served = _cpu_of_server(server) if server else 0
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return Cost(cpu + (_cpu_of_server(server) - served if server else 0), wall, _peak_megabytes())


def measure(work: Callable[[], object], server: int | None = None) -> Cost:
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak afresh.
    return _timed(work, server)


def print_table(title: str, costs: dict[str, Sequence[Cost] | str], against: str) -> None:
    """Medians. A text stands for work that could not be measured."""
    base = costs[against]
    assert not isinstance(base, str)
    print(f"\n{title}\n{'':34}{'CPU s':>8}{'range':>18}{'ratio':>8}{'wall s':>8}{'peak MB':>9}")
    for label, runs in costs.items():
        if isinstance(runs, str):
            print(f"{label:34}{runs}")
            continue
        cost, cpus = median(runs), [run.cpu for run in runs]
        ratio = statistics.median(a.cpu / b.cpu for a, b in zip(runs, base, strict=True))
        spread = f"{min(cpus):.2f} to {max(cpus):.2f}"
        print(
            f"{label:34}{cost.cpu:8.3f}{spread:>18}{ratio:8.2f}{cost.wall:8.2f}{cost.megabytes:9.0f}",
            flush=True,
        )


class Shop:
    """A project whose one model copies `raw_orders`: guarded, or bare with dbt tests."""

    def __init__(
        self,
        folder: Path,
        *,
        guarded: bool,
        warehouse: Any = None,
        server: int | None = None,
        keyed: bool = False,
        key: str = "serial",
    ) -> None:
        self.folder, self.server, self.guarded, self.key = folder, server, guarded, key
        self.warehouse = warehouse or warehouses.DuckDBFile(folder)
        self.audit = self.lookups = Cost()
        """Of the last build: its row rules, and of a batch those that look up stored keys."""
        file = {"type": "duckdb", "path": "warehouse.duckdb", "threads": 4}
        outputs = warehouse.outputs if warehouse else {"prod": file}
        config = "'incremental', unique_key='id'" if keyed else "'table'"
        files = {
            "dbt_project.yml": "name: shop\nprofile: shop\n",
            "profiles.yml": json.dumps({"shop": {"target": "prod", "outputs": outputs}}),
            "models/orders.sql": f"{{{{ config(materialized={config}) }}}}\n"
            "select * from {{ target.schema }}.raw_orders",
        }
        if guarded:
            files["contracts/orders.odcs.yaml"] = orders.contract()
        else:
            files["models/orders.yml"] = orders.dbt_properties()
            files["macros/tests.sql"] = orders.DBT_TESTS
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        self._manifest = None
        if guarded:
            with contextlib.chdir(folder):
                assert CliRunner().invoke(cli, ["init"]).exit_code == 0
            self._dbt("deps")
        self._manifest = self._dbt("parse")

    def supply(self, count: int, first: int = 0) -> None:
        query = orders.rows(count, first, self.warehouse.name, self.key)
        self.warehouse.query(f"create or replace view raw_orders as {query}")

    def warm_up(self) -> None:
        """Imports everything, and creates the ledger."""
        self.supply(WARM_UP_ROWS)
        self.build()

    def build(self) -> Cost:
        self.audit = self.lookups = Cost()
        with self._watching_the_audit():
            arguments = ("build", "--exclude-resource-type=test")
            cost = measure(lambda: self._dbt(*arguments), self.server)
        assert bool(self.audit.cpu) == self.guarded
        return cost - self.lookups

    def test(self) -> Cost:
        def run() -> None:
            assert len(self._dbt("test").results) == orders.RULES

        return measure(run, self.server)

    @contextlib.contextmanager
    def _watching_the_audit(self) -> Iterator[None]:
        run = Audit.run

        def watched(audit: Audit, rules: Any, *rest: Any) -> Any:
            results = []
            cost = _timed(lambda: results.append(run(audit, rules, *rest)), self.server)
            assert all(found.status is Status.PASS for found in results[0].findings)
            if len(rules) >= orders.RULES:
                self.audit = cost
                if audit.subject.table != audit.subject.batch:
                    # Once more and alone. `build` takes this off its total.
                    keyed = [rule for rule in rules if isinstance(rule, Distinct | RowCount)]
                    self.lookups = _timed(lambda: run(audit, keyed), self.server)
            return results[0]

        with mock.patch.object(Audit, "run", watched):
            yield

    def _dbt(self, *arguments: str) -> Any:
        quiet = ("--no-write-json", "--log-level=error", "--log-level-file=none")
        with contextlib.chdir(self.folder):
            try:
                outcome = dbtRunner(self._manifest).invoke([*arguments, *quiet])
            finally:
                DuckDBConnectionManager.close_all_connections()
        if not outcome.success:
            raise SystemExit(f"dbt {arguments[0]} failed. {outcome.exception or ''}")
        return outcome.result


def paired(bare: Shop, guarded: Shop, round_number: int) -> dict[str, Cost]:
    """Builds both, taking turns to go first."""
    order = (guarded, bare) if round_number % 2 else (bare, guarded)
    costs = {shop: shop.build() for shop in order}
    return {
        "bare build": costs[bare],
        "guarded build": costs[guarded],
        "guarded minus bare": costs[guarded] - costs[bare],
        "  the audit alone": guarded.audit,
    }


def by_label(rounds: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Each label's costs, or the first reason why there was none."""
    columns = {label: [each[label] for each in rounds] for label in rounds[0]}
    return {
        label: next((run for run in runs if isinstance(run, str)), runs)
        for label, runs in columns.items()
    }
