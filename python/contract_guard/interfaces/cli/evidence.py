"""The commands for auditors and schedules. Each imports what it needs when it runs."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from contract_guard.decisions import Outcome
from contract_guard.errors import error
from contract_guard.interfaces.cli.options import EXIT_CODES, Options, common
from contract_guard.interfaces.cli.progress import working
from contract_guard.text import counted, printable, quoted

if TYPE_CHECKING:
    from contract_guard.workflows.evidence.checker import Checkpoint
    from contract_guard.workflows.evidence.export import Export
    from contract_guard.workflows.evidence.verify import Verified

_FILE = click.Path(dir_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("export_file", metavar="[EXPORT]", type=_FILE, required=False)
@click.option("--checkpoint", type=_FILE, help="An earlier one, which the chain must still hold.")
@click.option("--save-checkpoint", type=_FILE, help="Write a new one, to keep elsewhere.")
@common()
def verify(
    options: Options,
    export_file: Path | None,
    checkpoint: Path | None,
    save_checkpoint: Path | None,
) -> None:
    """Prove the ledger whole, or with no warehouse an EXPORT. Exits 1 if it was altered."""
    from contract_guard.workflows.evidence import export, verify

    earlier, lines = _checkpoint(checkpoint) if checkpoint else None, []
    with _naming_a_fault(options), working("Verifying"):
        if export_file:
            exported = export.verify_export(export_file, earlier)
            verified, lines = exported.verified, _contents(exported)
        else:
            with options.place().dbt().connect() as (warehouse, ledger):
                if earlier is None or ledger.exists(warehouse.read):
                    ledger.check_exists(warehouse.read)
                verified = verify.verify(ledger, warehouse.read, earlier)
    if save_checkpoint:
        save_checkpoint.write_text(json.dumps(asdict(verified.checkpoint), indent=1) + "\n")
        lines.append(f"Wrote {save_checkpoint}. Keep it where no writer can reach it.")
    elif earlier is None:
        lines.append("Only a checkpoint kept elsewhere can show truncation or a rebuilt ledger.")
    options.show("\n".join([_summary(verified), *lines]), {"passed": True, **asdict(verified)})


def _checkpoint(path: Path) -> Checkpoint:
    from contract_guard.workflows.evidence.checker import Checkpoint

    try:
        with path.open("rb") as file:
            saved = json.loads(file.read(100_000))
        return Checkpoint(str(saved["ledger_id"]), int(saved["position"]), str(saved["hash"]))
    except (ValueError, LookupError, TypeError, RecursionError) as cause:
        raise error(
            f"{path.name} is no checkpoint.", "Use a file from --save-checkpoint."
        ) from cause


@contextmanager
def _naming_a_fault(options: Options) -> Iterator[None]:
    from contract_guard.workflows.evidence.checker import FaultError

    try:
        yield
    except FaultError as fault:
        options.show(
            printable(f"It does not verify. The first fault is {fault}."),
            {"passed": False, "fault": vars(fault)},
        )
        sys.exit(1)


def _summary(verified: Verified) -> str:
    head = verified.checkpoint
    waiting = f" {counted(verified.unlinked, 'sealed trace')} will be linked by the next run."
    return (
        f"OK: {counted(head.position, 'record')} and {counted(verified.signatures, 'signature')} "
        f"of the ledger {printable(head.ledger_id)}, "
        f"up to {head.hash}.{waiting * bool(verified.unlinked)}"
    )


def _contents(exported: Export) -> list[str]:
    from contract_guard.policy.signatures import fingerprint

    limits = [
        f"{name} {quoted(value)}" for name, value in asdict(exported.selection).items() if value
    ]
    return [
        f"It has in full {counted(exported.selected, 'decision')}: {', '.join(limits) or 'all'}.",
        *(
            f"It names the approver {printable(a.name)}, {fingerprint(a.key)}."
            for a in exported.approvers
        ),
    ]


@click.command()
@click.option("--output", "-o", "path", type=_FILE, default="evidence.jsonl", show_default=True)
@click.option("--asset", help="Only this model, seed, snapshot or source table.")
@click.option(
    "--since", metavar="TIME", help="An ISO date or time, in UTC unless it says otherwise."
)
@click.option("--until", metavar="TIME", help="The same. A date includes its whole day.")
@common()
def export(
    options: Options, path: Path, asset: str | None, since: str | None, until: str | None
) -> None:
    """Write evidence that `verify` can check with no warehouse."""
    from contract_guard.workflows.evidence import export

    selection = export.Selection(
        asset, since and _moment(since), until and _moment(until, is_end=True)
    )
    with (
        _naming_a_fault(options),
        working("Exporting"),
        options.place().dbt().connect() as (warehouse, ledger),
    ):
        ledger.check_exists(warehouse.read)
        if asset and not ledger.traces(warehouse.read, 1, asset=asset):
            raise error(
                f"No trace is of {quoted(asset)}.", "Take its name from `contract-guard traces`."
            )
        exported = export.export(ledger, warehouse.read, selection, path)
    lines = [_summary(exported.verified), f"Wrote {path}.", *_contents(exported)]
    options.show(
        "\n".join(lines),
        {"file": str(path), "decisions": exported.selected, **asdict(exported.verified)},
    )


def _moment(text: str, *, is_end: bool = False) -> str:
    try:
        moment = datetime.fromisoformat(text)
        moment += (timedelta(days=1) if len(text) <= 10 else timedelta(microseconds=1)) * is_end
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError) as cause:
        raise error(f"{quoted(text)} is no ISO date or time.", "Write it as 2026-01-31.") from cause
    return moment.replace(tzinfo=None).isoformat(" ", "microseconds")


@click.command()
@click.argument("assets", metavar="[ASSET]...", nargs=-1)
@common()
def audit(options: Options, assets: tuple[str, ...]) -> None:
    """Check the live tables against the contracts in force, and trace the result.

    Exits 0 if all is well, 1 on a breach, and else 2 if a table could not be checked.
    """
    import os

    from contract_guard.interfaces import documents, wording
    from contract_guard.interfaces.cli.progress import tracked
    from contract_guard.workflows import notices
    from contract_guard.workflows.evidence.patrol import patrol
    from contract_guard.workflows.writes.standing import find_asset, standing_run

    place = replace(options.place(), wait_seconds=30)
    with place.dbt().connect(read_only=False) as (warehouse, ledger):
        run = standing_run(warehouse, ledger, place.directory)
        chosen = [find_asset(run, name) for name in assets] or [
            run.project.assets[name] for name in sorted(run.contracts)
        ]
        decisions = documents.in_order(
            [patrol(run, warehouse, asset) for asset in tracked(chosen, "Auditing")]
        )
        if run.policy.webhooks:
            notices.deliver(ledger, warehouse, run.policy, os.environ)
    outcomes = {decision.outcome for decision in decisions}
    outcome = Outcome.BLOCKED if Outcome.BLOCKED in outcomes else Outcome.worst(outcomes)
    lines = [wording.refusal(d) + "\n" for d in decisions if not d.outcome.passed]
    lines += [
        f"{printable(d.asset)}: {each}"
        for d in decisions
        if d.outcome.passed
        for each in wording.remarks(d)
    ]
    sound = sum(decision.outcome.passed for decision in decisions)
    lines.append(f"Audited {counted(len(decisions), 'contracted table')}: {sound:,} sound.")
    found = list(map(documents.decision_document, decisions))
    options.show(
        "\n".join(lines), {"outcome": outcome, "passed": outcome.passed, "decisions": found}
    )
    sys.exit(EXIT_CODES.get(outcome, 0))


COMMANDS = (verify, export, audit)
