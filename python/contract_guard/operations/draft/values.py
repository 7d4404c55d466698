"""Reads the arguments of a dbt test as the values that its SQL would compare."""

from __future__ import annotations

from sqlglot import exp

from contract_guard.core.types import NUMERIC, ColumnType, Family
from contract_guard.core.yaml_tree import to_number
from contract_guard.dialects import ambient_dialect
from contract_guard.manifest.data_tests import is_template
from contract_guard.operations.draft.sketch import Scalar, UntranslatableError
from contract_guard.sql.parsing import UnreadableSqlError, parse_query


def accepted(values: object, kind: ColumnType | None, *, is_quoted: bool) -> tuple[Scalar, ...]:
    if not isinstance(values, list) or not values or any(map(is_template, values)):
        raise UntranslatableError("its values are computed")
    # dbt puts quotes around a value and escapes nothing, so authors write O''Hare.
    texts = (str(v).replace("''", "'") if is_quoted else _literal(str(v)) for v in values)
    return tuple(dict.fromkeys(typed(text, kind) for text in texts))


def typed(text: str, kind: ColumnType | None) -> Scalar:
    """Text, unless YAML would spell it alike: the list must equal dbt's own to merge with it."""
    family = kind.family if kind else None
    if family in NUMERIC and (number := to_number(text)) is not None:
        return number if f"{number:f}" == text else text
    if family is Family.BOOLEAN and text in ("true", "True", "false", "False"):
        return text.lower() == "true"
    return text


def _literal(text: str) -> str:
    if to_number(text) is not None or text.lower() in ("true", "false"):
        return text
    try:
        query = parse_query(f"select {text}", ambient_dialect())
    except UnreadableSqlError as cause:
        raise UntranslatableError("its values are SQL expressions") from cause
    if len(query.expressions) != 1 or not isinstance(query.expressions[0], exp.Literal):
        raise UntranslatableError("its values are SQL expressions")
    return query.expressions[0].name
