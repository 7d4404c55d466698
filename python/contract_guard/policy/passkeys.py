"""Passkeys as approvers' keys: how the policy writes one, and what its signature covers.

The `webauthn` library does the checking. It is imported only when there is something to check.
"""

from __future__ import annotations

import base64
import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

PREFIX = "passkey "
"""The start of a passkey in the policy, and of a signature made with one."""
STATEMENT, SIGN_IN = "contract-guard statement", "contract-guard sign-in"
"""Each is hashed into its challenges, so that signing in approves nothing, nor the reverse."""
_ORIGIN = re.compile(r"https://([a-z0-9-]+\.)*[a-z][a-z0-9-]*(:\d+)?|http://localhost(:\d+)?")
_ENTRY = re.compile(r"passkey (\S+) ([\w-]{16,1400}) ([\w-]{50,4000})", re.ASCII)


def origin_of(url: str) -> str:
    """The address as a browser spells it. Raises unless browsers offer passkeys there."""
    origin = re.sub(r"^(https:.*):443$|^(http:.*):80$", r"\1\2", url.lower().rstrip("/"))
    if not _ORIGIN.fullmatch(origin):
        raise ValueError(
            "browsers offer no passkeys at that address. "
            "Use https:// with a host name, or http://localhost"
        )
    return origin


def relying_party(origin: str) -> str:
    """WebAuthn's name for the site to which a passkey belongs."""
    return urlsplit(origin).hostname or ""


def challenge(namespace: str, text: str) -> bytes:
    return hashlib.sha256(f"{namespace}\0{text}".encode(errors="replace")).digest()


def encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def decoded(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)


@dataclass(frozen=True)
class Assertion:
    """A passkey's answer to a challenge. Each part is in base64url, as the browser gives it."""

    credential_id: str
    authenticator_data: str
    client_data: str
    signature: str

    @classmethod
    def parse(cls, signature: str) -> Assertion | None:
        kind, *parts = signature.split(" ")
        return cls(*parts) if f"{kind} " == PREFIX and len(parts) == 4 else None

    def __str__(self) -> str:
        """As the ledger stores it."""
        parts = (self.credential_id, self.authenticator_data, self.client_data, self.signature)
        return PREFIX + " ".join(parts)


@dataclass(frozen=True)
class Passkey:
    origin: str
    """The only address at which its signatures count."""
    credential_id: bytes
    public_key: bytes
    """In COSE's encoding."""

    @classmethod
    def parse(cls, entry: str) -> Passkey:
        if match := _ENTRY.fullmatch(" ".join(entry.split())):
            with suppress(ValueError):
                return cls(origin_of(match[1]), decoded(match[2]), decoded(match[3]))
        raise ValueError("it is not a passkey. Copy the line from `contract-guard invitations`")

    def __str__(self) -> str:
        """As the policy has it."""
        return f"{PREFIX}{self.origin} {encoded(self.credential_id)} {encoded(self.public_key)}"

    @property
    def fingerprint(self) -> str:
        """100 bits of a hash of the whole entry, to be read out and compared."""
        letters = base64.b32encode(hashlib.sha256(str(self).encode()).digest()).decode()
        return "-".join(letters[start : start + 4] for start in range(0, 20, 4))

    def has_signed(self, expected: bytes, assertion: Assertion) -> bool:
        """This challenge, at its own origin, after its holder unlocked it."""
        if assertion.credential_id != encoded(self.credential_id):
            return False
        from webauthn import verify_authentication_response
        from webauthn.helpers import parse_client_data_json
        from webauthn.helpers.exceptions import WebAuthnException
        from webauthn.helpers.structs import (
            AuthenticationCredential,
            AuthenticatorAssertionResponse,
        )

        try:
            response = AuthenticatorAssertionResponse(
                client_data_json=decoded(assertion.client_data),
                authenticator_data=decoded(assertion.authenticator_data),
                signature=decoded(assertion.signature),
            )
            verify_authentication_response(
                credential=AuthenticationCredential(
                    assertion.credential_id, self.credential_id, response
                ),
                expected_challenge=expected,
                expected_rp_id=relying_party(self.origin),
                expected_origin=self.origin,
                credential_public_key=self.public_key,
                # A stored signature is checked again and again, so no counter can apply.
                credential_current_sign_count=0,
                require_user_verification=True,
            )
        except (WebAuthnException, ValueError, LookupError, TypeError):
            return False
        return not parse_client_data_json(response.client_data_json).cross_origin
