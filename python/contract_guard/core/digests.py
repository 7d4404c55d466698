"""Names a value by its content."""

from __future__ import annotations

import hashlib
import json

_ENCODER = json.JSONEncoder(default=str, sort_keys=True, separators=(",", ":"))


def canonical(value: object) -> str:
    return _ENCODER.encode(value)


def digest(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:40]
