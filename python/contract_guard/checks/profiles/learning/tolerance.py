"""How unlikely a change must be to count as drift, and how large."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist

from contract_guard.core.profiles import Sensitivity

BUILDS_NEEDED = 5

# The chance of a false alarm in one build of a table, and a factor on the least change that counts.
_SETTINGS = {
    Sensitivity.HIGH: (0.05, 0.6),
    Sensitivity.MEDIUM: (0.005, 1.0),
    Sensitivity.LOW: (0.0002, 1.5),
}
# How that chance is divided. New values get the most, as one row may be all that shows of them.
FOR_ROWS, FOR_FIGURES, FOR_NEW_VALUES = 0.2, 0.2, 0.6


@dataclass(frozen=True)
class Tolerance:
    chance: float
    """Of a false alarm from one figure."""
    deviations: float
    """The same, in standard deviations."""
    leniency: float
    """A factor on the least change that counts."""

    @classmethod
    def of(cls, sensitivity: Sensitivity, part: float, figures: int = 1) -> Tolerance:
        """For each of several figures that share a `part` of the table's chance."""
        chance, leniency = _SETTINGS[sensitivity]
        chance *= part / max(figures, 1)
        return cls(chance, -NormalDist().inv_cdf(chance / 2), leniency)
