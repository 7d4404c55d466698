"""Learns from published builds what a build's figures should be. See docs/drift-method.md."""

from contract_guard.checks.profiles.learning.assessment import Assessment, assess
from contract_guard.checks.profiles.learning.schedule import wanted
from contract_guard.checks.profiles.learning.wording import describe, expected_range

__all__ = ["Assessment", "assess", "describe", "expected_range", "wanted"]
