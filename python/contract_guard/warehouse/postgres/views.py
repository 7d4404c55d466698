"""Keeps a Postgres view alive while its parent is replaced, where plain dbt would drop it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from contract_guard.core.errors import WarehouseError
from contract_guard.warehouse.engine import Reader
from contract_guard.warehouse.postgres.dialect import POSTGRES

_DEPENDENTS = """
with recursive readers (oid, depth) as (
  select cast(to_regclass({}) as oid), 0
  union
  select ev_class, depth + 1 from readers
  join pg_depend on refobjid = readers.oid and classid = cast('pg_rewrite' as regclass)
  join pg_rewrite as r on r.oid = objid and ev_class <> readers.oid
  where depth < 100
)
select relkind = 'v', nspname, relname, min(depth) = 1, pg_get_viewdef(c.oid), reloptions, array(
  select format('grant %s on %I.%I to %s', privilege_type, nspname, c.relname,
    case grantee when 0 then 'public' else cast(cast(grantee as regrole) as text) end)
  from pg_class as own, aclexplode(own.relacl) where own.oid = c.oid
)
from readers join pg_class as c using (oid) join pg_namespace as n on n.oid = relnamespace
where depth > 0 and relkind in ('v', 'm') and relpersistence <> 't'
group by c.oid, relkind, nspname, relname, reloptions order by max(depth), c.oid"""


@dataclass(frozen=True)
class View:
    schema: str
    name: str
    is_direct: bool
    query: str
    options: Sequence[str] | None
    grants: Sequence[str]

    @property
    def definition(self) -> str:
        options = f" with ({', '.join(self.options)})" if self.options else ""
        return f"create or replace view {POSTGRES.name_of(self.schema, self.name)}{options} as {self.query}"

    def exists(self, read: Reader) -> bool:
        return (
            read(
                f"select to_regclass({POSTGRES.literal(POSTGRES.name_of(self.schema, self.name))})"
            )[0][0]
            is not None
        )


class DependentViews:
    """A view that no longer binds, or is another role's, goes as it would without the guard."""

    def __init__(self, read: Reader, relation: str) -> None:
        self._read = read
        found = read(_DEPENDENTS.format(POSTGRES.literal(relation)))
        self.views = [View(*row) for is_plain, *row in found if is_plain]
        self.are_any = bool(found)
        """Materialized ones included, which are not restored."""
        self._is_replaced = False

    def before_replacing(self) -> None:
        """Locks them ahead of the table, as their readers do, or the two could deadlock."""
        direct = [view for view in self.views if view.is_direct and not self._is_replaced]
        self._is_replaced = True
        for view in reversed(direct):
            with suppress(WarehouseError):
                self._read(view.definition)

    def restore(self) -> None:
        read = self._read
        for view in self.views:
            with suppress(WarehouseError):
                if not view.exists(read):
                    read("; ".join([view.definition, *view.grants]))
                elif self._is_replaced and view.is_direct:
                    self._bind_again(view)

    def survivors(self) -> dict[tuple[str, str], bool]:
        return {(view.schema, view.name): view.exists(self._read) for view in self.views}

    def _bind_again(self, view: View) -> None:
        try:
            self._read(view.definition)
        except WarehouseError:
            # The type of one of its columns has changed.
            drop = f"drop view {POSTGRES.name_of(view.schema, view.name)} cascade"
            self._read("; ".join([drop, view.definition, *view.grants]))
