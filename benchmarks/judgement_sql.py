"""Rewrites of a template's text. Each returns None where it finds nothing to rewrite."""

from __future__ import annotations

import re
from collections.abc import Callable
from random import Random

from judgement_oracle import Table

Rewrite = Callable[[str, Random], str | None]
_HIDDEN = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|--[^\n]*|/\*.*?\*/|'[^']*'|\"[^\"]*\"", re.S)
_TERM = r"(?:'_*'|[\w.]+)"
_TEST = rf"[\w.]+ (?:=|<>|!=|>=|<=|<|>) {_TERM}"
_STARTS = r"\b(where|on|when|and|or)(\s+)"
_ENDS = r"(?=\s+(?:and|or|then|group|order|left|join|where)\b|\s*\)|\s*$)"
_KEYWORDS = r"\b(select|from|where|join|group by|order by|as|and|case|when|then|end)\b"


def _masked(text: str) -> str:
    """The same length, with Jinja, comments and the insides of strings hidden."""

    def hide(match: re.Match) -> str:
        size = len(match[0])
        return f"'{'_' * (size - 2)}'" if match[0][0] == "'" else "\0" * size

    return _HIDDEN.sub(hide, text)


def swap(pattern: str, *templates: str, everywhere: bool = False) -> Rewrite:
    """In a template, {1} is the pattern's first group and {n} a small number."""

    def rewrite(text: str, random: Random) -> str | None:
        matches = list(re.finditer(pattern, _masked(text), re.I))
        if not matches:
            return None
        template, n = random.choice(templates), random.randint(1, 9)
        for match in reversed(matches) if everywhere else [random.choice(matches)]:
            groups = [text[slice(*match.span(i))] for i in range(match.re.groups + 1)]
            new = template.format(*groups, n=n, upper=groups[0].upper())
            text = text[: match.start()] + new + text[match.end() :]
        return text

    return rewrite


def _rename(declaration: str, use: str) -> Rewrite:
    def rewrite(text: str, random: Random) -> str | None:
        if not (names := re.findall(declaration, _masked(text), re.I)):
            return None
        pattern = use.replace("NAME", random.choice(names))
        return swap(pattern, "{0}_{n}", everywhere=True)(text, random)

    return rewrite


def _around(*templates: str) -> Rewrite:
    return lambda text, random: random.choice(templates).replace("BODY", text)


def _name_a_ref(text: str, random: Random) -> str | None:
    if not (calls := re.findall(r"\{\{ ((?:ref|source)\([^()]*\)) \}\}", text)):
        return None
    call = random.choice(calls)
    return f"{{% set parent = {call} %}}\n" + text.replace(f"{{{{ {call} }}}}", "{{ parent }}")


def _import_a_ref(text: str, random: Random) -> str | None:
    call = re.search(r"from (\{\{ ref\([^()]*\) \}\})", text)
    if not call or re.search(r"\bwith\b", _masked(text), re.I):
        return None
    columns = random.choice(["*", "*, 1 as unread"]) if "*" not in text.replace("(*)", "") else "*"
    body = text.replace(call[1], "imported", 1)
    return f"with imported as (select {columns} from {call[1]})\n{body}"


