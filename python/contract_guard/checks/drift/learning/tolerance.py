"""How unlikely a change must be to count as drift, and how large."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist

from contract_guard.core.profiles import Sensitivity

BUILDS_NEEDED = 5

# The chance of a false alarm in one build of a table, and a factor on the least change that counts.
_SETTINGS = {
    Sensitivity.HIGH: (0.03, 0.6),
    Sensitivity.MEDIUM: (0.003, 1.0),
    Sensitivity.LOW: (0.0001, 1.5),
}


@dataclass(frozen=True)
class Tolerance:
    chance: float
    """Of a false alarm from one figure."""
    deviations: float
    """The same, in standard deviations."""
    leniency: float
    """A factor on the least change that counts."""

    @classmethod
    def shared(cls, sensitivity: Sensitivity, figures: int) -> Tolerance:
        """For each of several figures that share a third of the table's chance.

        One third goes to the row count, one to new values, and one to all the other figures.
        """
        chance, leniency = _SETTINGS[sensitivity]
        chance /= 3 * max(figures, 1)
        return cls(chance, -NormalDist().inv_cdf(chance / 2), leniency)
