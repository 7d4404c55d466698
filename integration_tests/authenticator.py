"""A passkey in software, which answers as a browser would, or wrongly where a test says so."""

import hashlib
import json
import secrets

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from webauthn.helpers import encode_cbor

from contract_guard.policy import passkeys
from contract_guard.policy.passkeys import Assertion, Passkey, encoded

PRESENT, VERIFIED, HAS_CREDENTIAL = 0x01, 0x04, 0x40


class Authenticator:
    def __init__(self, origin, credential_id=None):
        self.origin, self.credential_id = origin, credential_id or secrets.token_bytes(16)
        self._key = ec.generate_private_key(ec.SECP256R1())
        point = self._key.public_key().public_numbers()
        cose = {1: 2, 3: -7, -1: 1, -2: point.x.to_bytes(32), -3: point.y.to_bytes(32)}
        self.passkey = Passkey(origin, self.credential_id, encode_cbor(cose))
        self.entry = str(self.passkey)

    def _data(self, challenge, flags=PRESENT | VERIFIED, party=None, **client):
        site = hashlib.sha256((party or passkeys.relying_party(self.origin)).encode()).digest()
        usual = {"type": "webauthn.get", "challenge": encoded(challenge), "origin": self.origin}
        return site + bytes([flags, 0, 0, 0, 0]), json.dumps(usual | client).encode()

    def answer(self, challenge, **faults):
        data, client = self._data(challenge, **faults)
        signed = self._key.sign(data + hashlib.sha256(client).digest(), ec.ECDSA(hashes.SHA256()))
        return Assertion(*map(encoded, (self.credential_id, data, client, signed)))

    def sign(self, text, namespace=passkeys.STATEMENT, **faults):
        return str(self.answer(passkeys.challenge(namespace, text), **faults))

    def registration(self, challenge, flags=PRESENT | VERIFIED, **faults):
        faults = {"type": "webauthn.create"} | faults
        data, client = self._data(challenge, flags | HAS_CREDENTIAL, **faults)
        own = self.credential_id
        data += bytes(16) + len(own).to_bytes(2) + own + self.passkey.public_key
        attestation = encode_cbor({"fmt": "none", "attStmt": {}, "authData": data})
        response = {"attestationObject": encoded(attestation), "clientDataJSON": encoded(client)}
        return {
            "id": encoded(own),
            "rawId": encoded(own),
            "type": "public-key",
            "response": response,
        }


WRONG_ANSWERS = {
    "another origin": {"origin": "https://elsewhere.example"},
    "another port": {"origin": "http://localhost:1"},
    "another relying party": {"party": "elsewhere.example"},
    "not unlocked": {"flags": PRESENT},
    "nobody present": {"flags": VERIFIED},
    "a registration": {"type": "webauthn.create"},
    "from a frame": {"crossOrigin": True},
}
