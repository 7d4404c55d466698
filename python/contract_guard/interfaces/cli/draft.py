"""The command that writes first contracts. It imports what it needs when it runs."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import click

from contract_guard.core.decisions import Outcome
from contract_guard.core.text import counted, printable
from contract_guard.interfaces.cli.options import EXIT_CODES, Options, common

if TYPE_CHECKING:
    from contract_guard.interfaces.project import ProjectPlace
    from contract_guard.operations.draft.drafts import Drafts, Request


@click.command()
@click.argument("names", metavar="[MODEL]...", nargs=-1)
@click.option("--force", is_flag=True, help="Replace contracts that exist.")
@click.option("--stdout", is_flag=True, help="Print the contracts, and write no file.")
@click.option("--profile", is_flag=True, help="Also suggest rules from the rows, as warnings.")
@common()
def draft(
    options: Options, names: tuple[str, ...], force: bool, stdout: bool, profile: bool
) -> None:
    """Write contracts from dbt's YAML and tests, and the warehouse's types.

    Without names, for each model, seed and snapshot that has none. Exits 2 if a named one is
    skipped.
    """
    from contract_guard.operations.draft.drafts import Request

    place = options.place()
    drafts = _drafts(place, Request(names=names, force=force, profile=profile, writes=not stdout))
    for each in () if stdout else drafts.drafted:
        each.write(place.directory, force=force)
    is_refused = bool(names and drafts.skipped)
    if options.is_json:
        options.show("", {"passed": not is_refused, "written": not stdout, **asdict(drafts)})
    else:
        if stdout:
            click.echo("---\n".join(each.text for each in drafts.drafted), nl=False)
        click.echo("\n".join(map(printable, _summary(drafts, is_written=not stdout))), err=stdout)
    if is_refused:
        sys.exit(EXIT_CODES[Outcome.ERROR])


def _drafts(place: ProjectPlace, request: Request) -> Drafts:
    from contract_guard.interfaces.cli.progress import tracked, working
    from contract_guard.operations.draft.drafts import draft_contracts

    with ExitStack() as resources:
        with working("Reading the project"):
            opened = resources.enter_context(place.dbt().open(must_connect=False))
            if opened.warehouse is None and not opened.is_unreachable:
                # Describing a query needs a database, even an empty one.
                resources.close()
                opened = resources.enter_context(place.dbt().open(read_only=False))
        track = partial(tracked, doing="Drafting")
        return draft_contracts(opened.parsed(), opened.warehouse, request, track)


def _summary(drafts: Drafts, *, is_written: bool) -> Iterator[str]:
    for each in drafts.drafted:
        counts = [counted(each.columns, "column"), counted(each.rules, "rule")]
        if each.suggestions:
            counts.append(counted(each.suggestions, "suggestion"))
        done = f"Wrote {each.file}" if is_written else f"Drafted {each.name}"
        yield f"{done}: {', '.join(counts)}."
        yield from (f"  {note}" for note in each.notes)
    yield from (f"Skipped {each.name}: {each.reason}." for each in drafts.skipped)
    yield from (f"Warning: {warning}" for warning in drafts.warnings)
    total = f"{counted(len(drafts.drafted), 'contract')} drafted, {len(drafts.skipped):,} skipped."
    has_files = is_written and drafts.drafted
    yield f"{total} Next: review them, then run `dbt build`." if has_files else total


COMMANDS = (draft,)
