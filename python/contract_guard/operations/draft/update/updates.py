"""Works out every edit that `draft --update` makes. Nothing here writes a file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from contract_guard.checks.merge import added_by_dbt
from contract_guard.contracts.dbt.contracts import native_contracts
from contract_guard.contracts.files import FOLDER, find_contract_files, shown
from contract_guard.core.decisions import Status
from contract_guard.core.errors import GuardError, WarehouseError, error
from contract_guard.core.text import listed
from contract_guard.core.types import Shape
from contract_guard.manifest.project import Asset
from contract_guard.operations.draft.drafts import Request
from contract_guard.operations.draft.history import History
from contract_guard.operations.draft.links import Links
from contract_guard.operations.draft.privacy import Privacy
from contract_guard.operations.draft.selection import Selection
from contract_guard.operations.draft.shapes import Shapes
from contract_guard.operations.draft.storing import Storing
from contract_guard.operations.draft.update import references, tables
from contract_guard.operations.draft.update.change import Change
from contract_guard.operations.draft.update.contract_file import ContractFile, Log, Table
from contract_guard.operations.draft.update.dbt_yaml import DbtYaml
from contract_guard.operations.draft.update.files import FileEdit, YamlFile
from contract_guard.operations.draft.update.odcs import OdcsUpdate
from contract_guard.operations.draft.update.renames import Renames
from contract_guard.operations.draft.update.signatures import Signature, bound_after, signatures_for
from contract_guard.operations.draft.update.successors import Successors
from contract_guard.operations.lifecycle import ParsedProject
from contract_guard.policy.files import covered_by, load_policy
from contract_guard.rules.model import Contract
from contract_guard.rules.shape import check_shape
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse


@dataclass
class Updates:
    logs: list[Log] = field(default_factory=list)
    edits: list[FileEdit] = field(default_factory=list)
    signatures: list[Signature] | None = None
    """None if they cannot be told."""
    full_refresh: list[str] = field(default_factory=list)
    """The incremental models whose tables cannot take their new columns."""
    problems: list[str] = field(default_factory=list)
    """What would still stop a whole build."""
    warnings: list[str] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        return not (self.problems or any(log.obstacles for log in self.logs))


def update_contracts(
    parsed: ParsedProject,
    warehouse: Warehouse | None,
    request: Request,
    track: Callable[[Sequence[Asset]], Iterable[Asset]] = iter,
) -> Updates:
    if warehouse is None:
        raise error(
            "The warehouse cannot be reached, and only it can tell a query's columns.",
            "Check the profile. Nothing was changed.",
        )
    updater = _Updater(parsed, warehouse, request)
    try:
        updater.run(track)
    finally:
        try:
            updater.shapes.close()
        except WarehouseError as cause:
            left = f"Temporary views may be left in the warehouse: {gist(cause)}"
            updater.result.warnings.append(left)
    return updater.result


class _Updater:
    def __init__(self, parsed: ParsedProject, warehouse: Warehouse, request: Request) -> None:
        project, directory = parsed.project, parsed.invocation.project_dir
        self._warehouse, self._request = warehouse, request
        self._selection = selection = Selection(project, directory)
        if selection.problems:
            raise GuardError(*selection.problems)
        self._history = history = History.load(parsed, warehouse)
        deployed = [history.context.policy] if history.context else []
        self._is_covered = covered_by(project, load_policy(directory), *deployed)
        self._natives = dict(native_contracts(project, directory, self._is_covered))
        self._storing = Storing(self._natives | selection.contracts, request.full_refresh)
        self.shapes = Shapes(
            project, warehouse, parsed.compiler, history.may_be_edited, self._storing
        )
        self._files = [
            ContractFile(directory, shown(path, directory), project.dialect)
            for path in find_contract_files(directory / FOLDER)
        ]
        self._logs: dict[str, Log] = {}
        self._dbt_files: dict[str, YamlFile] = {}
        self.result = Updates(warnings=[history.failure] if history.failure else [])

    def run(self, track: Callable[[Sequence[Asset]], Iterable[Asset]]) -> None:
        change, chosen = self._change()
        project = change.project
        by_asset = {table.asset.id: table for table in change.tables if table.asset}
        own = [project.assets[n] for n in sorted({*by_asset, *self._natives}) if n in chosen]
        for asset in track(own):
            self.shapes.of(asset)
        for parent in project.upstream_first((asset.id for asset in own), lambda _: True):
            known = self.shapes.of(parent)
            if known.gap and known.is_changed and known.table and parent.id not in chosen:
                assumed = f"{parent.name} is taken to keep its columns, as {known.gap}."
                self.result.warnings.append(assumed)
        for table in (table for table in change.tables if table.asset):
            references.follow_in_rules(change, table)
        for file in self._files:
            references.follow_in_slas(change, file, [t for t in change.tables if t.file is file])
        for table in filter(change.is_chosen, change.tables):
            if table.asset is None:
                tables.remove(table)
            elif name := change.new_name(table):
                tables.rename(table, name, self._files, self._selection.directory)
        # A new relationship may refer to a column that its target's contract is about to get.
        staying = {n: c for n, c in self._selection.contracts.items() if n not in chosen}
        links = Links(self._selection, self.shapes, staying)
        privacy = Privacy(self._selection, self.shapes)
        odcs = OdcsUpdate(change, self._warehouse, links, privacy, self._request.profile)
        self.result.logs = [table.log for table in change.tables]
        found = (self._with_dbt_yaml(change, asset, by_asset.get(asset.id)) for asset in own)
        shaped = list(filter(None, found))
        odcs.update([(by_asset[a.id], a, shape) for a, shape in shaped if a.id in by_asset])
        self._conclude(change, [asset for asset, _ in shaped])

    def _change(self) -> tuple[Change, set[str]]:
        """With the ids of the assets that were chosen."""
        selection, history, project = self._selection, self._history, self._selection.project
        successors = Successors(project, history, self.shapes)
        found = list(tables.tables_of(self._files, selection, history, successors))
        contracts: Mapping[str, Contract] = self._natives | {
            t.asset.id: t.before for t in found if t.asset
        }
        names = {name.lower() for name in self._request.names}
        by_name = [table for table in found if table.before.written_name.lower() in names]
        known = {table.before.written_name.lower() for table in by_name}
        others = [name for name in self._request.names if name.lower() not in known]
        named = selection.assets(others) if others else []
        for asset in (asset for asset in named if asset.id not in contracts):
            name = selection.name_of(asset)
            raise error(f"{name} has no contract.", f"Draft one: `contract-guard draft {name}`.")
        chosen = (
            {a.id for a in named} | {t.asset.id for t in by_name if t.asset}
            if names
            else {*contracts}
        )
        declared = {n: [str(f.path[0]) for f in own.fields] for n, own in contracts.items()}
        renames = Renames(project, self.shapes, successors, self._warehouse, declared)

        def is_chosen(table: Table) -> bool:
            return table.asset.id in chosen if table.asset else not names or table in by_name

        return Change(
            selection, history, self.shapes, successors, renames, found, is_chosen
        ), chosen

    def _with_dbt_yaml(
        self, change: Change, asset: Asset, table: Table | None
    ) -> tuple[Asset, Shape] | None:
        """The asset with its YAML updated, and its proposed columns, if those are known."""
        known, native = self.shapes.of(asset), self._natives.get(asset.id)
        logs = [table.log] if table else []
        if native:
            logs.append(Log(self._selection.name_of(asset), native.location.file))
            self.result.logs.append(logs[-1])
        self._logs[asset.id] = logs[0]
        if known.audited is None:
            if known.is_changed or self._request.names:
                logs[0].obstacles.append(f"Its columns are unknown, as {known.gap}.")
            else:
                self.result.warnings.append(f"{logs[0].name} was not compared, as {known.gap}.")
            return None
        shape = tuple(part for part in known.audited if not added_by_dbt(asset, part[0]))
        if native:
            asset = DbtYaml(change, asset, native, logs[-1], self._dbt_file).update(shape)
        return asset, shape

    def _dbt_file(self, file: str) -> YamlFile:
        if file not in self._dbt_files:
            self._dbt_files[file] = YamlFile(self._selection.directory, file)
        return self._dbt_files[file]

    def _conclude(self, change: Change, edited: list[Asset]) -> None:
        result, project = self.result, change.project.with_assets(edited)
        edits = (file.edit() for file in (*self._files, *self._dbt_files.values()))
        result.edits = list(filter(None, edits))
        try:
            bound = bound_after(change, project, self._files, result.edits, self._is_covered)
        except GuardError as failure:
            result.problems += map(str, failure.problems)
        else:
            for asset in edited:
                if contract := bound.contracts.get(asset.id):
                    self._report_kept_rows(asset, contract)
            if not self._history.failure:
                result.signatures = list(signatures_for(change, project, bound))
        result.logs = [log for log in result.logs if log.edits or log.left or log.obstacles]

    def _report_kept_rows(self, asset: Asset, contract: Contract) -> None:
        """What no contract can settle for an incremental model or a snapshot."""
        known, log = self.shapes.of(asset), self._logs[asset.id]
        if asset.materialized not in ("incremental", "snapshot") or known.query is None:
            return
        if known.table and not (known.keeps_rows or self._storing.is_rebuilt(asset)):
            self.result.full_refresh.append(self._selection.name_of(asset))

        def misfits(shape: Shape | None) -> str:
            found = check_shape(contract, shape, self._warehouse.dialect) if shape else []
            failed = (f for f in found if f.status is Status.FAIL and f.blocking)
            if asset.kind == "snapshot":  # Its history keeps the columns that its query drops.
                failed = (f for f in failed if f.rule == "type")
            return listed(dict.fromkeys(str(finding.column) for finding in failed), 10)

        if asset.kind == "snapshot" and known.keeps_rows and (names := misfits(known.stored)):
            log.obstacles.append(
                f"dbt does not retype a snapshot's history. Alter {names} in its table first."
            )
        elif known.batch and (names := misfits(known.query if known.keeps_rows else known.batch)):
            log.left.append(
                f"The two branches of is_incremental() differ in {names}, so a later build will "
                "be blocked. Make them agree."
            )
