"""Drops columns one at a time, and compares what the guard predicts with what really fails.

    python benchmarks/accuracy.py PROJECT [--columns 200] [--seed 0]

PROJECT is any dbt project on a DuckDB file inside it, with a profiles.yml, on which
`dbt deps && dbt seed && dbt run` works. It is copied, and left unchanged.
"""

import argparse
import pickle
import random
import shutil
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import duckdb

import contract_guard
from contract_guard.checks.downstream.review import review_downstream
from contract_guard.interfaces.project import ProjectPlace
from contract_guard.operations import lifecycle
from contract_guard.operations.init.wire import wire
from contract_guard.pipeline.deployment import FULL
from contract_guard.warehouse.duckdb.dialect import DUCKDB


def built(source, path, *, guarded):
    shutil.copytree(
        source, path, symlinks=True, ignore=shutil.ignore_patterns("target", "*.duckdb")
    )
    if guarded:
        wire(path)
    project = ProjectPlace.find(path).dbt()
    for command in ("deps", "seed", "run"):
        if not project.invoke(command).success:
            raise SystemExit(f"`dbt {command}` fails in {source}.")
    return project


def without(column, relation):
    return f"select * exclude ({DUCKDB.name_of(column)}) from {relation}"


def predictions(project, count, seed):
    """Picks the columns, and gives the models that a build would call broken for each."""
    with project.open() as opened:
        parsed, warehouse = opened.parsed(is_check=True, is_read_only=True), opened.warehouse
        with lifecycle.opening(parsed, warehouse) as (runner, _):
            lifecycle.start(runner, warehouse)
        context = replace(runner.context, pending=frozenset())
        assets = opened.project.assets
        candidates = [
            (asset, name)
            for asset in sorted(assets.values(), key=lambda asset: asset.id)
            if asset.kind == "model" and len(shape := context.deployed.shape(asset) or ()) > 1
            if any(assets[child].kind == "model" for child in opened.project.descendants(asset.id))
            for name, _ in shape
        ]
        print(f"{len(candidates)} columns have a model downstream.")
        for asset, column in random.Random(seed).sample(candidates, min(count, len(candidates))):
            shape = tuple(part for part in context.deployed.shape(asset) if part[0] != column)
            context.cache.verdicts.clear()
            query = without(column, asset.relation)
            impacts = review_downstream(context, warehouse, asset, shape, query, FULL).impacts
            yield asset, column, {i.unique_id for i in impacts if i.status == "broken"}


def really_fails(project, manifest, asset, column):
    """Drops the column in the warehouse and has plain dbt rebuild everything downstream."""
    (database,) = project.place.directory.rglob("*.duckdb")
    original = database.read_bytes()
    with duckdb.connect(database) as connection:
        connection.execute(f"create temp table kept as {without(column, asset.relation)}")
        connection.execute(
            f"drop {'view' if asset.materialized == 'view' else 'table'} {asset.relation}"
        )
        connection.execute(f"create table {asset.relation} as from kept")
    name = ".".join(asset.node["fqn"])
    arguments = ("--select", f"{name}+", "--exclude", name, "--threads=1", "--no-write-json")
    results = project.invoke(
        "run", *arguments, "--log-level-file=none", manifest=pickle.loads(manifest)
    ).result
    database.write_bytes(original)
    return {result.node.unique_id: result.status for result in results}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--columns", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    totals, scores = Counter(), {"build": Counter(), "impact": Counter()}
    with tempfile.TemporaryDirectory() as folder:
        guarded = built(options.project, Path(folder, "guarded"), guarded=True)
        plain = built(options.project, Path(folder, "plain"), guarded=False)
        # dbt compiles into its manifest, so each run needs a fresh copy.
        manifest = pickle.dumps(plain.invoke("parse").result)
        for asset, column, proven in list(predictions(guarded, options.columns, options.seed)):
            report = contract_guard.impact(
                f"{asset.id}.{column}", project_dir=guarded.place.directory
            )
            statuses = really_fails(plain, manifest, asset, column)
            failed = {name for name, status in statuses.items() if status != "success"}
            totals.update(
                columns=1, breaking=bool(failed), consumers=len(statuses), failed=len(failed)
            )
            errors = {name for name, status in statuses.items() if status == "error"}
            totals.update(unlisted=len(errors - {impact.unique_id for impact in report.impacts}))
            totals.update(skipped=list(statuses.values()).count("skipped"))
            for method, broken in (("build", proven), ("impact", report.broken_if_dropped)):
                broken = broken & set(statuses)
                scores[method].update(
                    broken=len(broken), missed=len(failed - broken), false=len(broken - failed)
                )
                if broken != failed:
                    print(
                        f"{method}: {asset.name}.{column}: "
                        f"missed {len(failed - broken)}, false {len(broken - failed)}",
                        flush=True,
                    )
    print(dict(totals))
    for method, score in scores.items():
        print(f"{method}: {dict(score)}, {score['false'] / (score['broken'] or 1):.1%} false")


if __name__ == "__main__":
    main()
