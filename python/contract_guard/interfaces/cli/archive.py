"""The command that moves old decisions to Parquet. It imports what it needs when it runs."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import click

from contract_guard.core.errors import error
from contract_guard.core.text import counted, printable, quoted
from contract_guard.core.times import to_duration
from contract_guard.interfaces.cli.evidence import FOLDER, naming_a_fault
from contract_guard.interfaces.cli.options import Options, common
from contract_guard.interfaces.cli.progress import working

_LONG_AGO = datetime(1900, 1, 1, tzinfo=UTC)


@click.command()
@click.option(
    "--before",
    required=True,
    metavar="DATE|DURATION",
    help="An ISO date or time, in UTC unless it says otherwise, or an age such as 90d.",
)
@click.option("--to", "folder", type=FOLDER, required=True, help="The same folder each time.")
@click.option("--dry-run", is_flag=True, help="Count what would move, and change nothing.")
@common()
def archive(options: Options, before: str, folder: Path, dry_run: bool) -> None:
    """Move old decisions to Parquet files. Those that are still needed stay."""
    from contract_guard.checks.invocation import Invocation
    from contract_guard.ledger.archive.parts import opened
    from contract_guard.operations.archive.move import move
    from contract_guard.pipeline.load import ledger_context

    moment, place = _cutoff(before), replace(options.place(), wait_seconds=30)
    with (
        naming_a_fault(options),
        working("Archiving"),
        opened(folder) as files,
        place.dbt().connect(read_only=dry_run) as (warehouse, ledger),
    ):
        context = ledger_context(warehouse, ledger, Invocation(project_dir=place.directory))
        moved = move(context, warehouse, files, moment, is_dry_run=dry_run)
    lines = [
        f"{'Would move' if dry_run else 'Moved'} {counted(moved.decisions, 'decision')} "
        f"from before {moment:%Y-%m-%d %H:%M} UTC to {printable(str(folder))}."
    ]
    if whys := ", ".join(f"{reason} ({count:,})" for reason, count in moved.kept.most_common()):
        lines.append(f"Still needed, and kept in the ledger: {whys}.")
    if moved.parts:
        lines.append("The folder now has the only copy of them. Back it up.")
    facts = {
        "passed": True,
        "dry_run": dry_run,
        "before": moment.isoformat(),
        "folder": str(folder),
    }
    options.show("\n".join(lines), facts | vars(moved))


def _cutoff(text: str) -> datetime:
    now = datetime.now(UTC)
    try:
        moment = now - age if (age := to_duration(text)) else datetime.fromisoformat(text)
    except ValueError as cause:
        cause_text = f"--before is {quoted(text)}, which is no date or age."
        raise error(cause_text, "Write it as 2026-01-31, or as 90d.") from cause
    if (moment := moment.replace(tzinfo=moment.tzinfo or UTC)) > now:
        raise error(f"--before is {quoted(text)}, which is in the future.", "Give a past date.")
    return max(moment, _LONG_AGO).astimezone(UTC)
