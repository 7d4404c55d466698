"""Tells whether one rule refuses everything that another does. In doubt, it does not."""

from __future__ import annotations

import math
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import Any

from contract_guard.core.times import to_moment
from contract_guard.core.yaml_tree import to_number
from contract_guard.dialects import ambient_dialect
from contract_guard.rules import model
from contract_guard.rules.model import FieldPath, Limit, Rule
from contract_guard.sql.parsing import parse_query


def folded(path: FieldPath) -> FieldPath:
    return tuple(step.lower() if isinstance(step, str) else step for step in path)


def implies(new: Rule, old: Rule) -> bool:
    """Leaves aside what each does on a violation."""
    if type(new) is not type(old):
        return False
    new, old = (replace(rule, paths=tuple(map(folded, rule.paths))) for rule in (new, old))
    if isinstance(new, model.Query) and isinstance(old, model.Query):
        return _layout(new.sql) == _layout(old.sql) and _is_within(new.limit, old.limit, False)
    if not _counts_no_less(new, old):
        return False
    if new.limit.percent != old.limit.percent:
        return old.limit.admits(Fraction(0)) and _is_within(new.limit, model.NONE_ALLOWED, True)
    # Counting more rows could bring a count up into a range such as `mustBeGreaterThan: 5`.
    is_comparable = _counts_no_less(old, new) or _is_a_ceiling(old.limit)
    return is_comparable and _is_within(new.limit, old.limit, True)


def _layout(query: str) -> str:
    return parse_query(query, ambient_dialect()).sql(ambient_dialect().name, comments=False)


def _counts_no_less(new: Any, old: Any) -> bool:
    """Whether every row that the old rule counts, the new one counts too."""
    if isinstance(old, model.Distinct):
        return {*new.paths} <= {*old.paths}
    if new.paths != old.paths:
        return False
    match old:
        case model.Condition():
            return bool(new.sql.split() == old.sql.split())
        case model.Present():
            return {*new.missing_values} >= {*old.missing_values}
        case model.Allowed():
            is_listed = old.values is None or (
                new.values is not None and {*new.values} <= {*old.values}
            )
            return is_listed and old.pattern in (None, new.pattern)
        case model.Bound():
            return bool(new.of == old.of and _is_no_wider(new, old))
        case model.MultipleOf():
            return bool(Fraction(new.factor) % Fraction(old.factor) == 0)
        case model.Format():
            return bool(new.format == old.format)
        case model.ForeignKey():
            targets = [(r.target_id, [*map(folded, r.target_paths)]) for r in (new, old)]
            return targets[0] == targets[1]
        case model.Latency():
            return bool(new.within <= old.within)
        case model.Unenforced():
            if new.deadline and old.deadline:
                return bool(new.deadline.is_no_later_than(old.deadline))
            return (new.id, new.promise, new.definition) == (old.id, old.promise, old.definition)
    return isinstance(old, model.RowCount | model.UniqueItems | model.UnitLength)


def _is_no_wider(new: model.Bound, old: model.Bound) -> bool:
    ends: list[Any] = [
        to_moment(rule.bound) if to_number(rule.bound) is None else to_number(rule.bound)
        for rule in (new, old)
    ]
    if new.operator[0] != old.operator[0]:
        return False
    if ends[0] == ends[1]:
        return new.operator in (old.operator, "<", ">")
    try:
        return bool({">": ends[0] > ends[1], "<": ends[0] < ends[1]}.get(old.operator[0]))
    except TypeError:
        return False


def _is_within(new: Limit, old: Limit, is_count: bool) -> bool:
    return all(old.admits(value) for value in _probes(new, old, is_count) if new.admits(value))


def _is_a_ceiling(limit: Limit) -> bool:
    admitted = [limit.admits(value) for value in _probes(limit, limit, True)]
    return admitted == sorted(admitted, reverse=True)


def _probes(new: Limit, old: Limit, is_count: bool) -> list[Any]:
    """A limit's verdict changes only at its operands: these values stand for all the others."""
    operands = [o for limit in (new, old) for _, each in limit.comparisons for o in each]
    texts = [operand for operand in operands if isinstance(operand, str)]
    ends = sorted({Fraction(0), *(Fraction(o) for o in operands if not isinstance(o, str))})
    numbers = {*ends, ends[0] - 1, ends[-1] + 1, *((a + b) / 2 for a, b in pairwise(ends))}
    if not is_count:
        return [*numbers, *map(str, operands), "".join(texts) + "other"]
    if not new.percent:
        numbers = {Fraction(math.floor(end) + step) for end in ends for step in (-1, 0, 1)}
    return sorted(number for number in numbers if number >= 0)
