"""Edits contracted models from one query to an equivalent one, and counts the guard's decisions.

    python benchmarks/equivalent_pairs.py PATH [--sets calcite spark] [--limit N] [--out FILE.jsonl]

PATH is a checkout of SJTU-IPADS/SQLSolver. Only its queries and schemas are read.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import duckdb
import sqlglot
from sqlglot import exp

import judgement_oracle as oracle
import pair_rows
from judgement_copies import Copy
from judgement_verdicts import STEPS, Decisions, trace_ids

SETS = {
    "calcite": ("calcite/calcite_tests", "calcite_test"),
    "spark": ("db_rule_instances/spark_tests", "calcite_test"),
    "tpcc": ("prepared/rules.tpcc.spark.txt", "tpcc"),
    "tpch": ("prepared/rules.tpch.spark.txt", "tpch"),
}
CAUSES = ("different", "other types", "empty", "other")
_OUTPUT = {"type": "duckdb", "path": "pairs.duckdb"}
_FILES = {
    "dbt_project.yml": "name: pairs\nprofile: pairs\nmodels: {pairs: {+materialized: table}}\n",
    "profiles.yml": json.dumps({"pairs": {"target": "prod", "outputs": {"prod": _OUTPUT}}}),
}


@dataclass(frozen=True)
class Pair:
    name: str
    models: tuple[str, str]
    width: int
    truth: str
    """One of CAUSES: what DuckDB makes of the two queries."""


def _parsed(line: str) -> exp.Expression | None:
    try:
        # Calcite's generated names, such as $f9, would be parameters in DuckDB.
        return sqlglot.parse_one(re.sub(r"\$(?=\w)", "_", line), read="mysql")
    except sqlglot.errors.SqlglotError:
        return None


def _as_model(query: exp.Expression, width: int, schema: str, tables: list[str]) -> str:
    """Reads sources, and names its columns by position."""
    query = query.copy()
    for table in list(query.find_all(exp.Table)):
        if (name := table.name.lower()) in tables:
            table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
            table.set("this", exp.var(f"{{{{ source('{schema}', '{name}') }}}}"))
    names = ", ".join(f"c{place}" for place in range(width))
    return f"select {names} from ({_text(query)}) as pair ({names})"


def _text(query: exp.Expression) -> str:
    return query.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.IGNORE)


def _truth(old: oracle.Table, new: oracle.Table) -> str:
    if not oracle.same_rows(old.rows, new.rows):
        return "different"
    if list(old.types.values()) != list(new.types.values()):
        return "other types"
    return "other" if old.rows else "empty"


def _load(project: Copy, data: Path, name: str, seed: int) -> Iterator[Pair | None]:
    """Creates the set's tables. Gives None for each pair that DuckDB does not accept."""
    file, schema = SETS[name]
    queries = [_parsed(line) for line in (data / file).read_text().splitlines() if line.strip()]
    ddl = (data / f"schemas/{schema}.base.schema.sql").read_text()
    with project.connect() as connection:
        connection.execute(f"create schema {name}; use {name}")
        tables = pair_rows.fill(connection, ddl, filter(None, queries), seed)
        source = {"name": name, "tables": [{"name": table} for table in tables]}
        project.write({f"models/{name}.yml": json.dumps({"sources": [source]})})
        for number, both in enumerate(zip(queries[::2], queries[1::2], strict=True), 1):
            results = [_result(connection, query) for query in both]
            if not (width := len(results[0].types)) or width != len(results[1].types):
                yield None
                continue
            old, new = (_as_model(query, width, name, tables) for query in both)
            yield Pair(f"{name}_{number}", (old, new), width, _truth(*results))


def _result(connection: duckdb.DuckDBPyConnection, query: exp.Expression | None) -> oracle.Table:
    return oracle.read(connection, f"({_text(query)})") if query else oracle.Table({}, [])


def _contract(pair: Pair) -> str:
    """It declares no types, so that only the comparison of values decides."""
    table = {"name": pair.name, "properties": [{"name": f"c{n}"} for n in range(pair.width)]}
    head = {"apiVersion": "v3.2.0", "kind": "DataContract", "id": pair.name, "version": "1.0.0"}
    return json.dumps({**head, "schema": [table]})


def _judge(project: Copy, pairs: list[Pair]) -> Iterator[dict[str, Any]]:
    project.write({f"contracts/{pair.name}.odcs.yaml": _contract(pair) for pair in pairs})
    project.write({f"models/{pair.name}.sql": pair.models[0] for pair in pairs})
    project.cli("init")
    project.must("deps")
    first = project.run("run")
    with project.connect() as connection:
        earlier = trace_ids(connection)
    project.write({f"models/{pair.name}.sql": pair.models[1] for pair in pairs})
    second = project.run("run")
    with project.connect() as connection:
        decisions = Decisions(connection, earlier)
    for pair in pairs:
        id = f"model.pairs.{pair.name}"
        result = asdict(pair) | asdict(decisions.verdict([id]))
        if id not in first.built or (result["outcome"] == "allowed" and id not in second.built):
            errors = second.errors | first.errors
            result |= {"outcome": "error", "step": None, "reason": errors.get(id, errors.get(""))}
        yield result


def _report(offered: dict[str, int], results: list[dict[str, Any]]) -> None:
    labels = ("pairs", "accepted", *STEPS, "blocked", "error", "escalated", *CAUSES)
    counts = {name: Counter(pairs=count) for name, count in offered.items()}
    for each in results:
        causes = [each["truth"]] if each["outcome"] == "escalated" else []
        counts[each["name"].partition("_")[0]].update(
            ["accepted", each["step"] or each["outcome"], *causes]
        )
    print(f"{'set':8}" + "".join(f"  {label}" for label in labels))
    for name, count in [*counts.items(), ("all", sum(counts.values(), Counter()))]:
        print(f"{name:8}" + "".join(f"{count[label]:{len(label) + 2}}" for label in labels))
    print("The last four columns divide the escalated pairs.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--limit", type=int, help="only the first pairs of each set")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="write each pair's result as a line of JSON")
    options = parser.parse_args()
    if not (data := options.path / "sqlsolver_data").is_dir():
        parser.error(f"{options.path} has no folder sqlsolver_data.")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        project = Copy(Path(folder, "pairs"), _OUTPUT["path"])
        project.write(_FILES)
        sets = {
            name: list(_load(project, data, name, options.seed))[: options.limit]
            for name in dict.fromkeys(options.sets)
        }
        results = list(_judge(project, [pair for found in sets.values() for pair in found if pair]))
    if options.out:
        options.out.write_text("".join(f"{json.dumps(result)}\n" for result in results))
    _report({name: len(pairs) for name, pairs in sets.items()}, results)
    passed = [each for each in results if each["outcome"] == "allowed"]
    if wrong := [each["name"] for each in passed if each["truth"] == "different"]:
        raise SystemExit(f"Published, though the rows differ on DuckDB: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
