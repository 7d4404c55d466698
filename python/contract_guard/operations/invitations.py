"""Invitations to make a passkey. Each, and its use, is a trace. Neither grants anything."""

from __future__ import annotations

import secrets
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, BaseModel, ValidationError

from contract_guard.core.decisions import Decision, Finding, Outcome, Status
from contract_guard.core.digests import digest
from contract_guard.core.errors import error
from contract_guard.core.text import quoted, spell
from contract_guard.pipeline.entry import Entry, new_trace
from contract_guard.pipeline.runner import Runner
from contract_guard.policy.model import POLICY
from contract_guard.policy.passkeys import Passkey
from contract_guard.warehouse.protocol import Warehouse

INVITE, ENROL = "invite", "enrol"
_LONGEST = timedelta(days=14)
_LONGEST_NAME = 200


class Terms(BaseModel):
    """Stored as the `value_after` of the trace's one finding, so its names never change."""

    name: str
    teams: tuple[str, ...] = ()
    expires_at: AwareDatetime
    passkey: str | None = None


@dataclass(frozen=True)
class Invitation:
    terms: Terms
    token_digest: str
    passkey: Passkey | None = None
    """The one that was made with it, which used it up."""

    @property
    def is_open(self) -> bool:
        return self.passkey is None and datetime.now(UTC) < self.terms.expires_at

    @property
    def command(self) -> str | None:
        """What adds its passkey to the policy file."""
        if self.passkey is None:
            return None
        teams = [word for team in self.terms.teams for word in ("--team", team)]
        approver = f"{self.terms.name}={self.passkey}"
        return shlex.join(["contract-guard", "init", "--approver", approver, *teams])


@dataclass(frozen=True)
class Invitations:
    runner: Runner
    warehouse: Warehouse

    def invite(
        self, name: str, teams: Sequence[str], valid_for: timedelta
    ) -> tuple[Invitation, str]:
        """With its token, of which the ledger gets only a hash."""
        for word in (name, *teams):
            if not (word.isprintable() and 0 < len(word.strip()) <= _LONGEST_NAME):
                cause = f"{quoted(word[:_LONGEST_NAME])} cannot be a name in the policy."
                raise error(cause, f"Use 1 to {_LONGEST_NAME} printable characters.")
        if "=" in name:
            raise error(f"The name {quoted(name)} has an equals sign.", "Leave it out.")
        if valid_for > _LONGEST:
            raise error(f"An invitation lasts {spell(_LONGEST)} at most.", "Shorten --expires.")
        token, end = secrets.token_urlsafe(32), datetime.now(UTC) + valid_for
        terms = Terms(name=name.strip(), teams=tuple(teams), expires_at=end)
        reason = f"It can be used once, until {end:%Y-%m-%d %H:%M} UTC."
        self._record(
            INVITE, terms, digest(token), f"Invite {terms.name} to make a passkey.", reason
        )
        return Invitation(terms, digest(token)), token

    def all(self) -> list[Invitation]:
        """The oldest first."""
        ledger, found = self.runner.context.ledger, dict[str, Invitation]()
        for trace in ledger.decisions(self.warehouse.read, "action", [INVITE, ENROL]):
            key = trace.request_digest or ""
            terms, passkey = _stored_in(trace)
            if trace.action == INVITE:
                found.setdefault(key, Invitation(terms, key))
            elif key in found and found[key].passkey is None:
                found[key] = Invitation(found[key].terms, key, passkey)
        return list(found.values())

    def find(self, token: str) -> Invitation | None:
        wanted = digest(token)
        return next((each for each in self.all() if each.token_digest == wanted), None)

    def enrol(self, token: str, passkey: Passkey) -> Invitation:
        invitation = self.find(token)
        if not (invitation and invitation.is_open):
            raise error("The invitation is unknown, used or expired.", "Ask for a new one.")
        terms = invitation.terms.model_copy(update={"passkey": str(passkey)})
        change = f"Record the passkey {passkey.fingerprint} of {terms.name}."
        reason = "It grants nothing until the policy lists it."
        self._record(ENROL, terms, invitation.token_digest, change, reason)
        return Invitation(invitation.terms, invitation.token_digest, passkey)

    def _record(self, action: str, terms: Terms, key: str, change: str, reason: str) -> None:
        finding = Finding(
            asset=POLICY,
            rule="invitation",
            status=Status.PASS,
            expected="one use, before it expires",
            observed="used" if terms.passkey else "not yet used",
            after=terms.model_dump_json(exclude_none=True),
        )
        decision = new_trace(
            self.runner.context,
            Outcome.ALLOWED,
            action=action,
            asset=POLICY,
            proposed_change=change,
            reason=reason,
            request_digest=key,
            findings=(finding,),
        )
        self.runner.record(self.warehouse, Entry(decision))


def _stored_in(trace: Decision) -> tuple[Terms, Passkey | None]:
    try:
        (finding,) = trace.findings
        terms = Terms.model_validate_json(finding.after or "")
        return terms, Passkey.parse(terms.passkey) if terms.passkey else None
    except (ValidationError, ValueError) as cause:
        raise error(
            f"The invitation in trace {trace.trace_id} cannot be read.",
            "Run `contract-guard verify`, as the ledger may have been altered.",
        ) from cause
