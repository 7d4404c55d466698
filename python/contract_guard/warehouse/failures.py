"""Words a warehouse's error for a trace."""

from __future__ import annotations

import re

from contract_guard.core.text import MASK

_NAMES_ONLY = re.compile(
    r"(Binder|Catalog|Parser) Error|(column|relation|function|operator)\b.* does not exist"
    r"|permission denied|\[(UNRESOLVED_|TABLE_OR_VIEW_NOT_FOUND|DATATYPE_MISMATCH)"
)


def gist(cause: object, *, masked: bool = False) -> str:
    """A warehouse error on one line. Such errors quote values, which may be classified."""
    text = " ".join(re.split(r"\n\s*(LINE |JVM stacktrace)| SQLSTATE: ", str(cause))[0].split())
    text = re.sub(r"^((Runtime|Database|Compilation) Error( in \w+ \S+ \(.*?\))? )+", "", text)
    if masked and not _NAMES_ONLY.match(text):
        text = re.sub(r"""['"\d].*""", MASK, text)
    return text[:1000].rstrip(".") + "."
