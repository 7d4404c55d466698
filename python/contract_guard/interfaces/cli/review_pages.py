"""The commands behind the review pages. Each imports what it needs when it runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from contract_guard.core.errors import error
from contract_guard.core.text import listed, printable, quoted
from contract_guard.interfaces.cli.options import Options, common

if TYPE_CHECKING:
    from contract_guard.operations.invitations import Invitation, Invitations
    from contract_guard.policy.model import Policy

PORT = 8722
_port = click.option("--port", type=click.IntRange(1, 65535), default=PORT, show_default=True)
_url = click.option(
    "--url",
    help="Where people reach the pages. The default is the deployed policy's review_url, "
    "or else http://localhost:PORT.",
)
_profile = click.option(
    "--profile", envvar="DBT_PROFILE", help="As in dbt. With it, no project is needed."
)


def _origin(policy: Policy, url: str | None, port: int) -> str:
    from contract_guard.policy.passkeys import origin_of

    address = url or policy.review_url or f"http://localhost:{port}"
    try:
        return origin_of(address)
    except ValueError as problem:
        cause, _, hint = str(problem).partition(". ")
        raise error(f"Cannot use {quoted(address)}: {cause}.", f"{hint}.") from None


@contextmanager
def _invitations(
    options: Options, profile: str | None, *, read_only: bool
) -> Iterator[Invitations]:
    from contract_guard.interfaces.web.ledger_access import place_of, service_at
    from contract_guard.operations.invitations import Invitations

    with (
        place_of(profile, **options.project_arguments()) as place,
        service_at(place, read_only=read_only) as service,
    ):
        yield Invitations(service.runner, service.warehouse)


@click.command()
@_port
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@_url
@_profile
@common()
def serve(options: Options, port: int, host: str, url: str | None, profile: str | None) -> None:
    """Serve the pages on which owners review changes, and sign them with a passkey."""
    from contract_guard.interfaces.web import app
    from contract_guard.interfaces.web.ledger_access import place_of, service_at
    from contract_guard.interfaces.web.site import Site

    with place_of(profile, **options.project_arguments()) as place:
        with service_at(place) as service:
            origin = _origin(service.context.policy, url, port)
        with app.listening(host, port) as listener:
            text = f"The review pages are at {origin}. Ctrl+C stops them."
            options.show(text, {"url": origin, "host": host, "port": port})
            app.run(Site(place, origin), listener)


@click.command()
@click.argument("name")
@click.option("--team", "teams", multiple=True, help="Let them sign only for this team.")
@click.option("--expires", metavar="DURATION", default="2d", show_default=True)
@_port
@_url
@_profile
@common()
def invite(
    options: Options,
    name: str,
    teams: tuple[str, ...],
    expires: str,
    port: int,
    url: str | None,
    profile: str | None,
) -> None:
    """Print a link with which NAME can make one passkey. It grants nothing by itself."""
    from contract_guard.core.times import to_duration

    if (valid_for := to_duration(expires)) is None:
        raise error(f"--expires is {quoted(expires)}.", "Write a duration, such as 4h or 2d.")
    with _invitations(options, profile, read_only=False) as book:
        origin = _origin(book.runner.context.policy, url, port)
        invitation, token = book.invite(name, teams, valid_for)
    # A browser sends no fragment, so the token reaches no log and no link preview.
    link, terms = f"{origin}/enrol#{token}", invitation.terms
    lines = [
        f"Send this link to {terms.name} alone. It works once, until "
        f"{terms.expires_at:%Y-%m-%d %H:%M} UTC, while `contract-guard serve` runs.",
        link,
        "Afterwards, `contract-guard invitations` says how to add their passkey to the policy.",
    ]
    options.show("\n".join(lines), _document(invitation, "open") | {"link": link})


@click.command()
@_profile
@common()
def invitations(options: Options, profile: str | None) -> None:
    """List the invitations, with the command that adds each new passkey to the policy."""
    with _invitations(options, profile, read_only=True) as book:
        found = [(each, _state(each, book.runner.context.policy)) for each in book.all()]
    lines = [line for each, state in found for line in _lines(each, state)]
    text = "\n".join(map(printable, lines)) or "Nobody has been invited."
    options.show(text, [_document(each, state) for each, state in found])


def _state(invitation: Invitation, policy: Policy) -> str:
    if invitation.passkey is None:
        return "open" if invitation.is_open else "expired"
    is_listed = any(str(invitation.passkey) in each.passkeys for each in policy.approvers)
    return "in_policy" if is_listed else "enrolled"


def _lines(invitation: Invitation, state: str) -> Iterator[str]:
    terms, passkey = invitation.terms, invitation.passkey
    who = terms.name + f" ({listed(terms.teams)})" * bool(terms.teams)
    if passkey is None:
        when = "open until" if state == "open" else "expired at"
        yield f"{who}: {when} {terms.expires_at:%Y-%m-%d %H:%M} UTC."
    elif state == "in_policy":
        yield f"{who}: the passkey {passkey.fingerprint} is in the deployed policy."
    else:
        yield f"{who}: the passkey {passkey.fingerprint} is not in the deployed policy."
        yield "  Ask them to read you their code. If it is that one, run this, and then build:"
        yield f"  {invitation.command}"


def _document(invitation: Invitation, state: str) -> dict[str, Any]:
    passkey = invitation.passkey
    return invitation.terms.model_dump(mode="json") | {
        "state": state,
        "passkey": passkey and str(passkey),
        "fingerprint": passkey and passkey.fingerprint,
        "command": invitation.command,
    }


COMMANDS = (serve, invite, invitations)
