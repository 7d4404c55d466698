"""Binds contracts to a project's assets, and relationships to their targets."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from contract_guard.contracts.files import FOLDER, find_contract_files, load_contracts
from contract_guard.contracts.model import Contract, FieldPath, ForeignKey, Rule, Unenforced
from contract_guard.contracts.odcs_links import own_names
from contract_guard.contracts.references import Reference, find_field
from contract_guard.digests import digest
from contract_guard.errors import GuardError, Problem, error, suggest
from contract_guard.graph.naming import Names, qualified_name
from contract_guard.graph.project import Asset, Project
from contract_guard.policy.files import load_policy
from contract_guard.policy.model import Policy
from contract_guard.text import quoted
from contract_guard.workflows.native.contracts import merged, native_contracts


@dataclass
class Bound:
    names: Names
    contracts: dict[str, Contract] = field(default_factory=dict)
    """By asset id."""
    notices: list[str] = field(default_factory=list)


def bind_contracts(
    project: Project,
    project_dir: Path,
    once_built: Collection[str] = (),
    in_force: Policy | None = None,
) -> Bound:
    """Raises a `GuardError` with every problem of every contract file."""
    contracts, problems = load_contracts(find_contract_files(project_dir / FOLDER), project_dir)
    binder = _Binder(project, once_built)
    for contract in contracts:
        try:
            binder.bind(contract)
        except GuardError as failure:
            problems += failure.problems
    # A relationship may point into a file that failed to load.
    if problems := problems or binder.link_relationships():
        raise GuardError(*problems)
    policies = [in_force] if in_force else []
    with suppress(GuardError):  # Whoever loads the policy reports it.
        policies.append(load_policy(project_dir))
    bound = binder.bound
    for asset_id, native in native_contracts(
        project, project_dir, [p.dbt_contracts for p in policies]
    ):
        try:
            own = bound.contracts.get(asset_id)
            bound.contracts[asset_id] = merged(own, native) if own else native
        except GuardError as failure:
            problems += failure.problems
    if problems:
        raise GuardError(*problems)
    return bound


class _Binder:
    def __init__(self, project: Project, once_built: Collection[str]) -> None:
        self.once_built = once_built
        self.bound = Bound(Names(project.assets.values(), project.name))
        self.disabled = Names(project.disabled, project.name)
        self.by_object_name: dict[str, list[str]] = defaultdict(list)

    def bind(self, contract: Contract) -> None:
        name, bound = contract.written_name, self.bound
        matches = bound.names.best(name, physical=contract.physical_name is not None)
        if not matches:
            return self.bind_absent(contract)
        asset = _only(matches, name, contract)
        if not asset.is_stored and name.lower() in self.once_built:
            return self.bind_absent(contract)
        if not asset.is_stored:
            raise error(
                f"{asset.name} is ephemeral, so it has no rows to check.",
                "Materialize it as a view or table.",
                contract.location,
            )
        if first := bound.contracts.get(asset.id):
            raise error(
                f"{asset.name} has two contracts: this one and {first.location}.",
                "Merge them into one, or remove one.",
                contract.location,
            )
        if sources := [a for a in bound.names.every(name) if a.kind == "source" != asset.kind]:
            bound.notices.append(
                f"{contract.location}: {name} is bound to the {asset.kind}. For the source, "
                f"write `physicalName: {qualified_name(sources[0])}`."
            )
        bound.contracts[asset.id] = replace(contract, asset=asset.name)
        for spelling in set(own_names(contract.name, contract.physical_name, contract.object_id)):
            self.by_object_name[spelling].append(asset.id)
        return None

    def bind_absent(self, contract: Contract) -> None:
        name = contract.written_name
        if name.lower() in self.once_built:
            self.bound.notices.append(
                f"{contract.location}: not evaluated, as {name} is no longer built."
            )
        elif self.disabled.every(name):
            self.bound.notices.append(f"{contract.location}: not evaluated, as {name} is disabled.")
        else:
            raise error(
                f"The project has no model, seed, snapshot or source table {quoted(name)}.",
                suggest(name, self.bound.names.spellings(), "Create it, or set `physicalName`."),
                contract.location,
            )

    def link_relationships(self) -> list[Problem]:
        problems: list[Problem] = []
        for asset_id, contract in self.bound.contracts.items():
            try:
                rules = tuple(
                    self.link(rule) if isinstance(rule, ForeignKey) else rule
                    for rule in contract.rules
                )
                # Other files decide what a relationship or an SLA binds to.
                bound = [(type(r).__name__, r.column, getattr(r, "target_id", None)) for r in rules]
                self.bound.contracts[asset_id] = replace(
                    contract, rules=rules, digest=digest([contract.digest, bound])
                )
            except GuardError as failure:
                problems += failure.problems
        return problems

    def link(self, rule: ForeignKey) -> Rule:
        references = [Reference.parse(text) for text in rule.references]
        ends = [self.resolve(reference, rule) for reference in references]
        found = [end for end in ends if end is not None]
        if len(found) < len(ends):
            return Unenforced(
                id=rule.id,
                location=rule.location,
                paths=rule.paths,
                promise=f"found in {', '.join(rule.references)}",
                why="its target is not a table of this project",
            )
        target_id = found[0][0]
        if any(asset_id != target_id for asset_id, _ in found):
            raise error("The relationship points at two tables.", "Split it.", rule.location)
        paths = tuple(path for _, path in found)
        target = self.bound.contracts.get(target_id)
        classified = target is not None and any(map(target.is_classified, paths))
        return replace(rule, target_id=target_id, target_paths=paths, target_classified=classified)

    def resolve(self, reference: Reference, rule: ForeignKey) -> tuple[str, FieldPath] | None:
        names = reference.names
        for size in range(len(names) - 1, 0, -1):
            if asset_id := self.target(".".join(names[:size]), reference.file, rule):
                return asset_id, self.path(asset_id, names[size:], rule)
        table = ".".join(names[:-1])
        is_away = table.lower() in self.once_built or self.disabled.every(table)
        if is_away or "://" in (reference.file or ""):
            return None
        raise error(
            f"The relationship points at {quoted('.'.join(names))}, which the project lacks.",
            suggest(table, self.bound.names.spellings(), "Write it as `to: table.column`."),
            rule.location,
        )

    def target(self, name: str, file: str | None, rule: ForeignKey) -> str | None:
        """An object of the file referred to, else an asset or any object of that name."""
        objects = self.by_object_name.get(name.lower(), [])
        folder = posixpath.dirname(rule.location.file)
        wanted = posixpath.normpath(posixpath.join(folder, file)) if file else rule.location.file
        for asset_id in objects:
            if self.bound.contracts[asset_id].location.file == wanted:
                return asset_id
        if matches := [asset for asset in self.bound.names.best(name) if asset.is_stored]:
            return _only(matches, name, rule).id
        return objects[0] if len(objects) == 1 else None

    def path(self, asset_id: str, names: Sequence[str], rule: ForeignKey) -> FieldPath:
        target = self.bound.contracts.get(asset_id)
        if target and (found := find_field(target.fields, names)):
            return found.path
        if target and target.fields and not target.allows_extra_columns:
            raise error(
                f"{target.name} has no property {quoted('.'.join(names))}.",
                suggest(names[-1], (f.name for f in target.fields)),
                rule.location,
            )
        return tuple(names)


def _only(matches: list[Asset], name: str, place: Contract | Rule) -> Asset:
    if len(matches) > 1:
        choices = ", ".join(sorted(map(qualified_name, matches)))
        raise error(f"{quoted(name)} is ambiguous.", f"Write one of: {choices}.", place.location)
    return matches[0]
