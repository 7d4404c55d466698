"""Uses `shop` with a released version, and stores what that leaves behind for test_upgrade.py.

    python record.py BIN    # the folder with that release's `contract-guard` and `dbt`

The archive holds the project, its warehouse as SQL, a checkpoint and an export. The signing key is
thrown away. An archive stands for its release, so never edit one or record it again.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

HERE, BIN = Path(__file__).resolve().parent, Path(sys.argv[1]).resolve()
ENVIRONMENT = {"PATH": os.environ["PATH"], "CONTRACT_GUARD_ACTOR": "agent", "DO_NOT_TRACK": "1"}
LOCAL_FILES = ("target", "logs", "dbt_packages", "*.duckdb", ".user.yml", "raw.sql")


def run(program, *arguments, exit_code=0):
    done = subprocess.run(
        [BIN / program, *arguments], env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == exit_code, done.stdout + done.stderr
    return done.stdout


def guard(*arguments, exit_code=0):
    return run("contract-guard", *arguments, exit_code=exit_code)


def sql(statement):
    with duckdb.connect("warehouse.duckdb") as warehouse:
        return warehouse.execute(statement).fetchall()


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def sign(verb, asset, *options):
    refusal, *_ = json.loads(guard("traces", "--asset", asset, "--failed", "--format=json"))
    guard(verb, refusal["trace_id"], "--key=../olga", "--reason=agreed", *options)


def use_the_project():
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-C", "", "-f../olga"], check=True)
    sql(Path("raw.sql").read_text())
    guard("init", "--approver", "olga=../olga.pub")
    run("dbt", "deps")
    run("dbt", "build")

    edit("models/prices.sql", "id, amount", "id, amount * 100 as amount")
    run("dbt", "build", "--select", "prices", exit_code=1)
    sign("approve", "prices")
    run("dbt", "build")

    insert = "insert into customers values (3, 'cy@shop.example', 'active')"
    guard("write", "customers", "--sql", insert, "--idempotency-key=signup-3")
    guard("audit")

    edit("models/fees.sql", "id, amount", "id, amount * 2 as amount")
    edit("models/taxes.sql", "id, amount", "id, amount - 10 as amount")
    edit("contracts/taxes.odcs.yaml", "minimum: 1", "minimum: 0")
    sql("update raw.stock set amount = -1")
    run("dbt", "build", exit_code=1)
    sign("approve", "fees")
    sign("approve", "taxes", "--to-file")
    sign("waive", "stock", "--rule=minimum:amount")

    update = "update customers set email = 'ada@home.example' where id = 1"
    guard("write", "customers", "--sql", update, exit_code=3)
    sign("approve", "customers")

    guard("verify", "--save-checkpoint", "checkpoint.json")
    guard("export", "--output", "evidence.jsonl")


def warehouse_as_sql():
    def literal(text):
        return "null" if text is None else "'{}'".format(text.replace("'", "''"))

    yield "create schema raw;"
    for table, create in sql("select schema_name || '.' || table_name, sql from duckdb_tables"):
        yield create
        for row in sql(f"select columns(*)::varchar from {table} order by rowid"):
            yield f"insert into {table} values ({', '.join(map(literal, row))});"
    yield from (create for (create,) in sql("select sql from duckdb_views order by view_oid"))


with tempfile.TemporaryDirectory() as folder:
    with contextlib.chdir(shutil.copytree(HERE / "shop", f"{folder}/shop")):
        use_the_project()
        Path("warehouse.sql").write_text("\n".join(warehouse_as_sql()))
        kept = shutil.copytree(".", f"{folder}/kept", ignore=shutil.ignore_patterns(*LOCAL_FILES))
    shutil.make_archive(str(HERE / guard("--version").split()[-1]), "zip", kept)
