"""Turns one rule into its part of the audit query."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from contract_guard.core.errors import UnsupportedError
from contract_guard.core.types import ColumnType, Family, Shape
from contract_guard.dialects import ambient_dialect
from contract_guard.rules import (
    bounds,
    coercion,
    collections,
    formats,
    freshness,
    keys,
    membership,
    model,
)
from contract_guard.rules.check import CompiledRule, Subject, commonest, count_where
from contract_guard.rules.model import Contract, Field, FieldPath, Rule, Step
from contract_guard.rules.values import (
    InapplicableError,
    Value,
    search,
    single_value,
    top_value,
)
from contract_guard.sql.nodes import Expression, as_rows, verbatim
from contract_guard.sql.parsing import TableName, redirect


def is_about_table(rule: Rule) -> bool:
    """Whether the rule needs the stored rows as well as the batch."""
    return rule.has_dbt_threshold or isinstance(
        rule, model.Distinct | model.RowCount | model.Query | model.Latency | model.DbtTest
    )


def compile_rule(rule: Rule, contract: Contract, subject: Subject) -> CompiledRule:
    """Raises `InapplicableError` or `UnsupportedError` for a rule that has no SQL here."""
    if rule.has_dbt_threshold and subject.table != subject.batch:
        whole = compile_rule(rule, contract, replace(subject, batch=subject.table))
        is_subquery = isinstance(rule, model.Distinct | model.ForeignKey)
        measure = whole.measure if is_subquery else subject.over_table(whole.measure)
        return CompiledRule(measure, whole.samples, subject.row_count())
    where = verbatim(as_rows(rule.where)) if rule.where else None
    match rule:
        case model.Unenforced():
            raise UnsupportedError(rule.why)
        case model.DbtTest():
            raise UnsupportedError("a dbt test is no part of the audit query")
        case model.Condition():
            is_false = ambient_dialect().sql("not :holds", holds=verbatim(as_rows(rule.sql)))
            return CompiledRule(count_where(is_false), offends=lambda: is_false)
        case model.Distinct():
            return keys.distinct(rule, subject, subject.only(where) if where else subject)
        case model.ForeignKey():
            return keys.foreign_key(rule, subject.only(where) if where else subject)
        case model.RowCount():
            return CompiledRule(subject.row_count())
        case model.Query():
            return CompiledRule(verbatim(as_rows(_redirected(rule.sql, contract, subject))))
        case model.Latency():
            path = rule.paths[0]
            value = single_value(subject.table.shape, path, contract.field_at(path))
            return CompiledRule(subject.over_table(freshness.newest(value)))
    path = rule.paths[0]
    field = contract.field_at(path)
    broken, example = search(
        top_value(subject.batch.shape, path),
        path[1:],
        lambda value: _breaks(rule, replace(value, field=field)),
    )
    broken = (
        ambient_dialect().sql(":chosen and :broken", chosen=where, broken=broken)
        if where
        else broken
    )
    values = (
        ambient_dialect().sql(
            "count(distinct case when :broken then :v end)", broken=broken, v=example
        )
        if rule.counts_values
        else None
    )
    only_nulls = isinstance(rule, model.Present) and not rule.missing_values
    samples = None if only_nulls else lambda: commonest(example, subject.batch.sql, broken)
    return CompiledRule(values or count_where(broken), samples, offends=lambda: broken)


def _breaks(rule: Rule, value: Value) -> Expression:
    match rule:
        case model.Present():
            return membership.is_missing(rule, value)
        case model.Allowed():
            return membership.is_not_allowed(rule, value)
        case model.Bound():
            return bounds.is_out_of_bounds(rule, value)
        case model.MultipleOf():
            return bounds.is_not_multiple(rule, value)
        case model.Format():
            return formats.breaks_format(rule, value)
        case model.Parses():
            return coercion.is_unparsable(value)
        case model.Lossless():
            return coercion.is_changed_by_cast(value, rule.stored_type.text)
        case model.UniqueItems():
            return collections.repeats_an_item(value)
        case model.UnitLength():
            return collections.is_not_unit_length(value)
    raise TypeError(f"No compiler for {type(rule).__name__}")


def _redirected(query: str, contract: Contract, subject: Subject) -> str:
    own_names = {(contract.name.lower(),), (contract.written_name.lower(),)}

    def rows_for(name: TableName) -> str | None:
        return subject.table.sql if name in own_names else subject.rows_named(name)

    return redirect(query, rows_for, ambient_dialect())


def rules_from_types(contract: Contract, shape: Shape) -> Iterator[Rule]:
    """What the declared types promise and the stored types do not guarantee."""
    for field in contract.all_fields():
        if field.physical_type:
            yield from _length_rules(field, field.path, field.physical_type)
        try:
            value = _any_value(shape, field.path)
        except InapplicableError:
            continue  # The shape check reports a missing field.
        if (
            field.is_cast
            and field.physical_type
            and not field.physical_type.admits(value.type)
            and value.type.family is Family.DECIMAL is field.physical_type.family
        ):
            yield model.Lossless(
                id="storedType",
                location=field.location,
                paths=(field.path,),
                stored_type=field.physical_type,
            )
        stored_otherwise = field.physical_type is not None or value.type.family is Family.JSON
        logical = field.logical_type
        if logical and stored_otherwise and coercion.needs_parsing(logical, value):
            yield model.Parses(
                id="logicalType",
                location=field.location,
                paths=(field.path,),
                on_violation=field.on_violation,
                logical_type=logical,
            )


def _any_value(shape: Shape, path: FieldPath) -> Value:
    value = top_value(shape, path)
    for step in path[1:]:
        value = value.member(step) if isinstance(step, str) else Value(*value.items(step))
    return value


def _length_rules(field: Field, path: FieldPath, declared: ColumnType) -> Iterator[Rule]:
    if declared.max_length is not None:
        yield model.Bound(
            id="physicalType",
            location=field.location,
            paths=(path,),
            on_violation=field.on_violation,
            of="length",
            operator="<=",
            bound=str(declared.max_length),
        )
    for name, member in declared.members:
        step = name if declared.family is Family.STRUCT else Step[name.upper()]
        yield from _length_rules(field, (*path, step), member)
