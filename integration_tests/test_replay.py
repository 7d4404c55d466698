"""The replay benchmark, on a small repository."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[1] / "benchmarks/replay.py"
COMMITS = (
    {
        "dbt_project.yml": "name: shop\nmodels: {shop: {+materialized: table}}",
        "packages.yml": "packages: [{package: nobody/nothing, version: 1.0.0}]",
        "models/orders.sql": "select 1 as id, 10 as amount, now()::text as loaded_at",
    },
    {"models/orders.sql": "select from where"},
    {"models/orders.sql": "select 1 as id, 20 as total, now()::text as loaded_at"},
    # The guard's package has models of its own.
    {"models/models.sql": "select {{ graph.nodes | length if execute else 0 }} as n"},
)


def git(folder, *arguments):
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.com")
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


def test_it_records_each_commit_and_fails_on_a_table_that_differs(tmp_path):
    git(tmp_path, "init")
    for files in COMMITS:
        for name, text in files.items():
            (tmp_path / "dbt" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "dbt" / name).write_text(text)
        git(tmp_path, "add", ".")
        git(tmp_path, "commit", "-m", "Edit")
    out = tmp_path / "records.jsonl"
    command = [sys.executable, SCRIPT, tmp_path, "HEAD~3..HEAD", "--subfolder=dbt", f"--out={out}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    first, broken, changed, differing = map(json.loads, out.read_text().splitlines())
    assert (first["misses"], first["unsteady_columns"]) == ([], ["main.orders.loaded_at"])
    assert (bool(broken["unbuildable"]), broken["commands"]) == (True, [])
    assert changed["outcomes"] == changed["foretold"] == ["blocked", "escalated", "published"]
    assert (changed["updates"], changed["signatures"], changed["misses"]) == (1, 1, [])
    assert differing["unequal_tables"] == ["main.models"]
