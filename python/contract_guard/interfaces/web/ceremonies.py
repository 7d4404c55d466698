"""Signing in and enrolling. Each takes two requests: for a challenge, and with its answer."""

from __future__ import annotations

import json
import secrets
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import webauthn
from pydantic import BaseModel
from webauthn.helpers import structs
from webauthn.helpers.exceptions import WebAuthnException

from contract_guard.interfaces.web.ledger_access import acting_as
from contract_guard.interfaces.web.site import CHALLENGE_LIFETIME, PageError, Site, holder_of
from contract_guard.operations.approve import ApprovalService
from contract_guard.operations.invitations import Invitation, Invitations
from contract_guard.policy import passkeys
from contract_guard.policy.passkeys import Assertion, Passkey

Document = dict[str, Any]
_ENROL = "contract-guard enrolment"
_MILLISECONDS = int(CHALLENGE_LIFETIME.total_seconds() * 1000)
_VERIFIED = structs.UserVerificationRequirement.REQUIRED


class Answer(BaseModel):
    ticket: str
    assertion: Assertion


class Invited(BaseModel):
    token: str


class NewPasskey(Invited):
    ticket: str
    credential: Document


def too_late() -> PageError:
    return PageError(HTTPStatus.GONE, "That took too long, or was sent twice. Please try again.")


def request_options(site: Site, challenge: bytes, allowed: Sequence[Passkey] = ()) -> Document:
    """For the browser's `navigator.credentials.get`."""
    options = webauthn.generate_authentication_options(
        rp_id=passkeys.relying_party(site.origin),
        challenge=challenge,
        timeout=_MILLISECONDS,
        allow_credentials=[structs.PublicKeyCredentialDescriptor(p.credential_id) for p in allowed],
        user_verification=_VERIFIED,
    )
    return dict(json.loads(webauthn.options_to_json(options)))


def begin_sign_in(site: Site) -> Document:
    """It names no passkey, so it tells a stranger nothing."""
    ticket = site.sign_ins.issue(True)
    challenge = passkeys.challenge(passkeys.SIGN_IN, ticket)
    return {"ticket": ticket, "options": request_options(site, challenge)}


def finish_sign_in(site: Site, answer: Answer) -> str:
    """Returns the new session."""
    if not site.sign_ins.take(answer.ticket):
        raise too_late()
    with site.opened() as service:
        known = site.passkeys_of(service.context.policy.approvers)
    challenge = passkeys.challenge(passkeys.SIGN_IN, answer.ticket)
    for passkey in known:
        if passkey.has_signed(challenge, answer.assertion):
            return site.sessions.issue(str(passkey))
    raise PageError(
        HTTPStatus.FORBIDDEN,
        "This passkey is not on the list of approvers. If it is new, your data team has yet to "
        "add it.",
    )


def describe_invitation(site: Site, invited: Invited) -> Document:
    with site.opened() as service:
        return _described(service, _invitation(service, invited.token))


def begin_enrolment(site: Site, invited: Invited) -> Document:
    with site.opened() as service:
        invitation = _unused(_invitation(service, invited.token))
    ticket = site.enrolments.issue(invited.token)
    options = webauthn.generate_registration_options(
        rp_id=passkeys.relying_party(site.origin),
        rp_name="contract_guard",
        user_name=invitation.terms.name,
        # With the id of an earlier passkey, the device would overwrite that one.
        user_id=secrets.token_bytes(32),
        challenge=passkeys.challenge(_ENROL, ticket),
        timeout=_MILLISECONDS,
        authenticator_selection=structs.AuthenticatorSelectionCriteria(
            resident_key=structs.ResidentKeyRequirement.REQUIRED, user_verification=_VERIFIED
        ),
    )
    return {"ticket": ticket, "options": json.loads(webauthn.options_to_json(options))}


def finish_enrolment(site: Site, new: NewPasskey) -> Document:
    if site.enrolments.take(new.ticket) != new.token:
        raise too_late()
    try:
        made = webauthn.verify_registration_response(
            credential=new.credential,
            expected_challenge=passkeys.challenge(_ENROL, new.ticket),
            expected_rp_id=passkeys.relying_party(site.origin),
            expected_origin=site.origin,
            require_user_verification=True,
        )
        # What is recorded must be a line that the policy takes.
        entry = str(Passkey(site.origin, made.credential_id, made.credential_public_key))
        passkey = Passkey.parse(entry)
    except (WebAuthnException, ValueError, LookupError, TypeError) as cause:
        message = "The new passkey could not be checked, and was not recorded. Please try again."
        raise PageError(HTTPStatus.BAD_REQUEST, message) from cause
    with site.opened(read_only=False) as service:
        own = acting_as(service, _unused(_invitation(service, new.token)).terms.name)
        return _described(own, Invitations(own.runner, own.warehouse).enrol(new.token, passkey))


def _invitation(service: ApprovalService, token: str) -> Invitation:
    invitation = Invitations(service.runner, service.warehouse).find(token)
    if invitation is None or not (invitation.is_open or invitation.passkey):
        message = "This invitation has expired, or its link is incomplete. Ask for a new one."
        raise PageError(HTTPStatus.GONE, message)
    return invitation


def _unused(invitation: Invitation) -> Invitation:
    if invitation.passkey:
        message = "This invitation has been used. If that was not you, tell your data team."
        raise PageError(HTTPStatus.GONE, message)
    return invitation


def _described(service: ApprovalService, invitation: Invitation) -> Document:
    passkey = invitation.passkey
    return {
        "name": invitation.terms.name,
        "fingerprint": passkey and passkey.fingerprint,
        "command": invitation.command,
        "is_approver": bool(passkey and holder_of(str(passkey), service.context.policy)),
    }
