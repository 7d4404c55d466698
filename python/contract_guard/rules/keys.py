"""Rules across rows: uniqueness and relationships."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from contract_guard.core.types import NUMERIC, TEMPORAL, Family, row_type
from contract_guard.dialects import ambient_dialect
from contract_guard.rules.check import CompiledRule, Subject, commonest
from contract_guard.rules.model import NONE_ALLOWED, Distinct, FieldPath, ForeignKey
from contract_guard.rules.values import InapplicableError, Value, single_value
from contract_guard.sql.nodes import (
    ROWS,
    Expression,
    aliased,
    column,
    scalar,
    select,
    verbatim,
)
from contract_guard.sql.rows import Rows

_FITS_A_BITMAP = ("SMALLINT", "INT", "BIGINT", "USMALLINT", "UINT", "UBIGINT")


def _values(rows: Rows, paths: Sequence[FieldPath]) -> list[Value]:
    return [single_value(rows.shape, path) for path in paths]


def _complete(key: Sequence[Expression]) -> Expression:
    return ambient_dialect().all_of(
        [ambient_dialect().sql(":part is not null", part=part) for part in key]
    )


def _key_columns(size: int, table: str | None = None) -> list[Expression]:
    return [column(f"guard_key_{index}", table) for index in range(size)]


def _keys(rows: str, key: Sequence[Expression]) -> str:
    """The keys of these rows. As in SQL, one with a null part equals and refers to nothing."""
    named = [aliased(part, f"guard_key_{index}") for index, part in enumerate(key)]
    return ambient_dialect().subquery(select(named, rows, _complete(key)))


def _occurs_in(other_keys: str, size: int, own: Sequence[Expression] = ()) -> Expression:
    pairs = zip(_key_columns(size, "guard_other"), own or _key_columns(size, ROWS), strict=True)
    return ambient_dialect().sql(
        "exists (select 1 from :other_keys as guard_other where :same)",
        other_keys=verbatim(other_keys),
        same=ambient_dialect().all_of(
            [ambient_dialect().sql(":a = :b", a=a, b=b) for a, b in pairs]
        ),
    )


def _spelled(size: int) -> Expression:
    return ambient_dialect().call(
        "concat_ws",
        ambient_dialect().string(", "),
        *(ambient_dialect().cast(part, "VARCHAR") for part in _key_columns(size)),
    )


def _surplus(key: Sequence[Expression]) -> Expression:
    whole = key[0]
    if len(key) > 1:
        row = exp.Tuple(expressions=[part.copy() for part in key])
        whole = ambient_dialect().sql(
            "case when :complete then :key end", complete=_complete(key), key=row
        )
    return ambient_dialect().sql("count(:key) - count(distinct :key)", key=whole)


def _has_bitmap(values: Sequence[Value]) -> bool:
    is_integer = len(values) == 1 and values[0].type.name in _FITS_A_BITMAP
    return is_integer and ambient_dialect().has("bitmap")


def _surplus_in(keys: str, values: Sequence[Value]) -> Expression:
    key = _key_columns(len(values))
    if not _has_bitmap(values):
        return scalar(select([_surplus(key)], keys))
    # As exact as count(distinct), with a 64th of its hash table where the keys lie close together.
    repeats = ambient_dialect().sql(
        "count(*) - :found",
        found=ambient_dialect().call("bit_count", ambient_dialect().call("bitmap", key[0])),
    )
    blocks = select([aliased(repeats, "guard_repeats")], keys).group_by(
        ambient_dialect().sql(":k >> 6", k=key[0])
    )
    return scalar(
        select(
            [ambient_dialect().sql("coalesce(sum(guard_repeats), 0)")],
            ambient_dialect().subquery(blocks),
        )
    )


def _is_computed(subject: Subject) -> bool:
    """Whether a second look at the rows would run a view's query again."""
    return subject.table == subject.batch and subject.batch.sql.startswith("(")


