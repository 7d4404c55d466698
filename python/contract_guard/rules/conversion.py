"""Converts a written value to a column's type, and tells where that would change it."""

from __future__ import annotations

from functools import lru_cache

from contract_guard.contracts.types import ColumnType, Family

_NESTED = (Family.STRUCT, Family.ARRAY, Family.MAP)
_PLAIN_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_DAY = r"\d{4}[-/]\d\d?[-/]\d\d?"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d*)?)?"
_UTC = r"Z|UTC|[+-]00(:?00)?"
_ANY_ZONE = r"Z|UTC|[+-]\d\d(:?\d\d)?|[A-Za-z]+/\S+"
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
            f"and if({text} ilike '%e%', {_digits(text)} <= 15, {_decimals(text)} <= {scale}) "
            f"and ({double} <> 0 or {_digits(text)} = 0)"
        )
    if family is Family.FLOAT:
        is_whole = f"regexp_full_match(trim({text}), '[+-]?\\d{{1,38}}')"
        return (
            f"try_cast(cast({result} as varchar) as double) = {double} "
            f"and (isfinite({result}) or not regexp_matches({text}, '\\d')) "
            f"and ({result} <> 0 or {_digits(text)} = 0) "
            f"and (not {is_whole} or try_cast({result} as hugeint) = try_cast({text} as hugeint))"
        )
    if family in (Family.DATE, Family.TIMESTAMP, Family.TIME):
        return _is_the_same_moment(text, result, stored)
    if family in _NESTED:
        as_json = f"try_cast({text} as json)"
        # JSON is compared as doubles, which have only so many digits.
        long = f"regexp_extract_all({text}, '[0-9.]{{17,}}')"
        lost = f"list_filter({long}, lambda n: not contains(cast({result} as varchar), n))"
        is_equal = f"json_contains(to_json({result}), {as_json}) and len({lost}) = 0"
        return f"(cast({result} as varchar) = {text} or {is_equal})"
    if stored.name == "INTERVAL":
        return f"not regexp_matches(lower({text}), '\\.\\d{{7}}|\\.\\d+\\s*[a-rt-z]')"
    return "true"


def _digits(text: str) -> str:
    """How many of a number's digits are significant."""
    return f"length(trim(regexp_replace({text}, '[eE].*|\\D', '', 'g'), '0'))"


def _decimals(text: str) -> str:
    return f"length(rtrim(regexp_extract({text}, '\\.(\\d*)', 1), '0'))"


def _is_the_same_moment(text: str, result: str, stored: ColumnType) -> str:
    tests = [f"{_decimals(text)} <= {_FRACTION_DIGITS.get(stored.name, 6)}"]
    # The engine would drop an offset or a PM, and read 01/02/24 as the year 1.
    clock = rf"{_CLOCK}\s*({_ANY_ZONE if stored.has_time_zone else _UTC})?"
    whole = clock if stored.family is Family.TIME else f"{_DAY}([ T]{clock})?|-?infinity"
    tests.append(f"regexp_full_match(trim({text}), '{whole}')")
    if stored.family is Family.DATE:
        tests.append(f"try_cast({text} as timestamp) = {result}")
    return " and ".join(tests)
