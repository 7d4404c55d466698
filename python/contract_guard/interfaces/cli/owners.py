"""The owner's commands. Each imports what it needs when it runs, so that `--help` is quick."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contract_guard.core.errors import error
from contract_guard.core.text import printable, quoted
from contract_guard.interfaces.cli.options import Options, common

if TYPE_CHECKING:
    from contract_guard.operations.approve import ApprovalService

_Command = Callable[..., None]


@contextmanager
def _approval_service(options: Options, *, read_only: bool) -> Iterator[ApprovalService]:
    from contract_guard.checks.invocation import Invocation
    from contract_guard.operations.approve import ApprovalService
    from contract_guard.pipeline.load import ledger_context
    from contract_guard.pipeline.runner import Runner

    place = options.place()
    with place.dbt().connect(read_only=read_only) as (warehouse, ledger):
        context = ledger_context(warehouse, ledger, Invocation(project_dir=place.directory))
        yield ApprovalService(Runner(context), warehouse)


def _signing(command: _Command) -> _Command:
    for option in (
        click.option("--yes", "-y", is_flag=True, help="Do not ask, even at a terminal."),
        click.option(
            "--to-file", is_flag=True, help="Write it to contracts/approvals/, not the ledger."
        ),
        click.option("--reason", required=True, help="Why. It is signed and recorded."),
        click.option(
            "--key",
            required=True,
            type=click.Path(path_type=Path),
            help="Your OpenSSH private key, or the .pub file of one in ssh-agent.",
        ),
        click.argument("trace_id"),
    ):
        command = option(command)
    return command


_expires = click.option(
    "--expires", metavar="DURATION", help="How long it holds, such as 4h or 2d."
)


@click.command()
@common()
def pending(options: Options) -> None:
    """List the escalated changes that await a signature."""
    from contract_guard.interfaces.documents import decision_document
    from contract_guard.policy.reasons import ADD_AN_APPROVER

    with _approval_service(options, read_only=True) as service:
        waiting, has_approvers = service.pending(), bool(service.context.policy.approvers)
    lines = [] if waiting else ["Nothing awaits a signature."]
    for each in waiting:
        decision = each.decision
        lines += [
            f"{decision.trace_id}  {decision.asset}, by {decision.actor} "
            f"at {decision.decided_at:%Y-%m-%d %H:%M} UTC",
            f"  {decision.proposed_change}",
            f"  {decision.reason}",
            f"  It needs {each.needs}.",
            "",
        ]
    lines += ["Read one with `contract-guard explain TRACE_ID`."] * bool(waiting)
    lines += [ADD_AN_APPROVER] * (not has_approvers)
    documents = [decision_document(each.decision) | {"needs": each.needs} for each in waiting]
    options.show("\n".join(map(printable, lines)), documents)


@click.command()
@_signing
@_expires
@common()
def approve(options: Options, **arguments: Any) -> None:
    """Sign an escalated change, so that the next build may publish it."""
    _sign(options, "approve", **arguments)


@click.command()
@_signing
@common()
def reject(options: Options, **arguments: Any) -> None:
    """Turn a refused change down, and void its earlier approvals and waivers."""
    _sign(options, "reject", **arguments)


@click.command()
@_signing
@click.option(
    "--rule",
    "rules",
    multiple=True,
    required=True,
    metavar="RULE[:COLUMN]",
    help="A breach to admit.",
)
@_expires
@common()
def waive(options: Options, **arguments: Any) -> None:
    """Admit the named breaches of a blocked build, for a day unless --expires says otherwise."""
    _sign(options, "waive", **arguments)


def _sign(
    options: Options,
    action: str,
    *,
    trace_id: str,
    key: Path,
    reason: str,
    to_file: bool,
    yes: bool,
    expires: str | None = None,
    rules: tuple[str, ...] = (),
) -> None:
    from contract_guard.core.times import to_duration
    from contract_guard.interfaces.documents import decision_document
    from contract_guard.interfaces.wording import explanation
    from contract_guard.operations.approve import checked_reason, sign
    from contract_guard.policy.approvals import Verdict

    verdict, valid_for = Verdict(action), to_duration(expires) if expires else None
    if expires is not None and valid_for is None:
        raise error(f"--expires is {quoted(expires)}.", "Write a duration, such as 4h or 2d.")
    with _approval_service(options, read_only=to_file) as service:
        request = service.request(trace_id, verdict)
        notices = service.trust_first_approvers(may_write=not to_file)
        notes = service.notes(request)
        statement = service.statement(request, verdict, checked_reason(reason), valid_for, rules)
    # The warehouse is let go while a person reads, or types a passphrase.
    click.echo(
        "\n".join([*map(printable, notices), explanation(request), *map(printable, notes), ""]),
        err=options.is_json,
    )
    if sys.stdin.isatty() and not yes and not click.confirm(f"Sign to {verdict} this?", err=True):
        raise error("Nothing was signed.", "Run it again when you have decided.")
    signed = sign(statement, key.expanduser())
    with _approval_service(options, read_only=to_file) as service:
        receipt = service.file(request, signed, to_file=to_file)
    lines = [receipt.decision.reason]
    lines += [f"Wrote {receipt.file}. Commit it with the change."] * to_file
    if verdict is not Verdict.REJECT:
        lines.append(
            f"It still needs {receipt.needs}."
            if receipt.needs
            else "Build or write again to publish it."
        )
    if verdict is Verdict.WAIVE:
        lines.append("If the code was edited too, that build may still need an approval.")
    document = decision_document(receipt.decision) | {
        "request_id": request.trace_id,
        "expires_at": statement.expires_at.isoformat(),
        "needs": receipt.needs,
        "file": receipt.file and str(receipt.file),
    }
    options.show("\n".join(map(printable, lines)), document)


@click.command()
@click.argument("trace_id")
@common()
def rollback(options: Options, trace_id: str) -> None:
    """Restore the relations and contracts that an approved change replaced."""
    from contract_guard.interfaces.documents import decision_document
    from contract_guard.operations.rollback import roll_back
    from contract_guard.pipeline import notices

    with _approval_service(options, read_only=False) as service:
        decisions = roll_back(service.context, service.warehouse, trace_id)
        delivery = notices.deliver_any(service.context, service.warehouse)
    lines = [f"Rolled back {decision.asset}. {decision.reason}" for decision in decisions]
    lines += [str(delivery)] if delivery else []
    lines.append(f"Next step: {decisions[0].next_step}")
    options.show("\n".join(map(printable, lines)), list(map(decision_document, decisions)))


@click.command()
@common()
def notify(options: Options) -> None:
    """Deliver the notices that wait in the outbox. Exits 1 if some still wait."""
    from contract_guard.pipeline import notices

    with _approval_service(options, read_only=False) as service:
        delivery = notices.deliver(service.context, service.warehouse)
    options.show(printable(str(delivery)), vars(delivery))
    sys.exit(1 if delivery.waiting else 0)


COMMANDS = (pending, approve, reject, waive, rollback, notify)
