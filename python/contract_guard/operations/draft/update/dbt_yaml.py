"""Brings the columns of dbt's own YAML up to date, where that YAML is a contract."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from contract_guard.checks.merge import added_by_dbt
from contract_guard.contracts.dbt.reader import claims_of
from contract_guard.core.types import ENUM_MARK, ColumnType, Family, Shape, parse_type, row_type
from contract_guard.core.yaml_document import Items, Keys, editable
from contract_guard.manifest.config_uses import words
from contract_guard.manifest.documentation import documented, path_in, unquoted
from contract_guard.manifest.project import Asset
from contract_guard.operations.draft.storing import declared_type
from contract_guard.operations.draft.update.change import Change
from contract_guard.operations.draft.update.contract_file import Log
from contract_guard.operations.draft.update.files import YamlFile
from contract_guard.operations.draft.update.sql_rules import is_plain_name
from contract_guard.rules.model import Contract

_JINJA = re.compile(r"\{[{%#]")


@dataclass(frozen=True)
class _Edit:
    old: str | None
    """The column's name in the YAML. None if it is added."""
    new: str | None
    """None if it is dropped."""
    data_type: str | None = None
    """None if it stays."""
    after: str | None = None

    def wordings(self) -> Iterator[tuple[str, str]]:
        """What was done, and the same as an instruction."""
        if self.old is None:
            yield f"Added {self.new} as {self.data_type}.", f"add {self.new} as {self.data_type}"
        elif self.new is None:
            yield f"Dropped {self.old}, with its tests.", f"remove the column {self.old}"
        else:
            if self.new != self.old:
                names = f"{self.old} to {self.new}"
                yield f"Renamed {names}, with its tests.", f"rename the column {names}"
            if self.data_type:
                kind = f"{self.new} to {self.data_type}"
                yield f"Retyped {kind}.", f"set the data_type of {kind}"


