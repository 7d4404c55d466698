"""Converts a written value to a column's type, and tells where that would change it."""

from __future__ import annotations

from functools import lru_cache

from contract_guard.contracts.types import ColumnType, Family

_NESTED = (Family.STRUCT, Family.ARRAY, Family.MAP)
_PLAIN_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_OFFSET = r":\d\d(\.\d*)?\s*([+-]0*[1-9]|[+-]00:?0?[1-9]|[A-Za-z]+/)"
_FRACTION_DIGITS = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3, "TIMESTAMP_NS": 9, "TIME_NS": 9}


@lru_cache(maxsize=4096)
def conversion(value: str, given: ColumnType, stored: ColumnType) -> tuple[str, str | None]:
    """SQL for the stored value, and for whether it differs. `value` is a column that we named."""
    if given.text == stored.text:
        return value, None
    if given.family is Family.JSON:
        value = f"json_extract_string({value}, '$')"
    is_text = given.name == "TEXT" or given.family is Family.JSON
    result = f"try_cast({value} as {stored.text})"
    if is_text and stored.family in _NESTED:
        as_json = f"try_cast({value} as json)"
        result = f"coalesce(try_cast({as_json} as {stored.text}), {result})"
    is_same = (
        _reads_as(value, result, stored) if is_text else _casts_back(value, result, given, stored)
    )
    return result, f"({value} is not null and ({result} is not null and {is_same}) is not true)"


def _casts_back(value: str, result: str, given: ColumnType, stored: ColumnType) -> str:
    # A float's shortest spelling is what it means: 0.1, not 0.10000000149.
    meant = f"cast({result} as varchar)" if stored.name == "FLOAT" else result
    return f"try_cast({meant} as {given.text}) is not distinct from {value}"


def _reads_as(text: str, result: str, stored: ColumnType) -> str:
    double, family = f"try_cast({text} as double)", stored.family
    if family in (Family.INTEGER, Family.DECIMAL):
        scale = int(stored.parameters[1]) if stored.parameters else 0
        return (
            f"regexp_full_match(trim({text}), '{_PLAIN_NUMBER}') "
            f"and {double} = try_cast(cast({result} as varchar) as double) "
            f"and ({text} ilike '%e%' or {_decimals(text)} <= {scale})"
        )
    if family is Family.FLOAT:
        is_whole = f"regexp_full_match(trim({text}), '[+-]?\\d{{1,38}}')"
        return (
            f"try_cast(cast({result} as varchar) as double) = {double} "
            f"and (isfinite({result}) or not regexp_matches({text}, '\\d')) "
            f"and (not {is_whole} or try_cast({result} as hugeint) = try_cast({text} as hugeint))"
        )
    if family in (Family.DATE, Family.TIMESTAMP, Family.TIME):
        return _is_the_same_moment(text, result, stored)
    if family in _NESTED:
        as_json = f"try_cast({text} as json)"
        return (
            f"(cast({result} as varchar) = {text} or json_contains(to_json({result}), {as_json}))"
        )
    return "true"


def _decimals(text: str) -> str:
    return f"length(rtrim(regexp_extract({text}, '\\.(\\d*)', 1), '0'))"


def _is_the_same_moment(text: str, result: str, stored: ColumnType) -> str:
    tests = [f"{_decimals(text)} <= {_FRACTION_DIGITS.get(stored.name, 6)}"]
    if not stored.has_time_zone:
        # The engine would drop the offset, not apply it.
        tests.append(f"not regexp_matches({text}, '{_OFFSET}')")
    if stored.family is Family.TIME:
        tests.append(f"regexp_matches({text}, '^\\s*\\d\\d?:')")
    else:
        # It would read 01/02/24 as the year 1.
        tests.append(f"regexp_matches({text}, '^\\s*(\\d{{4}}\\D|-?infinity)')")
    if stored.family is Family.DATE:
        tests.append(f"try_cast({text} as timestamp) = {result}")
    return " and ".join(tests)
