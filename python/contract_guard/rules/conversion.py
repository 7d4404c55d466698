"""Converts a written value to a column's type, and tells where that would change it."""

from __future__ import annotations

import re

from contract_guard.core.types import NUMERIC, TEMPORAL, ColumnType, Family
from contract_guard.dialects import ambient_dialect

_NESTED = (Family.STRUCT, Family.ARRAY, Family.MAP)
_PLAIN_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_DAY = r"\d{4}[-/]\d\d?[-/]\d\d?"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d*)?)?"
_UTC = r"Z|UTC|[+-]00(:?00)?"
_ANY_ZONE = r"Z|UTC|[+-]\d\d(:?\d\d)?|[A-Za-z]+/\S+"
_WHOLE_DIGITS = {"SMALLINT": 4, "INT": 9, "BIGINT": 18}
_FRACTION_DIGITS = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3, "TIMESTAMP_NS": 9, "TIME_NS": 9}


def conversion(
    value: str, given: ColumnType, stored: ColumnType, *, lenient: bool = True
) -> tuple[str, str | None]:
    """SQL for the stored value, and for whether it differs. Unless lenient, a bad one may raise."""
    if given.text == stored.text:
        return value, None
    if given.family is Family.JSON and stored.family is not Family.JSON:
        value = ambient_dialect().call_text("json_text", value)
    result = ambient_dialect().cast_text(value, stored.text, lenient=lenient)
    if given.family is stored.family is Family.JSON:
        is_same = "true"
    elif given.name != "TEXT" and given.family is not Family.JSON:
        is_same = _casts_back(value, result, given, stored, lenient)
    elif stored.family in _NESTED:
        result, is_same = (_postgres_array if ambient_dialect().name == "postgres" else _nested)(
            value, stored
        )
    else:
        is_same = _reads_as(value, result, stored, lenient)
    return result, f"({value} is not null and ({result} is not null and {is_same}) is not true)"


def plain_spelling(stored: ColumnType) -> re.Pattern[str] | None:
    """Matches only texts that the type is sure to store unchanged."""
    if stored.family is Family.DECIMAL and len(stored.parameters) == 2:
        precision, scale = map(int, stored.parameters)
    else:
        precision, scale = _WHOLE_DIGITS.get(stored.name, 0), 0
    if not 0 <= scale < precision:
        return None
    fraction = rf"(\.[0-9]{{1,{scale}}})?" if scale else ""
    return re.compile(f"-?[0-9]{{1,{precision - scale}}}{fraction}")


def _text(value: str) -> str:
    return ambient_dialect().cast_text(value, "VARCHAR")


def _matches(text: str, pattern: str) -> str:
    return ambient_dialect().call_text("matches", text, ambient_dialect().literal(pattern))


def _is(text: str, pattern: str) -> str:
    return _matches(f"trim({text})", f"^({pattern})$")


def _casts_back(
    value: str, result: str, given: ColumnType, stored: ColumnType, lenient: bool
) -> str:
    # A float's shortest spelling is what it means: 0.1, not 0.10000000149.
    meant = _text(result) if stored.name == "FLOAT" else result
    return f"{ambient_dialect().cast_text(meant, given.text, lenient=lenient)} is not distinct from {value}"


def _reads_as(text: str, result: str, stored: ColumnType, lenient: bool) -> str:
    if stored.family in NUMERIC:
        double, again = (
            ambient_dialect().cast_text(each, "DOUBLE", lenient=lenient)
            for each in (text, _text(result))
        )
        is_near = f"{double} = {again} and ({double} <> 0 or {_digits(text)} = 0)"
        return f"{is_near} and {_keeps_its_digits(text, result, stored, lenient)}"
    if stored.family in TEMPORAL:
        return _is_the_same_moment(text, result, stored, lenient)
    if stored.text.lower().startswith("interval"):
        is_coarse = stored.text.lower() != "interval"
        same = (
            f" and {ambient_dialect().cast_text(text, 'interval', lenient=lenient)} = {result}"
            * is_coarse
        )
        return "not " + _matches(f"lower({text})", r"\.\d{7}|\.\d+\s*[a-rt-z]") + same
    if stored.text == "money":
        return f"{_decimals(text)} <= scale(cast({result} as numeric))"
    if re.match(r"bit( varying)?\(", stored.text):
        return f"{_text(result)} = {text}"
    return f"rtrim({result}) = rtrim({text})" if stored.max_length else "true"


