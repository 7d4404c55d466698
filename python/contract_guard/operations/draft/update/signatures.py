"""Loads the edited contracts as a build would, and compares them with the deployed ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from contract_guard.contracts.binding import Bound, bind_contracts
from contract_guard.core.decisions import Mode, Risk
from contract_guard.ledger.differences import differences_of
from contract_guard.ledger.state_diff import StateDiff
from contract_guard.manifest.project import TABLE_KINDS, Asset, Project
from contract_guard.operations.draft.update.change import Change
from contract_guard.operations.draft.update.files import FileEdit, YamlFile
from contract_guard.policy.limits import risk_of


@dataclass(frozen=True)
class Signature:
    """A difference that an owner must sign for."""

    asset: str
    owner: str | None
    rule: str
    column: str | None
    direction: str
    before: str
    after: str
    enforced: bool
    """False if this target's mode lets it through."""


def bound_after(
    change: Change,
    project: Project,
    files: Sequence[YamlFile],
    edits: Sequence[FileEdit],
    is_covered: Callable[[Asset], bool],
) -> Bound:
    """Raises `GuardError` with whatever would stop a build."""
    texts: dict[str | None, str] = {file.file: file.text for file in files}
    for edit in (edit for edit in edits if edit.file in texts):
        del texts[edit.file]
        texts[edit.new_file] = edit.after
    context = change.history.context
    with TemporaryDirectory() as folder:
        for path, text in ((Path(folder, name), text) for name, text in texts.items() if name):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        once_built = context.deployed.once_built if context else ()
        return bind_contracts(project, Path(folder), is_covered, once_built)


def signatures_for(change: Change, project: Project, bound: Bound) -> Iterator[Signature]:
    if (context := change.history.context) is None:
        return
    deployed, policy = context.deployed, context.policy
    # As at the start of a build: a model that gets a version, on the same table, is the same.
    for earlier in list(deployed.assets.values()):
        if new := change.successors.of(earlier.asset_id):
            old = deployed.as_asset(earlier.asset_id)
            if (old.kind, old.name, old.table_name) == (new.kind, new.name, new.table_name):
                moved = replace(earlier, is_retired=True), replace(earlier, asset_id=new.id)
                deployed = deployed.after(moved)
    proposed = replace(
        context.proposed, project=project, bound=bound, run_parameters=policy.run_parameters
    )
    diff = StateDiff(deployed, proposed, project.assets)
    is_strict = any(limits.risk == "low" for limits in policy.limits_for(context.invocation.actor))
    signed = (Risk.HIGH, Risk.MEDIUM) if is_strict else (Risk.HIGH,)
    contracted = {*filter(deployed.has_contract, deployed.assets), *bound.contracts}
    for asset_id in sorted(name for name in contracted if name.startswith(TABLE_KINDS)):
        state = deployed.assets.get(asset_id)
        was = state.definition if state else project.assets[asset_id]
        for each in differences_of(diff, asset_id):
            if risk_of(each) in signed:
                yield Signature(
                    was.name,
                    was.owner,
                    each.rule,
                    each.column,
                    each.direction,
                    each.before,
                    each.after,
                    diff.mode(asset_id) is Mode.ENFORCE,
                )
