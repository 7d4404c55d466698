"""Who signed a text. OpenSSH signatures are made and checked by `ssh-keygen`, as git does it."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from contract_guard.core.errors import error
from contract_guard.core.text import printable
from contract_guard.policy import passkeys
from contract_guard.policy.model import Approver
from contract_guard.policy.passkeys import Assertion, Passkey

NAMESPACE = "contract-guard"
"""Keeps a signature made for git or for a file from standing as an approval."""
_PATIENCE_SECONDS = 120
_PROMPT = re.compile(r"user presence|\btouch\b|\bPIN\b", re.I)


def sign(text: str, key: Path) -> str:
    """`key` is a private key, or the public half of one in ssh-agent."""
    if not key.is_file():
        raise error(f"There is no key at {key}.", "Pass your OpenSSH key file to --key.")
    with TemporaryDirectory() as folder:
        message = Path(folder, "statement")
        message.write_bytes(text.encode())
        with _prompts_shown() as (stderr, lines):
            arguments = ("-Y", "sign", "-n", NAMESPACE, "-f", key.resolve(), message)
            done = _keygen(*arguments, may_prompt=sys.stdin.isatty(), stderr=stderr)
        if done.returncode:
            raise error(
                f"Cannot sign with {key}: {' '.join(lines[-2:]).rstrip('.')}.",
                "Use a private key that only you can read, or `ssh-add` it and pass its .pub file.",
            )
        return message.with_suffix(".sig").read_text(encoding="ascii")


@contextmanager
def _prompts_shown() -> Iterator[tuple[int, list[str]]]:
    """A pipe, and the lines written to it. A hardware key asks to be touched while it waits."""
    lines: list[str] = []
    readable, writable = os.pipe()

    def listen() -> None:
        with os.fdopen(readable, errors="replace") as pipe:
            for line in filter(None, map(str.strip, pipe)):
                lines.append(line)
                if _PROMPT.search(line):
                    print(printable(line), file=sys.stderr, flush=True)

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    try:
        yield writable, lines
    finally:
        os.close(writable)
        listener.join(1)


def signer(text: str, signature: str, approvers: Sequence[Approver]) -> Approver | None:
    """The approver whose key or passkey signed exactly this text."""
    holders = {key: approver for approver in approvers for key in approver.all_keys}
    key = signing_key(text, signature, list(holders))
    return holders[key] if key else None


def signing_key(text: str, signature: str, keys: Sequence[str]) -> str | None:
    """The one that signed exactly this text. Each is written as in the policy, and given once."""
    if assertion := Assertion.parse(signature):
        expected = passkeys.challenge(passkeys.STATEMENT, text)
        own = filter(_is_passkey, keys)
        return next((k for k in own if Passkey.parse(k).has_signed(expected, assertion)), None)
    return _openssh_key(text, signature, [key for key in keys if not _is_passkey(key)])


def _is_passkey(key: str) -> bool:
    return key.startswith(passkeys.PREFIX)


def _openssh_key(text: str, signature: str, keys: Sequence[str]) -> str | None:
    with TemporaryDirectory() as folder:
        allowed, signed = Path(folder, "approvers"), Path(folder, "signature")
        allowed.write_text("".join(f"{n} {key}\n" for n, key in enumerate(keys)), encoding="utf-8")
        signed.write_bytes(signature.encode(errors="replace"))
        files = ("-f", allowed, "-s", signed)
        number = _keygen("-Y", "find-principals", *files).stdout.decode().strip()
        if not number.isdecimal():
            return None
        message = text.encode(errors="replace")
        verified = _keygen("-Y", "verify", "-n", NAMESPACE, "-I", number, *files, message=message)
        return None if verified.returncode else keys[int(number)]


def holder(key: Path, approvers: Sequence[Approver]) -> Approver | None:
    """Whom a signature with this key file would name. It needs no passphrase."""
    words = (
        _keygen("-l", "-E", "sha256", "-f", key.resolve()).stdout.decode(errors="replace").split()
    )
    return next((a for a in approvers if a.key and fingerprint(a.key) in words[1:2]), None)


def new_key(path: Path) -> Path:
    """Without a passphrase: for a demonstration, not for a person."""
    _keygen("-q", "-t", "ed25519", "-N", "", "-C", path.name, "-f", path).check_returncode()
    return path


def fingerprint(key: str) -> str:
    """That of an OpenSSH key is as `ssh-keygen -l` prints it."""
    if _is_passkey(key):
        return Passkey.parse(key).fingerprint
    digest = hashlib.sha256(base64.b64decode(key.split()[1])).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"


def fingerprints(approver: Approver) -> str:
    return ", ".join(map(fingerprint, approver.all_keys))


def _keygen(
    *arguments: str | Path,
    message: bytes = b"",
    may_prompt: bool = False,
    stderr: int = subprocess.PIPE,
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["ssh-keygen", *arguments],
            input=None if may_prompt else message,
            stdout=subprocess.PIPE,
            stderr=stderr,
            check=False,
            timeout=_PATIENCE_SECONDS,
            # Without a terminal of its own, it cannot wait for a passphrase.
            start_new_session=not may_prompt,
            env=None if may_prompt else os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
        )
    except FileNotFoundError as cause:
        raise error("Signatures need ssh-keygen.", "Install OpenSSH 8.2 or later.") from cause
    except subprocess.TimeoutExpired as cause:
        raise error("ssh-keygen did not answer.", "Unlock the key, then try again.") from cause
