"""Times Soda, SQLMesh and datacontract-cli on the same 20 rules, beside one plain scan.

python benchmarks/peers.py [--rows 10000000] [--rounds 5]

Each is installed into its own environment in the user's cache folder. Set-up is not timed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import orders
from costs import Cost
from measuring import by_label, measure, print_table, warehouses

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "SODA_CORE_TELEMETRY_ENABLED": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}
_DRIVER = """
import json, time
{imports}
cpu, wall = time.process_time(), time.perf_counter()
{check}
cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
peak = int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) / 1024
print(json.dumps([cpu, wall, peak]))
"""


@dataclass(frozen=True)
class Peer:
    name: str
    requirement: str
    imports: str
    check: str
    """Fails unless the rules ran and passed."""


PEERS = (
    Peer(
        "soda",
        "soda-duckdb==4.28.0",
        "import duckdb\nfrom soda_core.contracts import verify_contract_locally",
        "result = verify_contract_locally('source.yml', contract_file_path='soda.yml')\n"
        f"assert result.number_of_checks_passed == {orders.RULES}, result.get_errors_str()",
    ),
    Peer(
        "sqlmesh",
        "sqlmesh==0.236.4",
        "import duckdb, sqlmesh\ncontext = sqlmesh.Context(paths='.')\n"
        "context.plan(auto_apply=True, no_prompts=True, skip_backfill=True)\n"
        "assert all(model.audits for model in context.models.values())",
        "assert context.audit('2024-01-01', '2024-01-02')",
    ),
    Peer(
        "datacontract",
        "datacontract-cli[duckdb]==1.2.8",
        "import duckdb, ibis.backends.duckdb\nfrom datacontract.data_contract import DataContract",
        "run = DataContract(data_contract_file='orders.odcs.yaml').test()\n"
        "assert run.has_passed(), [c.reason for c in run.checks if c.reason]\n"
        f"assert len(run.checks) >= {orders.RULES}",
    ),
)


class UnavailableError(Exception):
    pass


def _run(*command: str | Path, folder: Path | None = None) -> str:
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | NO_TELEMETRY
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise UnavailableError(done.stderr.strip().rpartition("\n")[2][:300])
    return done.stdout


@cache
def _interpreter(peer: Peer) -> Path | str:
    """Or why there is none."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = caches / "contract_guard/peers" / peer.name
    python, receipt = home / "bin/python", home / "installed"
    if not receipt.exists() or receipt.read_text().strip() != peer.requirement:
        try:
            _run(sys.executable, "-m", "venv", "--clear", home)
            _run(python, "-m", "pip", "install", "--quiet", peer.requirement)
        except UnavailableError as cause:
            return f"could not be installed: {cause}"
        receipt.write_text(peer.requirement)
    return python


def _configure(folder: Path, database: str) -> None:
    server = {"server": "shop", "type": "duckdb", "database": database, "schema": "main"}
    gateway = {
        "connection": {"type": "duckdb", "database": database},
        "state_connection": {"type": "duckdb"},
    }
    files = {
        "source.yml": json.dumps(
            {"type": "duckdb", "name": "shop", "connection": {"database": database}}
        ),
        "soda.yml": orders.soda_contract(),
        "config.yaml": json.dumps(
            {"gateways": {"shop": gateway}, "model_defaults": {"dialect": "duckdb"}}
        ),
        "external_models.yaml": orders.sqlmesh_models(),
        "orders.odcs.yaml": orders.contract(servers=[server]),
    }
    for name, text in files.items():
        (folder / name).write_text(text)


def _measure(peer: Peer, folder: Path) -> Cost | str:
    if isinstance(python := _interpreter(peer), str):
        return python
    driver = _DRIVER.format(imports=peer.imports, check=peer.check)
    try:
        return Cost(*json.loads(_run(python, "-c", driver, folder=folder).splitlines()[-1]))
    except UnavailableError as cause:
        return f"could not be run: {cause}"


def measure_all(project: Path) -> dict[str, Cost | str]:
    """One run of each, on a copy of the table `orders` in this folder's warehouse."""
    folder = project / "peers"
    if not folder.exists():
        folder.mkdir()
        _configure(folder, str(folder / "shop.duckdb"))
        # Some of them demand a DuckDB that cannot read the newest file format.
        warehouses.DuckDBFile(project).query(
            "attach 'peers/shop.duckdb' (storage_version 'v1.4.0'); "
            "create table shop.orders as from orders"
        )
    return {peer.requirement: _measure(peer, folder) for peer in PEERS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        warehouse = warehouses.DuckDBFile(Path(name))
        warehouse.replace("orders", orders.rows(options.rows))
        rounds = [
            {"plain scan": measure(lambda: warehouse.query(orders.plain_scan()))}
            | measure_all(Path(name))
            for _ in range(options.rounds)
        ]
    print_table(f"{options.rows:,} rows", by_label(rounds), "plain scan")


if __name__ == "__main__":
    main()
