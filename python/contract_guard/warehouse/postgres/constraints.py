"""The guard's constraints on a Postgres table, which it knows by their names."""

from __future__ import annotations

import re
from collections.abc import Mapping

from contract_guard.core.errors import WarehouseError
from contract_guard.warehouse.engine import Constraint, Reader
from contract_guard.warehouse.postgres.dialect import POSTGRES, TRY_CAST

_MARK = "contract_guard: "
_SET_NOT_NULL = "!"
"""Ends the name of a check beside which the guard, and not dbt, made the column NOT NULL."""
# Each with its column, unless a primary key has since come to need that to be NOT NULL.
_OURS = """
select conname, attname from pg_constraint
left join pg_attribute on attrelid = conrelid and attnum = conkey[1] and not exists (
  select 1 from pg_index
  where indrelid = conrelid and (indisprimary or indisreplident) and attnum = any(indkey)
)
where conrelid = {} and starts_with(conname, {})"""


def set_checks(
    read: Reader, relation: str, wanted: Mapping[str, Constraint], *, is_audited: bool
) -> set[str]:
    own = f"cast({POSTGRES.literal(relation)} as regclass)"
    ours: dict[str, str | None] = dict(read(_OURS.format(own, POSTGRES.literal(_MARK))))
    names = {_shortened(name): name for name in wanted}
    present = {names[n] for each in ours if (n := each.removesuffix(_SET_NOT_NULL)) in names}
    drops = []
    for each, column in ours.items():
        if each.removesuffix(_SET_NOT_NULL) not in names:
            drops.append(f"drop constraint {POSTGRES.name_of(each)}")
            if column and each.endswith(_SET_NOT_NULL):
                drops.append(f"alter {POSTGRES.name_of(column)} drop not null")
    if drops:
        read(f"alter table {relation} {', '.join(drops)}")
    additions = {
        name: each
        for name, each in wanted.items()
        if name not in present
        and TRY_CAST not in each.broken
        and (is_audited or not read(f"select 1 from {relation} where {each.broken} limit 1"))
    }
    return present | _add(read, relation, own, additions) if additions else present


def _add(read: Reader, relation: str, own: str, additions: Mapping[str, Constraint]) -> set[str]:
    query = f"select attname from pg_attribute where attrelid = {own} and not attnotnull"
    nullable = {name for (name,) in read(query)}
    actions = {}
    for name, each in additions.items():
        column = each.required if each.required in nullable else None
        nullable -= {column}
        # The rows have just been checked, so it need not scan them again.
        actions[name] = (
            f"add constraint {POSTGRES.name_of(_shortened(name) + _SET_NOT_NULL * bool(column))} "
            f"check (({each.broken}) is not true) not valid"
        ) + f", alter {POSTGRES.name_of(column)} set not null" * bool(column)

    def succeeds(*names: str) -> bool:
        try:
            read(f"alter table {relation} {', '.join(actions[name] for name in names)}")
        except WarehouseError as cause:
            if "cannot use subquery" not in str(cause):
                raise
            return False
        return True

    return {*actions} if succeeds(*actions) else {name for name in actions if succeeds(name)}


def broken_in(message: str, table: str) -> str | None:
    own = f'relation "{re.escape(table)}" violates'
    if check := re.search(f'{own} check constraint "{_MARK}(.*) \\w+{_SET_NOT_NULL}?"', message):
        return check[1]
    null = re.search(f'null value in column "(.*)" of {own} not-null', message)
    return f"{null[1]} not null" if null else None


def _shortened(name: str) -> str:
    """A name has at most 63 bytes, and this one ends in a digest."""
    label, _, digest = name.rpartition(" ")
    return f"{_MARK}{label.encode()[:36].decode(errors='ignore')} {digest}"
