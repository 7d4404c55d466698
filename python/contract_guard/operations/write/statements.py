"""Reads one INSERT, UPDATE, DELETE or MERGE as clauses. The statement itself is never run."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence

from sqlglot import exp
from sqlglot.errors import SqlglotError

from contract_guard.core.errors import GuardError, error
from contract_guard.core.text import counted, quoted
from contract_guard.operations.write.clauses import Clause, Target
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.dml import Dml
from contract_guard.sql.nodes import Expression, aliased, as_rows
from contract_guard.sql.parsing import TableName
from contract_guard.warehouse.engine import Engine, QueryScreen
from contract_guard.warehouse.protocol import Warehouse

MAX_CHARACTERS = 2_000_000
_ONE = "Send one INSERT, UPDATE, DELETE or MERGE."
_CLOCKS = (
    "now",
    "current_timestamp",
    "current_date",
    "current_localtimestamp",
    "get_current_timestamp",
    "localtimestamp",
    "today",
)
_Assignments = list[tuple[str, Expression]]


def clauses_of(
    text: str, target: Target, warehouse: Warehouse, screen: QueryScreen
) -> list[Clause]:
    """Every query is screened before the warehouse binds or runs it."""

    def columns_of(query: str) -> list[str]:
        screen(query)
        return [name for name, _ in warehouse.shape_of(as_rows(query))]

    try:
        clauses = list(_Reader(_parse(text, warehouse.engine), target, columns_of).clauses())
    except (SqlglotError, RecursionError) as cause:
        why = "it is nested too deeply" if isinstance(cause, RecursionError) else str(cause)
        raise error(
            f"The statement cannot be read: {why.partition(chr(10))[0].rstrip('.')}.", _ONE
        ) from cause
    for clause in clauses:
        screen(clause.query)
    return clauses


def _parse(text: str, engine: Engine) -> Expression:
    if len(text) > MAX_CHARACTERS or "\0" in text:
        cause = f"The statement has a NUL character, or more than {MAX_CHARACTERS:,}."
        raise error(cause, "Send many rows as a file.")
    # sqlglot warns about each statement that it has no grammar for. Those are refused below.
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    trees = [t for t in engine.parse_as_written(text) if t and not isinstance(t, exp.Semicolon)]
    if len(trees) != 1:
        raise error(f"The write holds {counted(len(trees), 'statement')}.", _ONE)
    if not isinstance(trees[0], exp.Insert | exp.Update | exp.Delete | exp.Merge):
        raise error("The statement is not one that writes rows.", _ONE)
    for node in trees[0].walk():
        node.comments = None
        if isinstance(node, exp.CTE) and not isinstance(node.this, exp.Query | exp.Values):
            raise error("The write has another statement inside it.", _ONE)
    if isinstance(trees[0], exp.Update) and not trees[0].expressions:
        raise error("The UPDATE sets no column.", "Write SET column = value.")
    if isinstance(trees[0], exp.Insert) and not trees[0].expression:
        raise error("The INSERT gives no values.", "Write VALUES or a SELECT.")
    return trees[0]


def _name(table: Expression) -> TableName:
    return tuple(part.name.lower() for part in getattr(table, "parts", ()))


def _unsupported(what: str, hint: str = "Leave it out.") -> GuardError:
    return error(f"A checked write cannot have {what}.", hint)


class _Reader:
    def __init__(
        self, tree: Expression, target: Target, columns_of: Callable[[str], list[str]]
    ) -> None:
        self.tree, self.target, self.columns_of = tree, target, columns_of
        self.dialect, self.render = target.dialect, target.dialect.render
        table = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
        name = _name(table)
        if name not in target.names:
            cause = f"The statement writes to {quoted('.'.join(name))}, not to {target.asset.name}."
            raise error(cause, f"Write to {target.asset.relation}, or name the other asset.")
        self.table = table
        self.alias = self.dialect.name_of(table.alias or table.name)
        self.stored = f"{target.asset.relation} as {self.alias}"
        self.resolve(name)
        self.ctes = self.render(tree.args["with_"]) + " " if tree.args.get("with_") else ""

    def resolve(self, name: TableName) -> None:
        """Spells out the target's name everywhere, so that it cannot resolve to another table."""
        nodes = list(self.tree.find_all(exp.Column, exp.Table, exp.CTE))
        is_shadowed = any(isinstance(n, exp.CTE) and (n.alias.lower(),) == name for n in nodes)
        for node in nodes:
            if isinstance(node, exp.Column):
                if node.db and (node.db.lower(), node.table.lower()) == name[-2:]:
                    node.set("db", None)
                    node.set("catalog", None)
            elif not (is_shadowed or node is self.table) and _name(node) == name:
                alias = node.args.get("alias") or exp.TableAlias(this=node.this)
                full = exp.to_table(self.target.asset.relation, dialect=self.dialect.name)
                for key, value in (full.args | {"alias": alias}).items():
                    node.set(key, value)

    def clauses(self) -> Iterator[Clause]:
        tree = self.tree
        known = {
            "this",
            "with_",
            "expression",
            "expressions",
            "by_name",
            "where",
            "from_",
            "using",
            "on",
            "using_cond",
            "whens",
        }
        if tree.args.get("conflict") or tree.args.get("alternative") or tree.args.get("ignore"):
            raise _unsupported("ON CONFLICT, OR REPLACE or OR IGNORE", "Use MERGE.")
        extra = [key for key, value in tree.args.items() if value and key not in known]
        if extra or self.table.args.get("joins"):
            raise _unsupported((extra or ["join"])[0].upper().rstrip("_"))
        if isinstance(tree, exp.Merge):
            yield from self.merge()
        elif isinstance(tree, exp.Insert):
            yield self.insert()
        else:
            given = tree.args.get("from_")
            others = [given.this] if given else tree.args.get("using") or []
            where = tree.args["where"].this if tree.args.get("where") else exp.true()
            is_update = isinstance(tree, exp.Update)
            joined = [self.render(other) for other in others]
            rest = f"from {', '.join([self.stored, *joined])} where {self.render(where)}"
            if joined and not is_update:
                # Several matches delete a row once.
                found = f"select 1 from {', '.join(joined)} where {self.render(where)}"
                rest = f"from {self.stored} where exists ({found})"
            yield self.change(
                _assignments(tree.expressions, self.dialect) if is_update else None, rest
            )

    def insert(self) -> Clause:
        tree, source = self.tree, self.tree.expression
        listed = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
        columns = [name.name for name in listed] or self.table.alias_column_names or None
        names = [name.lower() for name in columns or (name for name, _ in self.target.shape)]
        rows = (
            [row.expressions for row in source.expressions]
            if isinstance(source, exp.Values)
            else []
        )
        for row in rows:
            for name, value in zip(names, row, strict=False):
                if _is_default(value):
                    value.replace(self.default(name))
        for cells in list(zip(*rows, strict=False)) if len(rows) > 1 else ():
            _cast_mixed_to_text(cells, self.dialect)
        first = rows[0] if rows else [*source.expressions] if isinstance(source, exp.Select) else []
        if isinstance(source, exp.Select) and not tree.args.get("by_name"):
            # Some engines cannot describe a query with two columns of one name.
            for n, value in enumerate(source.expressions):
                if not (
                    value.is_star
                    or isinstance(value, exp.Alias | exp.Column)
                    or value.find(exp.Columns)
                ):
                    value.replace(aliased(value, f"guard_value_{n}"))
        query = f"{self.ctes}select * from ({self.render(source)}) as guard_given"
        clocked = self.clocked(list(zip(names, first, strict=False)))
        return Clause(Dml.INSERT, query, columns, bool(tree.args.get("by_name")), clocked=clocked)

    def default(self, name: str) -> Expression:
        return exp.Var(this=f"({self.target.defaults.get(name.lower(), 'null')})")

    def values(self, assignments: _Assignments) -> list[str]:
        given = (self.default(name) if _is_default(value) else value for name, value in assignments)
        return [f"{self.render(value)} as guard_value_{n}" for n, value in enumerate(given)]

    def clocked(self, assignments: _Assignments) -> frozenset[str]:
        def reads_clock(value: Expression) -> bool:
            calls = (
                self.render(node).partition("(")[0].lower() for node in value.find_all(exp.Func)
            )
            return any(name in _CLOCKS for name in calls) and not value.find(exp.Column, exp.Query)

        return frozenset(name.lower() for name, value in assignments if reads_clock(value))

    def change(self, assignments: _Assignments | None, rest: str) -> Clause:
        """An update, or without assignments a delete."""
        columns = [self.target.stored_row(self.alias), *self.values(assignments or [])]
        return Clause(
            Dml.DELETE if assignments is None else Dml.UPDATE,
            f"{self.ctes}select {', '.join(columns)} {rest}",
            [name for name, _ in assignments or []],
            clocked=self.clocked(assignments or []),
        )

    def merge(self) -> Iterator[Clause]:
        source = self.tree.args["using"]
        if not source.alias_or_name:
            source.set("alias", exp.TableAlias(this=exp.to_identifier("guard_source")))
        other, given = self.render(source), self.dialect.name_of(source.alias_or_name)
        keys = [self.render(key) for key in self.tree.args.get("using_cond") or ()]
        on = " and ".join(f"{self.alias}.{k} = {given}.{k}" for k in keys) or self.render(
            self.tree.args["on"]
        )
        matched = f"from {self.stored}, {other} where ({on})"
        new = f"from {other} where not exists (select 1 from {self.stored} where {on})"
        absent = f"from {self.stored} where not exists (select 1 from {other} where {on})"
        sides = {(True, False): matched, (False, False): new, (False, True): absent}
        taken: dict[object, list[Expression]] = {side: [] for side in sides}
        for when in self.tree.args["whens"].expressions:
            side = bool(when.args.get("matched")), bool(when.args.get("source"))
            condition, action = when.args.get("condition") or exp.true(), when.args["then"]
            applies = self.dialect.all_of([*taken[side], condition])
            rest = f"{sides[side]} and ({self.render(applies)})"
            taken[side].append(exp.Paren(this=condition.copy()).is_(exp.true()).not_())
            if action.args.get("where"):
                raise _unsupported("WHERE in a MERGE action", "Write WHEN ... AND.")
            if isinstance(action, exp.Update):
                yield self.change(self.merged(action, action.args.get("expressions"), source), rest)
            elif isinstance(action, exp.Insert):
                pairs = self.merged(action, None, source)
                query = f"{self.ctes}select {', '.join(self.values(pairs))} {rest}"
                yield Clause(
                    Dml.INSERT, query, [name for name, _ in pairs], clocked=self.clocked(pairs)
                )
            elif action.name.upper() == "DELETE":
                yield self.change(None, rest)
            elif action.name.upper() != "DO NOTHING":
                raise _unsupported(f"the MERGE action {action.name.upper()}")

    def merged(
        self, action: Expression, written: Sequence[Expression] | None, source: Expression
    ) -> _Assignments:
        """Without values of its own, an action takes the source's: by position, or BY NAME."""
        if written and not written[0].is_star:
            return _assignments(written, self.dialect)
        names = [name for name, _ in self.target.shape]
        if isinstance(action.expression, exp.Tuple):
            names = [name.name for name in action.this.expressions] if action.this else names
            values = action.expression.expressions
        else:
            own = self.columns_of(f"{self.ctes}select * from {self.render(source)}")
            names = own if "by as name" in self.render(action).lower() else names
            values = [exp.column(name, source.alias_or_name, quoted=True) for name in own]
        if len(names) != len(values):
            cause = (
                f"The MERGE gives {counted(len(values), 'value')} for "
                f"{counted(len(names), 'column')}."
            )
            raise error(cause, "Name the columns, and give a value for each.")
        return list(zip(names, values, strict=True))


