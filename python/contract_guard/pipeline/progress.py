"""How far a run has come. Only the runner writes it."""

from __future__ import annotations

from dataclasses import dataclass, field

from contract_guard.checks.candidate import Assumption
from contract_guard.checks.context import Context
from contract_guard.core.decisions import Decision
from contract_guard.pipeline.review import Values


@dataclass
class Progress:
    context: Context
    """Replaced whole whenever something is published, so that a reader has a consistent one."""
    decisions: list[Decision] = field(default_factory=list)
    source_decisions: dict[str, Decision] = field(default_factory=dict)
    held: frozenset[str] = frozenset()
    """The exposures, sources and removals whose change is not deployed."""
    values: dict[str, Values] = field(default_factory=dict)
    """For each change whose set has been reviewed, what is known of the values that it reaches."""
    assumptions: list[Assumption] = field(default_factory=list)
    approved_breaks: dict[str, str] = field(default_factory=dict)
    """In a dry run, who approved that each of these consumers breaks."""
    promised_backups: dict[str, str] = field(default_factory=dict)
    """The name under which each of these assets' builds has to keep the table that it replaces."""
    listed_impacts: int = 0
    notices: list[str] = field(default_factory=list)
    """What the user is to be told, besides the decisions."""
