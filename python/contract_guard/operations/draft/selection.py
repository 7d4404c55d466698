"""Chooses the assets to draft, and the name and file of each contract."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from contract_guard.contracts.files import FOLDER, find_contract_files, load_contracts
from contract_guard.core.errors import error, suggest
from contract_guard.core.text import quoted
from contract_guard.manifest.naming import Names, qualified_name
from contract_guard.manifest.project import BUILT_KINDS, GUARDED_MATERIALIZATIONS, Asset, Project
from contract_guard.rules.model import Contract

_MARTS = re.compile(r"(\b|_)(data)?marts?(\b|_)")


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


class Selection:
    def __init__(self, project: Project, directory: Path) -> None:
        self.project = project
        self.directory = directory
        self.names = Names(project.assets.values(), project.name)
        files = find_contract_files(directory / FOLDER)
        self._loaded, self.problems = load_contracts(files, directory, project.dialect)
        self.contracts: dict[str, Contract] = {
            asset.id: contract
            for contract in self._loaded
            for asset in self.names.best(
                contract.written_name, physical=contract.physical_name is not None
            )
        }
        self._taken: set[str] = set()

    def assets(self, names: Sequence[str]) -> list[Asset]:
        if names:
            return list(dict.fromkeys(map(self._named, names)))
        built = [
            a for a in self.project.assets.values() if a.kind in BUILT_KINDS and not a.is_ledger
        ]
        own = [asset for asset in built if asset.package == self.project.name]
        # A project that only runs packages may still have seeds to feed them.
        chosen = own if any(asset.kind == "model" for asset in own) else built
        return sorted(chosen, key=self.name_of)

    def marts(self) -> list[Asset]:
        """The models that people outside the project are likely to read."""
        project, chosen = self.project, self.assets(())
        models = [asset for asset in chosen if asset.kind == "model" and asset.is_stored]
        marts = {m.id for m in models if _MARTS.search(project.folder_of(m).lower())}
        if not marts:
            built = (asset for asset in project.assets.values() if asset.kind in BUILT_KINDS)
            read = {project.writer_of(p).id for a in built for p in project.parents_of(a)}
            marts = {model.id for model in models} - read
        readers = (a for a in project.assets.values() if a.kind in ("exposure", "semantic_model"))
        marts |= {parent.id for reader in readers for parent in project.inputs(reader)}
        return [a for a in chosen if a.id in marts or a.node.get("access") == "public"]

    def _named(self, name: str) -> Asset:
        matches = self.names.best(name)
        if len(matches) > 1:
            choices = ", ".join(sorted(map(self.name_of, matches)))
            raise error(f"{quoted(name)} is ambiguous.", f"Write one of: {choices}.")
        if matches:
            return matches[0]
        if Names(self.project.disabled, self.project.name).every(name):
            raise error(f"{quoted(name)} is disabled.", "Enable it, or use another target.")
        raise error(
            f"The project has no model, seed, snapshot or source table {quoted(name)}.",
            suggest(name, self.names.spellings(), "`dbt ls` lists them."),
        )

    def name_of(self, asset: Asset) -> str:
        """The name includes a model's version, so that a newer one does not take the contract."""
        return next((n for n in _spellings(asset) if self.binds(n, asset)), qualified_name(asset))

    def binds(self, name: str, asset: Asset) -> bool:
        return self.names.best(name) == [asset]

    def obstacle(self, asset: Asset) -> str | None:
        """Why the asset can have no contract."""
        if asset.is_ledger:
            return "it is the guard's own table"
        if not asset.is_stored:
            return "it is ephemeral, so it has no rows to check. Materialize it as a view or table"
        if asset.kind != "source" and asset.materialized not in GUARDED_MATERIALIZATIONS:
            return (
                f"the guard cannot check the custom materialization {asset.materialized}, "
                "so a contract would stop the run"
            )
        if not self.binds(self.name_of(asset), asset):
            return "every name for it also stands for another table. Rename one of them"
        return None

    def file_for(self, asset: Asset) -> str:
        """Its present contract's file, else one that no other asset's contract has."""
        if present := self.contracts.get(asset.id):
            return present.location.file
        taken = self._taken | {contract.location.file.lower() for contract in self._loaded}
        stem = re.sub(r"[^\w.-]", "_", self.name_of(asset))
        endings = ["", *(f"_{number}" for number in range(2, len(taken) + 2))]
        files = (f"{FOLDER}/{stem}{ending}.odcs.yaml" for ending in endings)
        file = next(file for file in files if file.lower() not in taken)
        self._taken.add(file.lower())
        return file

    def conflict(self, file: str, *, force: bool) -> str | None:
        """Why the file may not be written."""
        if sum(contract.location.file == file for contract in self._loaded) > 1:
            return f"its contract shares {file} with others. Use --stdout, and merge by hand"
        path = self.directory / file
        if not force and (path.exists() or path.is_symlink()):
            return (
                f"it has a contract in {file}. Use --update to edit that, or --force to replace it"
            )
        return None


def _spellings(asset: Asset) -> list[str]:
    if asset.kind == "source":
        return [qualified_name(asset)]
    version = asset.node.get("version")
    own = [asset.name] if version is None else [f"{asset.name}{s}v{version}" for s in "_."]
    return [*own, *(f"{asset.package}.{name}" for name in own)]
