"""Builds a project with and without the guard, and records what every edit is compared with."""

from __future__ import annotations

import shutil
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

import judgement_oracle as oracle
import judgement_planted as planted
from judgement_copies import Copy
from judgement_verdicts import ledger_schema, trace_ids

LOGISTICS = Path(__file__).parents[1] / "integration_tests/logistics"
Tables = dict[str, oracle.Table]


@dataclass
class Subject:
    plain: Copy
    guarded: Copy
    manifest: Any
    name: str
    nodes: dict[str, Any] = field(default_factory=dict)
    """The models and seeds."""
    children: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    contracted: dict[str, list[str]] = field(default_factory=dict)
    """The columns that count."""
    expected: Tables = field(default_factory=dict)
    """What the next unguarded run of the unedited code gives."""
    live: Tables = field(default_factory=dict)
    """What the guarded warehouse holds before that run."""
    earlier_traces: list[str] = field(default_factory=list)

    def reach(self, roots: Iterable[str]) -> frozenset[str]:
        found, waiting = set(), list(roots)
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                waiting += self.children[node]
        return frozenset(found & self.nodes.keys())

    def file(self, node: Any) -> str:
        package = "" if node.package_name == self.name else f"dbt_packages/{node.package_name}/"
        return package + node.original_file_path

    def text(self, path: str) -> str:
        return (self.plain.path / path).read_text()

    def stored(self, ids: Iterable[str]) -> list[str]:
        return sorted(id for id in ids if self.nodes[id].config.materialized != "ephemeral")

    def tables(self, copy: Copy, ids: Iterable[str]) -> Tables:
        """An edit can multiply the rows, and one more than expected is enough to show that."""
        most = {id: len(table.rows) + 1 for id, table in self.expected.items()}
        with copy.connect() as connection:
            return {
                id: oracle.read(connection, self.nodes[id].relation_name, most.get(id))
                for id in ids
            }


def prepare(source: Path | None, folder: Path, lanes: int) -> Subject:
    plain = _copy(source or LOGISTICS, folder / "plain")
    if source is None:
        plain.must("run-operation", "load_raw")
    planted.plant(plain, lanes)
    guarded = plain.copy_to(folder / "guarded")
    plain.install_packages()
    manifest = plain.must("parse")
    subject = Subject(plain, guarded, manifest, manifest.metadata.project_name)
    _link(subject)
    _build(plain)
    _guard(subject)
    for copy in (plain, guarded):
        with copy.connect() as connection:
            connection.execute(planted.NEW_ROWS)
    first = subject.tables(plain, subject.stored(subject.nodes))
    with_next_run = plain.copy_to(folder / "next")
    _build(with_next_run)
    subject.expected = subject.tables(with_next_run, first)
    _choose_columns(subject, first)
    subject.live = subject.tables(guarded, subject.contracted)
    return subject


def _copy(source: Path, path: Path) -> Copy:
    """Refuses a profile that would have dbt write outside the copy."""
    try:
        settings = yaml.safe_load((source / "dbt_project.yml").read_text())
        profile = yaml.safe_load((source / "profiles.yml").read_text())[settings["profile"]]
        output = profile["outputs"][profile["target"]]
    except (OSError, KeyError) as missing:
        raise SystemExit(f"{source} needs a dbt_project.yml and its profile: {missing}") from None
    file = output.get("path", ":memory:")
    is_inside = (path / file).resolve().is_relative_to(path.resolve()) and not {*":{~"} & {*file}
    if output["type"] != "duckdb" or not is_inside or output.get("attach"):
        raise SystemExit("The default target must be one DuckDB file, by a path in the project.")
    shutil.copytree(
        source, path, ignore=shutil.ignore_patterns(".*", "target", "logs", "dbt_packages")
    )
    copy = Copy(path, file)
    if "contract_guard" in (path / "dbt_project.yml").read_text():
        copy.cli("init", "--remove")
    return copy


def _build(copy: Copy) -> None:
    for command in ("seed", "run"):
        copy.must(command, "--threads=1")


def _link(subject: Subject) -> None:
    nodes = subject.manifest.nodes
    subject.nodes = {
        id: nodes[id] for id in sorted(nodes) if nodes[id].resource_type in ("model", "seed")
    }
    for id, node in subject.nodes.items():
        for parent in getattr(node.depends_on, "nodes", ()):
            subject.children[parent].add(id)
    # A source can name the table of a seed or model.
    writers = {node.relation_name: id for id, node in subject.nodes.items()}
    for id, source in subject.manifest.sources.items():
        if source.relation_name in writers:
            subject.children[writers[source.relation_name]].add(id)


def _guard(subject: Subject) -> None:
    """Half of the inner models get no contract, so that changes must be followed downstream."""
    guarded, exposures = subject.guarded, subject.manifest.exposures.values()
    exposed = {id for exposure in exposures for id in exposure.depends_on.nodes}
    names = [
        node.name
        for id in subject.stored(subject.nodes)
        if (node := subject.nodes[id]).resource_type == "model"
        if id in exposed or len(subject.reach([id])) == 1 or zlib.crc32(id.encode()) % 2
    ]
    # Drafts then get the types of the built tables.
    shutil.copyfile(subject.plain.path / guarded.database, guarded.path / guarded.database)
    if (result := guarded.cli("init")).exit_code:
        raise SystemExit(result.output)
    guarded.install_packages()
    guarded.cli("draft", *names)  # Skips those that have a contract.
    _build(guarded)


def _choose_columns(subject: Subject, first: Tables) -> None:
    listed = {
        table["name"]: [column["name"] for column in table.get("properties", ())]
        for file in subject.guarded.path.glob("contracts/**/*.odcs.yaml")
        for table in yaml.safe_load(file.read_text()).get("schema", ())
    }
    with subject.guarded.connect() as connection:
        subject.earlier_traces = trace_ids(connection)
        contracted = connection.execute(
            f"select distinct asset_id from {ledger_schema(connection)}.decision_traces"
            " where contract_id is not null"
        ).fetchall()
    for id in sorted(first.keys() & {id for (id,) in contracted}):
        name, second = subject.nodes[id].name, subject.expected[id]
        # These differ because they have been given new rows.
        earlier = second if name.startswith("planted_log") else first[id]
        columns = listed.get(name) or second.types
        subject.contracted[id] = oracle.steady_columns(earlier, second, columns)