def _assignments(written: Sequence[Expression], dialect: Dialect) -> _Assignments:
    pairs: _Assignments = []
    for each in written:
        if not isinstance(each, exp.EQ):
            raise _unsupported(f"SET {dialect.render(each)[:80]}", "Write SET column = value.")
        sides = [
            s.expressions if isinstance(each.this, exp.Tuple) else [s]
            for s in (each.this, each.expression)
        ]
        if len(sides[0]) != len(sides[1]) or not all(
            isinstance(c, exp.Column) and not c.table for c in sides[0]
        ):
            raise _unsupported(
                f"SET {dialect.render(each.this)[:80]}",
                "Set each whole column by its plain name.",
            )
        pairs += [(column.name, value) for column, value in zip(*sides, strict=True)]
    return pairs


def _is_default(value: Expression) -> bool:
    is_bare = isinstance(value, exp.Column) and not (value.table or value.this.args.get("quoted"))
    return (is_bare or isinstance(value, exp.Var)) and value.name.upper() == "DEFAULT"


def _cast_mixed_to_text(cells: Sequence[Expression], dialect: Dialect) -> None:
    """A column of VALUES has one type, which could round some of its cells. Text rounds none."""
    given = [cell for cell in cells if not isinstance(cell, exp.Null)]
    if not (all(cell.is_string for cell in given) or all(cell.is_int for cell in given)):
        for cell in given:
            cell.replace(dialect.cast(cell, "VARCHAR"))
