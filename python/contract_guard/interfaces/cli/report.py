"""The `report` command. It imports what it needs when it runs."""

from __future__ import annotations

from pathlib import Path

import click

from contract_guard.core.text import counted, printable
from contract_guard.interfaces.cli.options import Options, common
from contract_guard.interfaces.cli.output_files import FILE, replacing


@click.command()
@click.option(
    "--output", "-o", "path", type=FILE, default="contract_guard_report.html", show_default=True
)
@click.option(
    "--limit",
    type=click.IntRange(1, 100_000),
    default=10_000,
    show_default=True,
    help="How many decisions, the newest first.",
)
@common()
def report(options: Options, path: Path, limit: int) -> None:
    """Write the decisions and the deployed contracts as one HTML file that works offline."""
    from contract_guard.interfaces.cli.progress import working
    from contract_guard.interfaces.report.coverage import read_coverage
    from contract_guard.interfaces.report.history import read_history
    from contract_guard.interfaces.report.page import as_page

    place = options.place()
    with replacing(path) as file:
        with working("Reading the ledger"), place.dbt().connect() as (warehouse, ledger):
            history = read_history(ledger, warehouse.read, limit)
            coverage = read_coverage(warehouse, ledger, place.directory)
        file.write(as_page(history, coverage))
    for problem in coverage.problems:
        click.echo(f"warning: {printable(problem)}", err=True)
    shown = len(history.decisions)
    amount = counted(history.total, "decision")
    if shown < history.total:
        amount = f"the newest {shown:,} of {amount}. --limit takes more"
    options.show(f"Wrote {path}, with {amount}.", {"file": str(path), "decisions": shown})


COMMANDS = (report,)