# These fit a macro as well as a model.
MUTATIONS: dict[str, Rewrite] = {
    "number": swap(r"(?<![\w.])\d+(\.\d+)?(?![\w.])", "({0} + {n})", "{n}{0}", "({0} * 100)"),
    "comparison": swap(r" (=|<>|!=|>=|<=|<|>) ", " <> ", " < ", " >= ", " > ", " = "),
    "arithmetic": swap(r"(?<!select) [-+*/] (?!from|exclude)", " + ", " - ", " * "),
    "aggregate": swap(r"\b(sum|avg|min|max|median)\(", "max(", "min(", "sum(distinct "),
    "count": swap(r"\bcount\((\*|distinct [\w.]+)\)", "({0} + 1)", "count(distinct 1)"),
    "and to or": swap(r"\band\b", "or", "and not"),
    "join type": swap(r"\b(left |inner )?join\b", "join", "left join", "full join"),
    "text literal": swap(r"(=|then|else) '(_+)'", "{1} '{2}s'", "{1} upper('{2}')"),
    "date part": swap(r"date_trunc\('_+'", "date_trunc('year'", "date_trunc('day'"),
    "dropped condition": swap(_STARTS + _TEST + _ENDS, "{1}{2}true"),
    "dropped default": swap(r"\bcoalesce\(([\w.]+), [\w.']+\)", "{1}"),
    "null test": swap(r"\bis (not )?null\b", "is null", "is not null"),
    "sort order": swap(r"\bdesc\b", "asc"),
    "dropped distinct": swap(r"\bdistinct (?!from)", ""),
}
REFACTORS: dict[str, Rewrite] = {
    "comment": swap(r"\b(select|case|coalesce)\b", "/* note {n} */ {0}", "-- note {n}\n{0}"),
    "Jinja comment": swap(r"\b(select|case|coalesce)\b| [*+] ", "{{# note {n} #}}{0}"),
    "reformatted": swap(r",\s+| (?=[*+] )", "{0}\n        ", "{0}  ", everywhere=True),
    "keyword case": swap(_KEYWORDS, "{upper}", everywhere=True),
    "parentheses": swap(rf"{_STARTS}({_TEST}){_ENDS}", "{1}{2}({3})"),
    "bracketed number": swap(r"(?<= [-+*/>] )\d+(\.\d+)?(?![\w.])", "({0})"),
    "reordered and": swap(rf"{_STARTS}({_TEST})(\s+and\s+)({_TEST}){_ENDS}", "{1}{2}{5}{4}{3}"),
    "flipped equality": swap(rf"{_STARTS}([\w.]+) (=|<>) ({_TERM}){_ENDS}", "{1}{2}{5} {4} {3}"),
    "flipped inequality": swap(rf"{_STARTS}([\w.]+) >(=?) ({_TERM}){_ENDS}", "{1}{2}{5} <{4} {3}"),
    "equality as in": swap(r"([\w.]+) = ('_+')", "{1} in ({2})"),
    "negated test": swap(r"([\w.]+) is not null", "(not ({1} is null))"),
    "coalesce as case": swap(
        r"\bcoalesce\(([\w.]+), ?([\w.]+)\)", "case when {1} is null then {2} else {1} end"
    ),
    "cast spelling": swap(r"(?<![\w.])([\w.]+)::(date|int|double)\b", "cast({1} as {2})"),
    "count(1)": swap(r"\bcount\(\*\)", "count(1)"),
    "sum with a filter": swap(r"\bsum\((\w+)\)(?= as)", "{0} filter (where {1} is not null)"),
    "left outer join": swap(r"\bleft join\b", "left outer join"),
    "where true": swap(r"\bwhere\b", "where true and"),
}
MODEL_REFACTORS: dict[str, Rewrite] = {
    "renamed CTE": _rename(
        r"(?:\bwith|,)\s+(\w+) as \(", r"(?<![\w.])NAME(?= as \(|\.)|(?<=from |join )NAME\b"
    ),
    "renamed alias": _rename(
        r"\b(?:from|join) [\w\0]+ as (\w+)", r"(?<![\w.])NAME(?=\.)|(?<= as )NAME\b(?! as)"
    ),
    "wrapped": _around(
        "with wrapped as (\nBODY\n)\nselect * from wrapped", "select * from (\nBODY\n) as wrapped"
    ),
    "unused CTE": _around("with unused as (select 1 as one)\nselect * from (\nBODY\n)"),
    "ref in a variable": _name_a_ref,
    "import CTE": _import_a_ref,
}


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def column_change(table: Table, random: Random) -> tuple[str, str, str] | None:
    """A column, another value for it of the same type, and a test that picks some rows."""
    filled = [
        (name, kind, values)
        for place, (name, kind) in enumerate(table.types.items())
        if (values := sorted({str(row[place]) for row in table.rows if row[place] is not None}))
        if not {*"[{"} & {*kind, *"".join(values)}
    ]
    if not filled:
        return None
    name, kind, values = random.choice(filled)
    column = f'"{name}"'
    if kind == "VARCHAR":
        options = [f"{column} || ' '", f"upper({column})", f"left({column}, 2)"]
    elif kind == "BOOLEAN":
        options = [f"not {column}"]
    elif kind.startswith(("DATE", "TIMESTAMP")):
        options = [f"{column} + interval {random.randint(1, 3)} day"]
    elif "INT" in kind:
        options = [f"{column} * 100", f"{column} + 1", f"-{column}"]
    else:
        options = [f"{column} * 100", f"{column} + 0.01", f"round({column})", f"{column} * 1.0001"]
    value = f"try_cast({random.choice(options)} as {kind})"
    return column, value, f"{column} = {literal(random.choice(values))}"


def mutate_output(text: str, table: Table, random: Random) -> tuple[str, str] | None:
    """The kind of edit, and the model inside a query that alters its result."""
    if not (change := column_change(table, random)):
        return None
    column, value, test = change
    body = f"from (\n{text}\n) as original"
    options = {
        "changed column": f"select * replace ({value} as {column}) {body}",
        "changed value": f"select * replace (if({test}, {value}, {column}) as {column}) {body}",
        "nulled value": f"select * replace (if({test}, null, {column}) as {column}) {body}",
        "added filter": f"select * {body} where ({test}) is not true",
        "repeated rows": f"select original.* {body}, range(2) as copies (n) where n = 0 or {test}",
    }
    return random.choice(sorted(options.items()))


def refactor_output(text: str, table: Table, random: Random) -> tuple[str, str] | None:
    if not (columns := [f'"{name}"' for name in table.types]):
        return None
    body, listed, one = f"from (\n{text}\n) as original", ", ".join(columns), random.choice(columns)
    options = {
        "listed columns": f"select {listed} {body}",
        "unread column": f"with wider as (select *, 1 as unread {body}) select {listed} from wider",
        "filter that keeps all": f"select * {body} where {one} is null or {one} is not null",
        "sorted": f"select * {body} order by {one}",
    }
    return random.choice(sorted(options.items()))
