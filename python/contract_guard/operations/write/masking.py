"""A write's statement without the values that may belong to a classified column."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from sqlglot import exp

from contract_guard.core.text import MASK
from contract_guard.sql.nodes import Expression, verbatim
from contract_guard.warehouse.engine import Engine

_OTHER_CONSTANTS = (
    exp.BitString,
    exp.Boolean,
    exp.ByteString,
    exp.Heredoc,
    exp.HexString,
    exp.National,
    exp.RawString,
    exp.UnicodeString,
)


def masked(text: str, engine: Engine, columns: Sequence[str], classified: Collection[str]) -> str:
    """Keeps a value only if it plainly belongs to one of the table's other columns."""
    tree = next(t for t in engine.parse_as_written(text) if t and not isinstance(t, exp.Semicolon))
    public = {name.lower() for name in columns} - {*classified}
    kept = {id(value) for name, value in _values(tree, columns) if name.lower() in public}
    for node in list(tree.find_all(exp.Literal, *_OTHER_CONSTANTS)):
        if id(node) in kept:
            continue
        if isinstance(node, exp.Literal):
            node.set("this", MASK)
            node.set("is_string", True)
        else:
            node.replace(verbatim(f"'{MASK}'"))
    return tree.sql(engine.dialect.name, comments=False)


def _values(tree: Expression, columns: Sequence[str]) -> Iterator[tuple[str, Expression]]:
    """What a column is compared with or set to, by the column's name."""
    if isinstance(tree, exp.Insert) and isinstance(tree.expression, exp.Values):
        listed = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
        is_renamed = tree.args.get("by_name") or tree.find(exp.TableAlias)
        names = [] if is_renamed else [each.name for each in listed] or columns
        for row in tree.expression.expressions:
            yield from zip(names, row.expressions, strict=False)
    # A query or an alias could give a classified column the name of another.
    elif not tree.find(exp.Select, exp.Values) and not any(
        alias.columns for alias in tree.find_all(exp.TableAlias)
    ):
        for test in tree.find_all(exp.Predicate):
            if isinstance(test.this, exp.Column):
                yield from ((test.this.name, value) for value in test.iter_expressions())