def _written_keys(subject: Subject, paths: Sequence[FieldPath]) -> str:
    """The table's keys that the batch has too, once for each row that holds them."""

    def keys_of(rows: Rows) -> str:
        return _keys(rows.sql, [value.sql for value in _values(rows, paths)])

    size, written = len(paths), keys_of(subject.batch)
    if stored := _displaced_by(subject, paths):
        # No stored row is read. The union only lends the batch the stored columns' collation.
        none = select(_key_columns(size), keys_of(stored), exp.false())
        return ambient_dialect().subquery(
            exp.union(none, select(_key_columns(size), written), distinct=False)
        )
    return ambient_dialect().subquery(
        select(_key_columns(size), keys_of(subject.table), _occurs_in(written, size))
    )


def _displaced_by(subject: Subject, paths: Sequence[FieldPath]) -> Rows | None:
    """The stored rows, if the merge removes each one that equals a written row in these columns."""
    upsert = subject.table.upsert
    if upsert is None or upsert.batch != subject.batch or any(len(path) > 1 for path in paths):
        return None
    names = {str(path[0]).lower() for path in paths}
    sides = [row_type(rows.shape) for rows in (upsert.stored, upsert.batch, subject.table)]
    # A cast could make two keys equal after the merge has compared them.
    is_uncast = all(len({side.member(name) for side in sides}) == 1 for name in names)
    return upsert.stored if is_uncast and names >= {*map(str.lower, upsert.key)} else None


def distinct(rule: Distinct, whole: Subject, subject: Subject) -> CompiledRule:
    """`subject` has the rows of `whole` that the rule is about."""
    size = len(rule.paths)
    values = _values(subject.table, rule.paths)
    key = [value.sql for value in values]
    keys = _keys(subject.table.sql, key)
    if subject.table != subject.batch and rule.limit == NONE_ALLOWED:
        # Duplicates stored before the rule existed must not hold up every later batch.
        keys = _written_keys(subject, rule.paths)
        measure, total = _surplus_in(keys, values), None
    elif rule.counts_values:
        repeats = (
            select(_key_columns(size), keys).group_by(*_key_columns(size)).having("count(*) > 1")
        )
        measure, total = (
            scalar(
                select([ambient_dialect().sql("count(*)")], ambient_dialect().subquery(repeats))
            ),
            None,
        )
    elif subject is not whole:
        measure, total = scalar(select([_surplus(key)], subject.table.sql)), None
    elif _has_bitmap(values) and not _is_computed(subject):
        measure, total = _surplus_in(keys, values), subject.row_count()
    elif ambient_dialect().counts_distinct_apart and not _is_computed(subject):
        measure, total = scalar(select([_surplus(key)], subject.table.sql)), subject.row_count()
    else:
        measure, total = subject.over_table(_surplus(key)), subject.row_count()

    def offends() -> Expression:
        """Every row with a repeated key: nothing says which of them is right."""
        repeated = (
            select(_key_columns(size), keys).group_by(*_key_columns(size)).having("count(*) > 1")
        )
        own = [value.sql for value in _values(subject.batch, rule.paths)]
        return _occurs_in(ambient_dialect().subquery(repeated), size, own)

    return CompiledRule(
        measure, lambda: commonest(_spelled(size), keys).having("count(*) > 1"), total, offends
    )


def foreign_key(rule: ForeignKey, subject: Subject) -> CompiledRule:
    assert rule.target_id is not None
    own = _values(subject.batch, rule.paths)
    target = subject.rows_of_asset(rule.target_id)
    try:
        referenced = _values(target, rule.target_paths)
    except InapplicableError as cause:
        raise InapplicableError(f"in the referenced table, {cause}") from cause
    left, right = zip(*map(_comparable, own, referenced), strict=True)
    keys, size = _keys(subject.batch.sql, left), len(left)
    orphaned = ambient_dialect().sql("not :found", found=_occurs_in(_keys(target.sql, right), size))
    return CompiledRule(
        scalar(select([ambient_dialect().sql("count(*)")], keys, orphaned)),
        lambda: commonest(_spelled(size), keys, orphaned),
        offends=lambda: ambient_dialect().sql(
            ":complete and not :found",
            complete=_complete(left),
            found=_occurs_in(_keys(target.sql, right), size, left),
        ),
    )


def _comparable(left: Value, right: Value) -> tuple[Expression, Expression]:
    families = {left.type.family, right.type.family}
    alike = families <= set(NUMERIC) or families <= set(TEMPORAL) - {Family.TIME}
    if alike or left.type.name == right.type.name:
        return left.sql, right.sql
    return left.as_text(), right.as_text()
