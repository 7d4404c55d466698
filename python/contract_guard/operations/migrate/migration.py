"""Works out the edits that turn a breaking change into a new version, and judges their trial."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from contract_guard.checks.context import Context
from contract_guard.checks.guarded_project import GuardedProject
from contract_guard.core.decisions import Decision, violations
from contract_guard.core.errors import GuardError, error
from contract_guard.core.text import listed
from contract_guard.ledger.state_diff import StateDiff
from contract_guard.ledger.versions import day_of
from contract_guard.manifest.project import Project
from contract_guard.manifest.versions import label_of
from contract_guard.operations.draft.selection import Selection
from contract_guard.operations.lifecycle import ParsedProject
from contract_guard.operations.migrate import model_files, unit_tests
from contract_guard.operations.migrate.dbt_versions import Deprecation, Versioning
from contract_guard.operations.migrate.edits import UNCHANGED, Edits
from contract_guard.operations.migrate.odcs_contracts import OdcsContracts
from contract_guard.operations.migrate.proposal import proposal_of
from contract_guard.operations.migrate.subject import (
    Subject,
    cannot_keep,
    edited_upstream,
    outside_edits,
    subject_of,
)
from contract_guard.pipeline.load import context_of, load_deployed
from contract_guard.warehouse.protocol import Warehouse

NOTICE = timedelta(days=90)
_ABOUT_VALUES = ("values", "valuesUnknown")


def working_context(parsed: ParsedProject, warehouse: Warehouse) -> Context:
    """The working tree beside the ledger, before any contract is read."""
    parsed.ledger.check_exists(warehouse.read)
    deployed, _ = load_deployed(warehouse, parsed.ledger)
    context = context_of(
        warehouse, parsed.ledger, parsed.invocation, deployed, parsed.project, parsed.compiler
    )
    proposed = replace(context.proposed, run_parameters=deployed.policy.run_parameters)
    return replace(context, guarded=GuardedProject(deployed, proposed))


@dataclass
class Migration:
    subject: Subject
    edits: Edits
    day: date
    diff: StateDiff
    notes: list[str] = field(default_factory=list)

    def check_tables(self, tried: Project) -> None:
        subject = self.subject
        was = subject.state.definition.place
        old, new = (tried.assets.get(version.id) for version in (subject.old, subject.new))
        if old is None or new is None:
            cause = f"dbt does not take the two files as versions of {subject.old.name}."
            raise error(cause, f"Check that no config disables either. {UNCHANGED}")
        if old.table_name[1:] != was[1:] or was[0] not in ("", old.table_name[0]):
            raise error(
                f"{subject.old} would be built as {'.'.join(old.table_name[1:])}, "
                f"but its consumers read {'.'.join(was[1:])}.",
                f"Undo the edit of its schema or database, then run this again. {UNCHANGED}",
            )

    def judge(self, tried: Project, decisions: Sequence[Decision]) -> list[str]:
        """Raises unless the old version stays as it is. Returns what else a build would refuse."""
        subject, diff = self.subject, self.diff
        state = replace(subject.state, asset_id=subject.old.id)
        kept = StateDiff(diff.deployed.after([state]), replace(diff.proposed, project=tried), ())
        causes = listed(outside_edits(kept, tried.assets[subject.old.id]), 5)
        upstream = {asset.id for asset in edited_upstream(kept, state)}
        refused = [decision for decision in decisions if not decision.outcome.passed]
        for decision in refused:
            is_old = decision.asset_id == subject.old.id
            if causes and (is_old or decision.asset_id in upstream):
                why = f"it would run with the edit in {causes}. {_refusal(decision)}"
                raise cannot_keep(subject.old.name, why.rstrip("."))
            own = (f for f in violations(decision.findings) if f.asset == decision.asset)
            if is_old and any(f.direction or f.rule in _ABOUT_VALUES for f in own):
                raise error(
                    f"The deployed version of {subject.old.name} cannot be kept. "
                    f"{_refusal(decision)}",
                    f"Undo that edit, and make it for {subject.new} afterwards. {UNCHANGED}",
                )
        if causes:
            self.notes.append(f"{subject.old} also runs with the edit in {causes}.")
        return list(map(_refusal, refused))


def plan(
    context: Context,
    warehouse: Warehouse,
    folders: Sequence[Path],
    name: str,
    day: date | None,
    *,
    warns: bool,
) -> Migration:
    """`folders` hold the project's YAML."""
    subject, directory = subject_of(context, name), context.invocation.project_dir
    project, asset = context.proposed.project, subject.asset
    selection = Selection(project, directory)
    if selection.problems:  # A file that does not load may hold its contract.
        raise GuardError(*selection.problems)
    migration = Migration(
        subject,
        Edits(directory),
        _day(subject, day),
        context.diff,
    )
    edits, notes = migration.edits, migration.notes
    proposal = proposal_of(context, warehouse, selection, asset) if asset.is_stored else None
    shape = proposal.shape if proposal else None
    alias = model_files.new_alias(subject, project)
    model_files.write(edits, subject, alias)
    Versioning(context, subject, shape, alias, Deprecation(migration.day, warns), notes).write(
        edits
    )
    written = selection.contracts.get(asset.id)
    OdcsContracts(subject, written, proposal, project.dialect, edits, notes).write()
    notes += unit_tests.pin(edits, folders, subject, shape or ())
    if proposal is None:
        notes.append(f"Only a build shows the columns of {subject.new}. Check what it declares.")
    notes += _edited_readers(context, subject)
    return migration


def _day(subject: Subject, given: date | None) -> date:
    today = datetime.now(UTC).date()
    if given is None:
        announced = day_of(subject.state.definition)
        return date.fromisoformat(announced) if announced else today + NOTICE
    if given <= today:
        cause = f"The deprecation date {given} gives nobody notice."
        raise error(cause, "Name a day in the future.")
    return given


def _edited_readers(context: Context, subject: Subject) -> Iterator[str]:
    project = context.proposed.project
    readers = map(project.assets.__getitem__, project.children.get(subject.asset.id, ()))
    if names := [reader.name for reader in readers if context.diff.has_new_code(reader)]:
        yield (
            f"Edited readers stay on {subject.old}: {listed(sorted(names), 10)}. "
            f"If they need the new columns, write {subject.new.ref} in them."
        )


def _refusal(decision: Decision) -> str:
    name = label_of(decision.asset_id or "", decision.asset)
    return f"A build would refuse {name} ({decision.outcome}): {decision.reason}"