def _keeps_its_digits(text: str, result: str, stored: ColumnType, lenient: bool) -> str:
    if stored.family is Family.FLOAT:
        is_whole = _is(text, r"[+-]?\d{1,38}")
        whole, meant = (
            ambient_dialect().cast_text(each, "HUGEINT", lenient=lenient) for each in (result, text)
        )
        is_finite = (
            f"{ambient_dialect().call_text('is_finite', result)} or not {_matches(text, '[0-9]')}"
        )
        return f"({is_finite}) and case when {is_whole} then {whole} = {meant} else true end"
    if stored.family is Family.DECIMAL and not stored.parameters:
        return _is(text, _PLAIN_NUMBER)
    scale = int(stored.parameters[1]) if stored.parameters else 0
    return (
        f"{_is(text, _PLAIN_NUMBER)} and case when {_matches(text, '[eE]')} "
        f"then {_digits(text)} <= 15 else {_decimals(text)} <= {scale} end"
    )


def _digits(text: str) -> str:
    """How many of a number's digits are significant."""
    mantissa = ambient_dialect().call_text(
        "first_group", text, ambient_dialect().literal("^([^eE]*)")
    )
    return f"length(trim(both '0' from translate({mantissa}, '+-. ', '')))"


def _decimals(text: str) -> str:
    fraction = ambient_dialect().call_text(
        "first_group", text, ambient_dialect().literal(r"\.(\d*)")
    )
    return f"length(trim(trailing '0' from {fraction}))"


def _is_the_same_moment(text: str, result: str, stored: ColumnType, lenient: bool) -> str:
    # The engine would drop an offset or a PM, and read 01/02/24 as the year 1.
    clock = rf"{_CLOCK}\s*({_ANY_ZONE if stored.has_time_zone else _UTC})?"
    whole = clock if stored.family is Family.TIME else f"{_DAY}([ T]{clock})?|-?infinity"
    declared = re.search(r"\((\d)\)", stored.text)
    digits = declared[1] if declared else _FRACTION_DIGITS.get(stored.name, 6)
    tests = [f"{_decimals(text)} <= {digits}", _is(text, whole)]
    if stored.family is not Family.TIME:
        exact = "TIMESTAMPTZ" if stored.has_time_zone else "TIMESTAMP"
        tests += [f"{ambient_dialect().cast_text(text, exact, lenient=lenient)} = {result}"] * (
            stored.name != "TIMESTAMP_NS"
        )
    return " and ".join(tests)


def _nested(text: str, stored: ColumnType) -> tuple[str, str]:
    """From JSON, or from the engine's own spelling."""
    as_json, plain = (
        ambient_dialect().cast_text(text, kind, lenient=True) for kind in ("JSON", stored.text)
    )
    result = f"coalesce(try_cast({as_json} as {stored.text}), {plain})"
    # JSON is compared as doubles, which have only so many digits.
    long = f"regexp_extract_all({text}, '[0-9.]{{17,}}')"
    lost = f"list_filter({long}, lambda n: not contains({_text(result)}, n))"
    is_equal = f"json_contains(to_json({result}), {as_json}) and len({lost}) = 0"
    return result, f"({_text(result)} = {text} or {is_equal})"


def _postgres_array(text: str, stored: ColumnType) -> tuple[str, str]:
    from_json = f"array(select jsonb_array_elements_text({ambient_dialect().cast_text(text, 'JSON', lenient=True)}))"
    own = ambient_dialect().cast_text(text, "text[]", lenient=True)
    items = f"case when ltrim({text}) like '[%' then {from_json} else {own} end"
    result = ambient_dialect().cast_text(items, stored.text, lenient=True)
    exact = "numeric[]" if stored.members[0][1].family in NUMERIC else "text[]"
    meant = ambient_dialect().cast_text(items, exact, lenient=True)
    is_json = f"(ltrim({text}) not like '[%' or {ambient_dialect().cast_text(text, 'JSON', lenient=True)} is not null)"
    return result, f"{is_json} and cast({result} as {exact}) = {meant}"
