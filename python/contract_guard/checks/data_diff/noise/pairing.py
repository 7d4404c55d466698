"""Pairs each noisy construct with its like on the other side, if the edit left it alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from contract_guard.checks.data_diff.noise.sites import Site

_PLACES: tuple[Callable[[Site], Hashable], ...] = (
    lambda site: (site.select.cte, site.label),
    lambda site: site.label,
    lambda site: site.is_random,
)
"""Where a construct is, less and less exactly, since CTEs and columns get renamed."""


def paired(old: Sequence[Site], new: Sequence[Site]) -> list[tuple[Site, Site]]:
    """In the old side's order."""
    partners: dict[Site, Site] = {}
    for place in _PLACES:
        taken = {*partners, *partners.values()}
        groups: dict[Hashable, tuple[list[Site], list[Site]]] = defaultdict(lambda: ([], []))
        for side, sites in enumerate((old, new)):
            for site in sites:
                if site not in taken:
                    groups[place(site)][side].append(site)
        for was, now in groups.values():
            if len(was) == len(now):
                # By position, so that an edited one is not mistaken for its neighbour.
                partners |= {a: b for a, b in zip(was, now, strict=True) if _are_alike(a, b)}
    return [(site, partners[site]) for site in old if site in partners]


def _are_alike(old: Site, new: Site) -> bool:
    return (old.signature, old.reads) == (new.signature, new.reads)
