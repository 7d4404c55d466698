"""Checks data contracts before dbt writes, and records every decision.

Only the names in `__all__` are public. The subpackages are internal and may change.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from contract_guard.core.decisions import (
    Decision,
    Direction,
    Finding,
    Impact,
    ImpactStatus,
    Mode,
    Outcome,
    ProposedChange,
    Risk,
    Status,
)
from contract_guard.core.errors import GuardError
from contract_guard.core.version import VERSION

if TYPE_CHECKING:
    from contract_guard.interfaces.api import check, impact
    from contract_guard.interfaces.writer import Writer, write
    from contract_guard.operations.check import CheckReport
    from contract_guard.operations.impact import ImpactReport
    from contract_guard.operations.write.write import WriteResult

__version__ = VERSION
__all__ = [
    "CheckReport",
    "Decision",
    "Direction",
    "Finding",
    "GuardError",
    "Impact",
    "ImpactReport",
    "ImpactStatus",
    "Mode",
    "Outcome",
    "ProposedChange",
    "Risk",
    "Status",
    "WriteResult",
    "Writer",
    "__version__",
    "check",
    "impact",
    "write",
]

# Imported on first use, so that `--help` does not wait for sqlglot.
_LAZY = {
    "check": "interfaces.api",
    "impact": "interfaces.api",
    "write": "interfaces.writer",
    "Writer": "interfaces.writer",
    "WriteResult": "operations.write.write",
    "CheckReport": "operations.check",
    "ImpactReport": "operations.impact",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'contract_guard' has no attribute '{name}'")
    return getattr(importlib.import_module(f"contract_guard.{_LAZY[name]}"), name)
