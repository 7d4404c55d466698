"""What the requests share: the way to the ledger, who is signed in, and open challenges."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from http import HTTPStatus

from contract_guard.core.errors import GuardError
from contract_guard.core.text import printable
from contract_guard.interfaces.project import ProjectPlace
from contract_guard.interfaces.web.ledger_access import acting_as, service_at
from contract_guard.interfaces.web.tickets import Tickets
from contract_guard.operations.approve import ApprovalService, Request
from contract_guard.policy.model import Approver, Policy
from contract_guard.policy.passkeys import Passkey
from contract_guard.warehouse.failures import LockedError

CHALLENGE_LIFETIME = timedelta(minutes=5)
_BUSY = "The data is being updated right now. Nothing was lost. Try again in a minute or two."
_UNREACHABLE = "The records cannot be reached. Tell your data team; the server's log says why."
_log = logging.getLogger(__name__)


@dataclass
class PageError(Exception):
    """Its message is fit for whoever made the request."""

    status: HTTPStatus
    message: str


@dataclass(frozen=True)
class Unsigned:
    """A statement that waits for its passkey."""

    approver: str
    request: Request
    text: str


@dataclass(frozen=True)
class Visit:
    """One request of somebody who is signed in."""

    approver: Approver
    service: ApprovalService


class Site:
    def __init__(self, place: ProjectPlace, origin: str) -> None:
        self.place, self.origin = place, origin
        self.sessions = Tickets[str](timedelta(hours=8), 10_000)
        """Each has the passkey with which it began."""
        # Apart, so that strangers who ask for challenges crowd out nobody's signature.
        self.sign_ins = Tickets[bool](CHALLENGE_LIFETIME, 10_000)
        self.enrolments = Tickets[str](CHALLENGE_LIFETIME, 100)
        self.statements = Tickets[Unsigned](CHALLENGE_LIFETIME, 100)
        self._one_at_a_time = threading.Lock()

    @contextmanager
    def opened(self, *, read_only: bool = True) -> Iterator[ApprovalService]:
        """For one request. dbt keeps its settings in globals, so the others wait."""
        try:
            with self._one_at_a_time, service_at(self.place, read_only=read_only) as service:
                yield service
        except GuardError as failure:
            if isinstance(failure.__cause__, LockedError):
                raise PageError(HTTPStatus.SERVICE_UNAVAILABLE, _BUSY) from failure
            _log.error("error: %s", printable(str(failure)))
            raise PageError(HTTPStatus.INTERNAL_SERVER_ERROR, _UNREACHABLE) from failure

    @contextmanager
    def visit(self, session: str, *, read_only: bool = True) -> Iterator[Visit]:
        """Raises unless the session's passkey is in the policy as it is deployed now."""
        signed_out = PageError(HTTPStatus.UNAUTHORIZED, "You are not signed in. Reload the page.")
        if (passkey := self.sessions.get(session)) is None:
            raise signed_out
        with self.opened(read_only=read_only) as service:
            if (approver := holder_of(passkey, service.context.policy)) is None:
                self.sessions.take(session)
                raise signed_out
            try:
                yield Visit(approver, acting_as(service, approver.name))
            except GuardError as failure:
                # Their hints name commands, which are of no use here.
                causes = " ".join(problem.cause for problem in failure.problems)
                raise PageError(HTTPStatus.CONFLICT, causes) from failure

    def passkeys_of(self, approvers: Sequence[Approver]) -> list[Passkey]:
        """Those that were made for this site."""
        known = (Passkey.parse(entry) for each in approvers for entry in each.passkeys)
        return [passkey for passkey in known if passkey.origin == self.origin]


def holder_of(passkey: str, policy: Policy) -> Approver | None:
    return next((each for each in policy.approvers if passkey in each.passkeys), None)
