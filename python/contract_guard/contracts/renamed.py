"""Rules that read differently, and promise the same, once a model has versions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from contract_guard.contracts import changes
from contract_guard.rules.keys import ForeignKey
from contract_guard.rules.model import Contract, Rule
from contract_guard.rules.queries import Query
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.parsing import UnreadableSqlError, tables_read


def as_renamed(old: Contract, new: Contract, dialect: Dialect) -> Contract:
    """The old contract, with the new one's name for its table and its versions of others."""

    def restated(rule: Rule) -> Rule:
        others = _spellings(rule, old, new, dialect)
        return next((other for other in others if changes.is_in(new, other, dialect)), rule)

    return replace(old, rules=tuple(map(restated, old.rules)))


def _spellings(rule: Rule, old: Contract, new: Contract, dialect: Dialect) -> Iterator[Rule]:
    if isinstance(rule, Query) and old.written_name != new.written_name:
        was, now = (dialect.name_of(contract.written_name) for contract in (old, new))
        if _reads(rule.sql, old.written_name, dialect):
            yield replace(rule, sql=rule.sql.replace(was, now))
    elif isinstance(rule, ForeignKey) and (model := _versioned_model(rule.target_id)):
        for other in new.rules:
            if isinstance(other, ForeignKey) and _versioned_model(other.target_id) == model:
                yield replace(rule, target_id=other.target_id)


def _reads(query: str, table: str, dialect: Dialect) -> bool:
    try:
        return (table.lower(),) in tables_read(query, dialect)
    except UnreadableSqlError:
        return False


def _versioned_model(asset_id: str | None) -> list[str] | None:
    kind, *names = (asset_id or "").split(".", 3)
    return names[:2] if kind == "model" and names[2:] and names[2].startswith("v") else None