@dataclass
class DbtYaml:
    change: Change
    asset: Asset
    contract: Contract
    log: Log
    open_file: Callable[[str], YamlFile]

    def update(self, shape: Shape) -> Asset:
        """The asset as dbt will parse it from the edited YAML."""
        edits = list(self._edits(shape))
        self._report_other_uses()
        if not edits:
            return self.asset
        texts = (text or "" for edit in edits for text in (edit.new, edit.data_type))
        if (entry := self._entry()) is None or any(map(_JINJA.search, texts)):
            todo = "; ".join(wording[1] for edit in edits for wording in edit.wordings())
            self.log.obstacles.append(f"Edit it in {self.log.file}: {todo}.")
            return self.asset
        for edit in edits:
            self._apply(entry, edit)
            self.log.edits += (wording[0] for wording in edit.wordings())
        self._follow_constraints(entry)
        return self._edited(edits)

    def _edits(self, shape: Shape) -> Iterator[_Edit]:
        asset, dialect = self.asset, self.change.project.dialect
        ruled = {str(path[0]).lower() for rule in self.contract.rules for path in rule.paths}
        entries = [(entry, path_in(asset, entry)) for entry in documented(asset).values()]
        taken = {path[0].lower() for _, path in entries}
        for entry, (name, *fields) in entries:
            is_promised = self.contract.field_of(name) or name.lower() in ruled
            if added_by_dbt(asset, name) or not is_promised:
                continue
            written, new = unquoted(entry["name"]), self.change.new_column(asset, name)
            if new is None or (new != name and not fields and new.lower() in taken):
                yield _Edit(written, None)
                continue
            kind, declared = row_type(shape).member(new), entry.get("data_type")
            is_known = declared and parse_type(declared).family is not Family.UNKNOWN
            is_stale = kind and is_known and not (fields or declared_type(declared, kind, dialect))
            data_type = _spelled(kind) if kind and is_stale else None
            taken |= set() if fields else {new.lower()}
            if new != name or data_type:
                yield _Edit(written, ".".join([new, *fields]), data_type)
        for (name, kind), before in zip(shape, [None, *shape], strict=False):
            if asset.has_enforced_contract and name.lower() not in taken:
                yield _Edit(None, name, _spelled(kind), before[0] if before else None)

    def _entry(self) -> Keys | None:
        """None if another package has the file, or a template gives a name."""
        asset, project = self.asset, self.change.project
        package, _, file = str(asset.node.get("patch_path") or "").partition("://")
        if package != project.name:
            return None
        entry = _named(
            self.open_file(file.replace("\\", "/")).tree.get(f"{asset.kind}s"), asset.name
        )
        lists = [entry.get("columns"), self._version(entry).get("columns")] if entry else []
        is_listed = all(any(_named(own, name) for own in lists) for name in documented(asset))
        return entry if is_listed else None

    def _version(self, entry: Keys) -> Keys:
        own = (
            v for v in entry.get("versions") or () if v.get("v") == str(self.asset.node["version"])
        )
        return next(own, Keys())

    def _apply(self, entry: Keys, edit: _Edit) -> None:
        version = self._version(entry)
        is_shared = len(entry.get("versions") or ()) > 1
        is_own = edit.old is not None and _named(version.get("columns"), edit.old) is not None
        picks = next((c for c in version.get("columns") or () if "include" in c), None)
        holder = version if is_shared or is_own or picks else entry
        if not holder.get("columns"):
            holder["columns"] = Items()
        columns = holder["columns"]
        column = _named(columns, edit.old) if edit.old else None
        if column is None:
            column = Keys()
            if edit.old and (shared := _named(entry.get("columns"), edit.old)):
                # The other versions keep it as it is.
                column = editable(shared)
                _leave_out(columns, shared["name"])
            after = _named(columns, edit.after) if edit.after else None
            places = (n + 1 for n, each in enumerate(columns) if each is after)
            columns.insert(next(places, len(columns)), column)
        if edit.new is None:
            columns.discard(column)
            return
        if edit.new != edit.old:
            column["name"] = edit.new
            if self.asset.has_enforced_contract and not is_plain_name(
                edit.new, self.change.project.dialect
            ):
                column["quote"] = True
        if edit.data_type:
            column["data_type"] = edit.data_type

    def _follow_constraints(self, entry: Keys) -> None:
        version = self._version(entry)
        holder = version if version.get("constraints") else entry
        constraints = editable(holder.get("constraints") or [])
        for constraint in list(constraints):
            names = constraint.get("columns") or []
            for index, name in enumerate(names):
                new = self.change.new_column(self.asset, unquoted(name))
                if new is None:
                    constraints.discard(constraint)
                    self.log.edits.append(
                        f"Removed the {constraint.get('type')} constraint, as {name} is dropped."
                    )
                    break
                if new != unquoted(name):
                    names[index] = name.reworded(name.replace(unquoted(name), new))
        if constraints != (holder.get("constraints") or []):
            is_shared = holder is entry and len(entry.get("versions") or ()) > 1
            (version if is_shared else holder)["constraints"] = constraints
            if is_shared and not constraints:  # dbt reads an empty list as the model's own.
                self.log.obstacles.append("Move the model's constraints to its other versions.")

    def _report_other_uses(self) -> None:
        """Tests and checks that name a column in their arguments. dbt would fail them as well."""
        change, asset = self.change, self.asset
        gone = {n for n in documented(asset) if "." not in n and change.new_column(asset, n) != n}
        for claim in claims_of(change.project, asset):
            if claim.column and change.new_column(asset, claim.column) is None:
                continue
            named = {*words(claim.expression or ""), *words(claim.where or "")}
            if claim.test and not claim.test.node.get("column_name"):
                named |= {path[0].lower() for path in claim.paths}
            uses = [(asset, name) for name in sorted(named & gone)]
            uses += [(claim.target, unquoted(n)) for n in claim.target_columns if claim.target]
            for owner, name in uses:
                if (new := change.new_column(owner, name)) != name:
                    fate = f"is now {new}" if new else "is dropped"
                    self.log.obstacles.append(
                        f"Edit {claim.title} in {self.log.file}, as {owner.name}.{name} {fate}."
                    )

    def _edited(self, edits: list[_Edit]) -> Asset:
        by_name = {edit.old.lower(): edit for edit in edits if edit.old}
        columns = {}
        for name, entry in documented(self.asset).items():
            if (edit := by_name.get(name)) is None:
                columns[entry["name"]] = entry
            elif edit.new:
                kind = edit.data_type or entry.get("data_type")
                columns[edit.new] = {**entry, "name": edit.new, "data_type": kind}
        for edit in (edit for edit in edits if edit.old is None):
            columns[edit.new] = {"name": edit.new, "data_type": edit.data_type}
        return replace(self.asset, node={**self.asset.node, "columns": columns})


def _named(entries: Any, name: str) -> Keys | None:
    own = (entry for entry in entries or () if isinstance(entry, Keys))
    return next((e for e in own if unquoted(e.get("name") or "").lower() == name.lower()), None)


def _leave_out(columns: Items, name: str) -> None:
    """Of a version's columns, one that it has from its model."""
    picks = next((entry for entry in columns if "include" in entry), None)
    if picks is None:
        columns.insert(0, Keys(include="all", exclude=Items([str(name)])))
    elif isinstance(picks["include"], list):
        picks["include"][:] = [each for each in picks["include"] if each != name]
    else:
        picks["exclude"] = picks.get("exclude") or Items()
        picks["exclude"].append(str(name))


def _spelled(kind: ColumnType) -> str:
    """In lower case, as dbt's docs write types, unless it holds names or values."""
    text = kind.text.replace(ENUM_MARK, "")
    return text if kind.name == "ENUM" or kind.members else text.lower()
