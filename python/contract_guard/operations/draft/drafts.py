"""Drafts the chosen assets' contracts, and writes their files."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from contract_guard.contracts.dbt.reader import claims_of
from contract_guard.core.decisions import Status
from contract_guard.core.errors import GuardError, WarehouseError
from contract_guard.core.types import Shape
from contract_guard.core.yaml_editor import as_yaml
from contract_guard.manifest import hooks
from contract_guard.manifest.code import macros_used
from contract_guard.manifest.project import Asset, Project
from contract_guard.operations.draft import bounds, profile
from contract_guard.operations.draft.columns import outline
from contract_guard.operations.draft.document import as_contract, document, team_of
from contract_guard.operations.draft.dry_run import DryRun, soften
from contract_guard.operations.draft.history import History
from contract_guard.operations.draft.links import Links
from contract_guard.operations.draft.privacy import Privacy
from contract_guard.operations.draft.promises import add_promises
from contract_guard.operations.draft.selection import Selection, Skipped
from contract_guard.operations.draft.shapes import Shapes
from contract_guard.operations.draft.sketch import Sketch
from contract_guard.operations.draft.source_keys import key_claims
from contract_guard.operations.draft.storing import Storing
from contract_guard.operations.lifecycle import ParsedProject
from contract_guard.rules.model import Contract
from contract_guard.rules.shape import check_shape
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse

DRAFTED_BY = "Drafted by `contract-guard draft`."
_HEADING = f"{DRAFTED_BY} Review it: the next build enforces it."
_CHANGES_ROWS = re.compile(r"\b(delete\s+from|update\s.+?\sset|merge\s+into)\b", re.I | re.S)
_HOOKED = "Only warns, as the guard audits before the post-hook that may fix the rows."


@dataclass(frozen=True, kw_only=True)
class Request:
    names: Sequence[str] = ()
    force: bool = False
    marts: bool = False
    full_refresh: bool = False
    profile: bool = False
    writes: bool = True


@dataclass(frozen=True)
class Draft:
    name: str
    file: str
    columns: int
    rules: int
    suggestions: int
    notes: list[str]
    text: str

    def write(self, directory: Path, *, force: bool) -> None:
        path = directory / self.file
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w" if force else "x", encoding="utf-8", newline="\n") as file:
            file.write(self.text)


@dataclass
class Drafts:
    drafted: list[Draft] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    marts: list[str] = field(default_factory=list)
    """Those of the drafted that `--marts` would have chosen."""


def draft_contracts(
    parsed: ParsedProject,
    warehouse: Warehouse | None,
    request: Request,
    track: Callable[[Sequence[Asset]], Iterable[Asset]] = iter,
) -> Drafts:
    result, files = Drafts(), {}
    selection = Selection(parsed.project, parsed.invocation.project_dir)
    marts = selection.marts()
    chosen = selection.assets(request.names) if request.names or not request.marts else []
    for asset in dict.fromkeys([*chosen, *(marts if request.marts else ())]):
        file = selection.file_for(asset)
        is_only_shown = not request.writes and (request.names or request.force)
        conflict = None if is_only_shown else selection.conflict(file, force=request.force)
        if reason := selection.obstacle(asset) or conflict:
            result.skipped.append(Skipped(selection.name_of(asset), reason))
        else:
            files[asset] = file
    # A file that does not load may hold the contract of any asset, and classify its columns.
    replaced = set(files.values()) if request.force else set()
    if unread := [
        p for p in selection.problems if not (p.location and p.location.file in replaced)
    ]:
        raise GuardError(*unread)
    history = History.load(parsed, warehouse)
    storing = Storing(selection.contracts, request.full_refresh)
    shapes = Shapes(selection.project, warehouse, parsed.compiler, history.is_edited, storing)
    # A relationship may refer to a column that only its target's new draft has.
    replacing = {asset.id for asset in files}
    staying = {name: c for name, c in selection.contracts.items() if name not in replacing}
    links = Links(selection, shapes, staying)
    drafter = _Drafter(selection, shapes, links, history, warehouse, request)
    try:
        for asset in track(list(files)):
            try:
                made = drafter.draft(asset, files[asset])
            except (GuardError, WarehouseError) as cause:
                reason = f"its draft cannot be checked: {gist(cause, masked=True).rstrip('.')}"
                made = Skipped(selection.name_of(asset), reason)
            if isinstance(made, Draft):
                result.drafted.append(made)
                result.marts += [made.name] if asset in marts else []
            else:
                result.skipped.append(made)
    finally:
        try:
            shapes.close()
        except WarehouseError as cause:
            result.warnings.append(f"Temporary views may be left in the warehouse: {gist(cause)}")
    return result


def _fits(contract: Contract, shape: Shape, dialect: Dialect) -> bool:
    return all(found.status is not Status.FAIL for found in check_shape(contract, shape, dialect))


def soften_for_hooks(sketch: Sketch, project: Project) -> None:
    if _is_fixed_by_hook(project, sketch.asset):
        sketch.promises = [
            soften(sketch, p, _HOOKED) if p.is_blocking else p for p in sketch.promises
        ]


def _is_fixed_by_hook(project: Project, asset: Asset) -> bool:
    post_hooks = asset.config.get("post-hook") or ()
    if not hooks.may_change_rows(post_hooks):
        return False
    texts = [hook["sql"] for hook in post_hooks]
    texts += [project.macros[name]["macro_sql"] for name in macros_used(project, [asset])]
    return any(map(_CHANGES_ROWS.search, texts))


class _Drafter:
    def __init__(
        self,
        selection: Selection,
        shapes: Shapes,
        links: Links,
        history: History,
        warehouse: Warehouse | None,
        request: Request,
    ) -> None:
        self._links = links
        self._history = history
        self._selection = selection
        self._shapes = shapes
        self._warehouse = warehouse
        self._request = request
        self._privacy = Privacy(selection, shapes)

    def draft(self, asset: Asset, file: str) -> Draft | Skipped:
        selection, known = self._selection, self._shapes.of(asset)
        earlier, dialect = selection.contracts.get(asset.id), selection.project.dialect
        # A first contract must not stop a table that keeps its rows from building as it does now.
        keeps_rows = (
            asset.materialized in ("incremental", "snapshot") and not self._request.full_refresh
        )
        shapes = known.shapes(asset, with_table=keeps_rows)
        if earlier and not all(_fits(earlier, shape, dialect) for shape in shapes):
            shapes = known.shapes(asset, with_table=False)
        sketch = outline(asset, selection.name_of(asset), shapes, known, dialect)
        if not sketch.columns and not shapes:
            reason = f"it {self._shapes.lack(asset)}, its YAML lists no columns, and {known.gap}"
            return Skipped(sketch.name, f"{reason}. Build it first")
        self._privacy.classify(sketch)
        claims = list(claims_of(selection.project, asset))
        if self._warehouse and known.table:
            claims += key_claims(selection.project, asset, self._warehouse)
        add_promises(sketch, claims, self._links)
        soften_for_hooks(sketch, selection.project)
        rows = self._shapes.audited_rows(asset) if self._is_tried(asset) else None
        if self._warehouse:
            DryRun(sketch, self._shapes, self._warehouse, rows, self._target_rows, earlier).run()
        if shapes and not rows:
            why = "cannot be computed" if known.table else self._shapes.lack(asset)
            sketch.notes.append(f"Its rules were tried on no rows, as it {why}.")
        sketch.notes += self._failures(sketch)
        rules = len(sketch.promises)
        if self._request.profile:
            self._suggest(sketch, rows)
        as_contract(sketch)  # Raises if the next build could not load the file.
        team = team_of(asset, selection.project.manifest.get("groups") or {})
        written = document(sketch, team, earlier)
        notes = list(dict.fromkeys(sketch.notes))
        text = as_yaml(written, [_HEADING, *notes])
        suggestions = len(sketch.promises) - rules + sum(map(len, sketch.bounds.values()))
        return Draft(sketch.name, file, len(sketch.columns), rules, suggestions, notes, text)

    def _is_tried(self, asset: Asset) -> bool:
        """A first draft does not compute a model that was never built."""
        known = self._shapes.of(asset)
        is_fed = asset.kind == "snapshot" and all(map(self._shapes.table, known.reads))
        return bool(
            known.table or is_fed or self._selection.project.writer_of(asset).kind == "seed"
        )

    def _target_rows(self, asset: Asset) -> Rows | None:
        return self._shapes.rows(asset) if self._is_tried(asset) else None

    def _failures(self, sketch: Sketch) -> Iterator[str]:
        """A note for each table or query of the draft that the warehouse could not read."""
        shapes, asset = self._shapes, sketch.asset
        if failure := shapes.of(asset).failure:
            yield failure
        targets = (promise.target.asset for promise in sketch.promises if promise.target)
        for table in (asset, *self._selection.project.inputs(asset), *targets):
            if table.id in shapes.unreadable:
                yield f"Drafted without the table {table.name}, which {shapes.lack(table)}."

    def _suggest(self, sketch: Sketch, rows: Rows | None) -> None:
        if rows is None or self._warehouse is None:
            sketch.notes.append("Nothing is suggested, as there are no rows to read yet.")
            return
        may_show = partial(self._privacy.may_show, sketch.asset)
        try:
            profile.suggest(sketch, rows, self._warehouse, may_show)
            read, contract = self._warehouse.read, as_contract(sketch)
            found = bounds.from_history(self._history, read, sketch, contract, may_show)
            sketch.bounds = found.rules
            sketch.notes += [found.why_none] if found.why_none and found.builds else []
        except WarehouseError as cause:
            sketch.notes.append(f"Profiling failed: {gist(cause, masked=True)}")
