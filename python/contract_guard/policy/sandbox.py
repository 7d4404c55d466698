"""What the policy's `sandbox` settings let through."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from contract_guard.core.decisions import Finding, Mode
from contract_guard.policy.model import Policy
from contract_guard.rules.shape import is_undeclared_column


def in_sandbox(
    findings: Iterable[Finding], asset: str, mode: Mode, policy: Policy
) -> list[Finding]:
    """`mode` is the asset's, so the findings of other assets stay as they are."""
    is_allowed = mode is Mode.SANDBOX and policy.sandbox.extra_columns == "allow"
    return [
        replace(f, blocking=False, observed=f"{f.observed}, which the policy allows in a sandbox")
        if is_allowed and f.asset == asset and f.refuses and is_undeclared_column(f)
        else f
        for f in findings
    ]
