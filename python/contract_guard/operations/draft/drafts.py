"""Drafts the chosen assets' contracts, and writes their files."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from contract_guard.core.errors import GuardError, WarehouseError
from contract_guard.core.yaml_editor import as_yaml
from contract_guard.manifest import hooks
from contract_guard.manifest.code import macros_used
from contract_guard.manifest.compiler import Compiler
from contract_guard.manifest.project import Asset, Project
from contract_guard.operations.draft import profile
from contract_guard.operations.draft.columns import outline
from contract_guard.operations.draft.document import as_contract, document, team_of
from contract_guard.operations.draft.dry_run import DryRun, soften
from contract_guard.operations.draft.links import Links
from contract_guard.operations.draft.privacy import Privacy
from contract_guard.operations.draft.promises import add_promises
from contract_guard.operations.draft.selection import Selection, Skipped
from contract_guard.operations.draft.shapes import Shapes
from contract_guard.operations.draft.sketch import Sketch
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Warehouse

_HEADING = "Drafted by `contract-guard draft`. Review it: the next build enforces it."
_CHANGES_ROWS = re.compile(r"\b(delete\s+from|update\s.+?\sset|merge\s+into)\b", re.I | re.S)
_HOOKED = "Only warns, as the guard audits before the post-hook that may fix the rows."


@dataclass(frozen=True, kw_only=True)
class Request:
    names: Sequence[str] = ()
    force: bool = False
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


def draft_contracts(
    selection: Selection,
    warehouse: Warehouse | None,
    compiler: Compiler,
    request: Request,
    track: Callable[[Sequence[Asset]], Iterable[Asset]] = iter,
) -> Drafts:
    result, files = Drafts(), {}
    for asset in selection.assets(request.names):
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
    shapes = Shapes(selection.project, warehouse, compiler)
    drafter = _Drafter(selection, shapes, warehouse, request)
    try:
        for asset in track(list(files)):
            try:
                made = drafter.draft(asset, files[asset])
            except (GuardError, WarehouseError) as cause:
                reason = f"its draft cannot be checked: {gist(cause, masked=True).rstrip('.')}"
                made = Skipped(selection.name_of(asset), reason)
            if isinstance(made, Draft):
                result.drafted.append(made)
            else:
                result.skipped.append(made)
    finally:
        try:
            shapes.close()
        except WarehouseError as cause:
            result.warnings.append(f"Temporary views may be left in the warehouse: {gist(cause)}")
    return result


def _is_fixed_by_hook(project: Project, asset: Asset) -> bool:
    post_hooks = asset.config.get("post-hook") or ()
    if not hooks.may_change_rows(post_hooks):
        return False
    texts = [hook["sql"] for hook in post_hooks]
    texts += [project.macros[name]["macro_sql"] for name in macros_used(project, [asset])]
    return any(map(_CHANGES_ROWS.search, texts))


class _Drafter:
    def __init__(
        self, selection: Selection, shapes: Shapes, warehouse: Warehouse | None, request: Request
    ) -> None:
        self._selection = selection
        self._shapes = shapes
        self._warehouse = warehouse
        self._request = request
        self._privacy = Privacy(selection, shapes)

    def draft(self, asset: Asset, file: str) -> Draft | Skipped:
        selection, known = self._selection, self._shapes.of(asset)
        sketch = outline(asset, selection.name_of(asset), known, selection.project.dialect)
        if not sketch.columns and not known.shapes(asset):
            reason = f"it {self._shapes.lack(asset)}, its YAML lists no columns, and {known.gap}"
            return Skipped(sketch.name, f"{reason}. Build it first")
        self._privacy.classify(sketch)
        add_promises(sketch, selection.project, Links(selection, self._shapes))
        if _is_fixed_by_hook(selection.project, asset):
            sketch.promises = [
                soften(sketch, p, _HOOKED) if p.is_blocking else p for p in sketch.promises
            ]
        if self._warehouse:
            DryRun(sketch, self._shapes, self._warehouse).run()
        if known.shapes(asset) and not known.rows(asset):
            sketch.notes.append(
                f"Its rules were tried on no rows, as it {self._shapes.lack(asset)}."
            )
        sketch.notes += self._failures(sketch)
        rules = len(sketch.promises)
        if self._request.profile:
            self._suggest(sketch)
        as_contract(sketch)  # Raises if the next build could not load the file.
        team = team_of(asset, selection.project.manifest.get("groups") or {})
        written = document(sketch, team, selection.contracts.get(asset.id))
        notes = list(dict.fromkeys(sketch.notes))
        text = as_yaml(written, [_HEADING, *notes])
        suggestions = len(sketch.promises) - rules
        return Draft(sketch.name, file, len(sketch.columns), rules, suggestions, notes, text)

    def _failures(self, sketch: Sketch) -> Iterator[str]:
        """A note for each table or query of the draft that the warehouse could not read."""
        shapes, asset = self._shapes, sketch.asset
        if failure := shapes.of(asset).failure:
            yield failure
        targets = (promise.target.asset for promise in sketch.promises if promise.target)
        for table in (asset, *self._selection.project.inputs(asset), *targets):
            if table.id in shapes.unreadable:
                yield f"Drafted without the table {table.name}, which {shapes.lack(table)}."

    def _suggest(self, sketch: Sketch) -> None:
        rows = self._shapes.of(sketch.asset).rows(sketch.asset)
        if rows is None or self._warehouse is None:
            sketch.notes.append("Nothing is suggested, as there are no rows to read yet.")
            return
        may_show = partial(self._privacy.may_show, sketch.asset)
        try:
            profile.suggest(sketch, rows, self._warehouse, may_show)
        except WarehouseError as cause:
            sketch.notes.append(f"Profiling failed: {gist(cause, masked=True)}")
