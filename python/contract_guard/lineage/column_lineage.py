"""Which input columns a query's outputs and rows depend on.

sqlglot's own `lineage` follows output columns only. It misses those that filter, join, group or
order, and it cannot tell a column that is named from one that a star merely passes on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from contract_guard.lineage.scopes import (
    Input,
    Relation,
    Scope,
    Value,
    combined,
    input_value,
    resolve,
)
from contract_guard.manifest.project import EPHEMERAL_PREFIX
from contract_guard.sql.dialect import Dialect
from contract_guard.sql.nodes import Expression
from contract_guard.sql.parsing import TableName, UnreadableSqlError, parse_query

Tables = Callable[[TableName], tuple[str, Sequence[str] | None] | None]
"""The id of the asset that a name means, and its columns if they are known."""


@dataclass(frozen=True)
class Lineage:
    outputs: Mapping[str, Value]
    rows: Value
    """What decides which rows there are, and in what order."""
    named: frozenset[Input]
    """The input columns without which the query does not compile."""
    unexpanded: frozenset[str]
    """The assets under a star whose columns are unknown."""
    is_complete: bool
    """False if such a star reaches the output, so that there are more columns than listed."""


def analyse(query: str, tables: Tables, dialect: Dialect) -> Lineage:
    """Raises `UnreadableSqlError` for SQL whose dependencies cannot be told."""
    analysis = _Analysis(tables)
    try:
        result = analysis.query(parse_query(query, dialect), {}, None)
    except RecursionError as cause:
        raise UnreadableSqlError("it is nested too deeply") from cause
    return Lineage(
        dict(result.columns),
        result.rows,
        frozenset(analysis.named),
        frozenset(analysis.unexpanded),
        not result.unknown,
    )


class _Analysis:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.named: set[Input] = set()
        self.unexpanded: set[str] = set()

    def query(
        self, node: Expression, ctes: Mapping[str, Relation], outer: Scope | None
    ) -> Relation:
        ctes = dict(ctes)
        for cte in node.ctes if isinstance(node, exp.Query) else ():
            name = cte.alias.lower()
            is_recursive = isinstance(cte.parent, exp.With) and cte.parent.recursive
            if is_recursive and any(t.name.lower() == name for t in cte.this.find_all(exp.Table)):
                raise UnreadableSqlError("it has a recursive CTE")
            # An ephemeral model is analysed as the asset that it is.
            if not (name.startswith(EPHEMERAL_PREFIX) and self.tables((name,))):
                ctes[name] = self.renamed(self.query(cte.this, ctes, outer), cte)
        if isinstance(node, exp.Select):
            return self.select(node, Scope(ctes, outer))
        if isinstance(node, exp.SetOperation):
            relation = self.set_operation(node, ctes, outer)
        elif isinstance(node, exp.Subquery):
            relation = self.query(node.this, ctes, outer)
        elif isinstance(node, exp.Values):
            return self.function(node, Scope(ctes, outer))
        else:
            raise UnreadableSqlError(f"it uses {node.key.upper()}")
        scope = Scope(ctes, outer, [("", relation)])
        clauses = self.clauses(node, ("order", "limit", "offset"), relation.columns, scope)
        return replace(relation, rows=_narrowed([relation.rows], clauses))

    def set_operation(
        self, node: exp.SetOperation, ctes: Mapping[str, Relation], outer: Scope | None
    ) -> Relation:
        left, right = (self.query(side, ctes, outer) for side in (node.left, node.right))
        every = [value for side in (left, right) for _, value in side.columns]
        if node.args.get("by_name"):
            names = dict.fromkeys(name for side in (left, right) for name, _ in side.columns)
            columns = [(name, combined(left.get(name) + right.get(name))) for name in names]
        elif left.unknown or right.unknown or len(left.columns) != len(right.columns):
            raise UnreadableSqlError("the columns of a UNION cannot be paired")
        else:
            self.name(every)  # Without one of them, the sides would differ in width.
            pairs = zip(left.columns, right.columns, strict=True)
            columns = [(name, combined([a, b])) for (name, a), (_, b) in pairs]
        compares_rows = node.args.get("distinct") or not isinstance(node, exp.Union)
        rows = combined([left.rows, right.rows, *(every if compares_rows else ())], node.key)
        return Relation(columns, rows, left.unknown + right.unknown, left.assets | right.assets)

    def select(self, node: exp.Select, scope: Scope) -> Relation:
        conditions: list[Value] = []
        shared: list[set[str] | None] = []
        if start := node.args.get("from_"):
            scope.sources.append(self.source(start.this, scope))
            shared.append(set())
        for join in node.args.get("joins") or ():
            keys = self.join(join, scope, conditions)
            shared.append(None if join.kind in ("SEMI", "ANTI") else keys)
        result = Relation([], Value())
        keys_of_groups: list[Value] = []
        for item in node.expressions:
            start_of_item = len(result.columns)
            if item.is_star and not isinstance(item, exp.Subquery):
                self.star(item, scope, shared, result)
            else:
                name, value = item.output_name.lower(), self.value(item.unalias(), scope)
                result.columns.append((name or f"column {start_of_item}", value))
                scope.aliases[name] = value
            if not _aggregates(item):
                keys_of_groups += [value for _, value in result.columns[start_of_item:]]
            # unnest() multiplies the rows.
            if item.find(exp.Explode, exp.Unnest):
                conditions.append(result.columns[-1][1])
        group, distinct = node.args.get("group"), node.args.get("distinct")
        if group and group.args.get("all"):
            conditions += keys_of_groups
        elif not group and any(map(_aggregates, node.expressions)):
            conditions.append(Value(definition="one row"))
        if distinct and not distinct.args.get("on"):
            conditions += [value for _, value in result.columns]
        others = [
            k for k in sorted(node.args) if k not in ("expressions", "from_", "joins", "with_")
        ]
        conditions += self.clauses(node, others, result.columns, scope)
        result.rows = _narrowed([source.rows for _, source in scope.sources], conditions)
        return result

    def clauses(
        self, node: Expression, keys: Iterable[str], outputs: list[tuple[str, Value]], scope: Scope
    ) -> list[Value]:
        values = []
        for key in keys:
            clause = node.args.get(key)
            for part in clause if isinstance(clause, list) else [clause]:
                if isinstance(part, Expression):
                    values.append(self.value(part, scope))
                if isinstance(part, exp.Group | exp.Order):
                    values += self.outputs_meant(part, outputs)
        return values

    def outputs_meant(self, clause: Expression, outputs: list[tuple[str, Value]]) -> list[Value]:
        """In GROUP BY and ORDER BY, a position, an alias or ALL stands for outputs."""
        values: list[Value] = []
        for term in (t.this if isinstance(t, exp.Ordered) else t for t in clause.expressions):
            if term.is_int:
                values += [value for _, value in outputs[int(term.name) - 1 : int(term.name)]]
            elif isinstance(term, exp.Var | exp.Column):
                name = term.name.lower()
                values += [value for key, value in outputs if name in (key, "all")]
        return values

    def join(self, join: exp.Join, scope: Scope, conditions: list[Value]) -> set[str]:
        """Returns the columns that the two sides share, which a star lists once."""
        alias, right = self.source(join.this, scope)
        keys = {key.name.lower() for key in join.args.get("using") or ()}
        if join.method == "NATURAL":
            keys = {name for name, _ in right.columns if scope.column(name, guess=False)}
        scope.sources.append((alias, right))
        values = [
            value
            for key in sorted(keys)
            for _, source in scope.sources
            for value in source.get(key) or source.guess(key)
        ]
        self.name(values)
        values += [self.value(on, scope)] if (on := join.args.get("on")) else []
        conditions.append(combined(values, (join.method, join.side, join.kind)))
        return keys

    def source(self, node: Expression, scope: Scope) -> tuple[str, Relation]:
        if node.args.get("pivots") or node.args.get("joins"):
            raise UnreadableSqlError("it has a PIVOT or a join in parentheses")
        inner = node.this if isinstance(node, exp.Lateral) else node
        if isinstance(inner, exp.Subquery):
            relation = self.query(inner, scope.ctes, scope)
        elif isinstance(inner, exp.Table) and isinstance(inner.this, exp.Identifier):
            relation = self.table(tuple(part.name.lower() for part in inner.parts), scope)
        else:
            return node.alias_or_name.lower(), self.function(node, scope)
        if sample := node.args.get("sample"):
            relation = replace(relation, rows=combined([relation.rows, self.value(sample, scope)]))
        return node.alias_or_name.lower(), self.renamed(relation, node)

    def table(self, name: TableName, scope: Scope) -> Relation:
        if len(name) == 1 and name[0] in scope.ctes:
            return scope.ctes[name[0]]
        asset_id, columns = self.tables(name) or (".".join(name), None)
        rows = Value(definition=asset_id)
        if columns is None:
            return Relation(
                [], rows, [lambda name: input_value(asset_id, name)], frozenset([asset_id])
            )
        return Relation([(column, input_value(asset_id, column)) for column in columns], rows)

    def function(self, node: Expression, scope: Scope) -> Relation:
        """UNNEST, VALUES or a table function: every column may depend on every argument."""
        whole = combined([self.value(part, scope) for part in node.iter_expressions()], node.key)
        if isinstance(node, exp.Values) and (names := node.alias_column_names):
            return Relation([(name.lower(), combined([whole], name)) for name in names], whole)
        named = [(name.lower(), combined([whole], name)) for name in node.alias_column_names]
        return Relation(named, whole, [] if named else [lambda name: combined([whole], name)])

    def renamed(self, relation: Relation, node: Expression) -> Relation:
        if not (names := [name.lower() for name in node.alias_column_names]):
            return relation
        if relation.unknown:
            raise UnreadableSqlError("it renames unknown columns by position")
        self.name(value for _, value in relation.columns[: len(names)])
        names += [name for name, _ in relation.columns[len(names) :]]
        columns = [(name, value) for name, (_, value) in zip(names, relation.columns, strict=False)]
        return replace(relation, columns=columns)

    def star(
        self, item: Expression, scope: Scope, shared: list[set[str] | None], result: Relation
    ) -> None:
        star = item.this if isinstance(item, exp.Column) else item
        table = item.table.lower() if isinstance(item, exp.Column) else None
        is_of_struct = table and all(alias != table for alias, _ in scope.sources)
        if not isinstance(star, exp.Star) or is_of_struct:
            raise UnreadableSqlError("it has a star over a struct")
        excluded = star.args.get("except_") or ()
        replaced = {
            e.alias.lower(): self.value(e.this, scope) for e in star.args.get("replace") or ()
        }
        renamed = {e.this.name.lower(): e.alias.lower() for e in star.args.get("rename") or ()}
        for column in excluded:
            self.value(column, scope)
        for name in (*replaced, *renamed):
            self.name(scope.column(name, guess=False))
        for index, (alias, source) in enumerate(scope.sources):
            if (keys := shared[index]) is None or table not in (None, alias):
                continue
            dropped = {c.name.lower() for c in excluded if c.table.lower() in ("", alias)}
            for name, value in source.columns:
                if name not in dropped and (table or name not in keys):
                    value = replaced.get(name) or scope.from_source(index, value)
                    result.columns.append((renamed.get(name, name), value))
            result.unknown += source.unknown
            result.assets |= source.assets
            self.unexpanded |= source.assets

    def value(self, node: Expression, scope: Scope) -> Value:
        if path := _column_path(node):
            meanings = resolve(path, scope, self.unexpanded)
            self.name(meanings)
            return meanings[0] if len(meanings) == 1 else combined(meanings, path[-1])
        if isinstance(node, exp.Paren):
            return self.value(node.this, scope)
        if isinstance(node, exp.Query):
            relation = self.query(node, scope.ctes, scope)
            outputs = () if isinstance(node.parent, exp.Exists) else relation.columns
            return combined([relation.rows, *(value for _, value in outputs)])
        is_wild_star = isinstance(node, exp.Star) and not node.find_ancestor(exp.Count)
        if is_wild_star or isinstance(node, exp.Columns | exp.PositionalColumn):
            raise UnreadableSqlError("it picks columns by pattern or position")
        own = [
            (k, v)
            for k, v in sorted(node.args.items())
            if v and not isinstance(v, Expression | list)
        ]
        if isinstance(node, exp.Identifier | exp.Anonymous):
            own = [("this", node.name.lower())]
        parts = [self.value(part, scope) for part in node.iter_expressions()]
        return combined(parts, (node.key, own, [part.arg_key for part in node.iter_expressions()]))

    def name(self, values: Iterable[Value]) -> None:
        self.named.update(value.copy_of for value in values if value.copy_of)


def _narrowed(sources: list[Value], conditions: list[Value]) -> Value:
    """A select that only passes rows on has the rows of its source."""
    return sources[0] if len(sources) == 1 and not conditions else combined([*sources, *conditions])


def _aggregates(item: Expression) -> bool:
    nodes = item.walk(prune=lambda node: isinstance(node, exp.Window | exp.Query))
    return any(isinstance(node, exp.AggFunc) for node in nodes)


def _column_path(node: Expression) -> list[str] | None:
    if isinstance(node, exp.Column):
        return [part.name.lower() for part in node.parts]
    key: Expression | None = None
    if isinstance(node, exp.Dot | exp.StructExtract):
        key = node.expression
    elif isinstance(node, exp.Bracket) and len(node.expressions) == 1:
        key = node.expressions[0]
    if (
        key
        and (isinstance(key, exp.Identifier) or key.is_string)
        and (path := _column_path(node.this))
    ):
        return [*path, key.name.lower()]
    return None
