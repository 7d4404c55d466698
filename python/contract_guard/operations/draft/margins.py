"""Round limits that a series of figures keeps to, with room to spare."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import pairwise
from statistics import fmean

_TIMES_THE_LARGEST = 2


def largest_change(figures: Sequence[float]) -> float | None:
    """In percent. None if one is 0 or they differ in sign, as a percentage then says little."""
    if not (all(each > 0 for each in figures) or all(each < 0 for each in figures)):
        return None
    largest = max(100 * abs(now / before - 1) for before, now in pairwise(figures))
    return largest if largest < 1e6 else None


def limit_for(largest: float, least: float) -> int:
    """A multiple of 5."""
    return 5 * math.ceil(round(max(_TIMES_THE_LARGEST * largest, least) / 5, 9))


def may_grow(figures: Sequence[float]) -> bool:
    """Whether they rise and never fall, or the later ones lie clearly above the earlier."""
    third = max(2, len(figures) // 3)
    rise = fmean(figures[-third:]) - fmean(figures[:third])
    never_falls = all(before <= now for before, now in pairwise(figures))
    return rise > 0 and (never_falls or rise > (max(figures) - min(figures)) / 2)


def may_shrink(figures: Sequence[float]) -> bool:
    return may_grow([-each for each in figures])


def widened(least: float, most: float, room: float) -> tuple[Decimal, Decimal]:
    """By half of the span each way, or `room` if that is more. It does not cross zero."""
    margin = max((most - least) / 2, room)
    unit = Decimal(10) ** math.floor(math.log10(margin))

    def rounded(figure: float, way: Callable[[Decimal], int]) -> Decimal:
        return way(Decimal(figure) / unit) * unit

    low, high = rounded(least - margin, math.floor), rounded(most + margin, math.ceil)
    return (max(low, Decimal(0)) if least >= 0 else low, high)
