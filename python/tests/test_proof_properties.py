"""Whatever the proof accepts, DuckDB must confirm, on generated queries, edits and rows.

A query is written from two streams of choices. `shape` decides what it means, and `style` decides
how it is spelled. A harmless edit has another style. A harmful one changes one choice of the
shape, or has a careless style that reuses names, drops qualifiers and forgets parentheses.
"""

import re
from collections import Counter
from random import Random

import duckdb
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from contract_guard.sql.parsing import UnreadableSqlError
from contract_guard.sql.proof import meaning_of, table_meaning
from contract_guard.warehouse.registry import dialect_of

TABLES = {"t": ["a", "b", "c"], "u": ["a", "d"]}
NAMES = ["a", "b", "c", "d", "x", "y", "t", "u", "A"]
UNREAD = ["1", "null", "{} + 1", "sum({}) over ()"]
UNREAD_WITH_EFFECTS = ["count(*)", "unnest([1, 2])", "(select sum({}))", "product({})"]
NUMBERS = ["{} + {}", "{} - {}", "{} * {}", "{} % nullif({}, 0)", "coalesce({}, {})", "{} & {}"]
NUMBERS += ["greatest({}, {})", "- {} + {}", "{} :: bigint + {}", "gcd({}, {})"]
TESTS = ["{} is distinct from {}", "{} in ({}, 1)", "{} between {} and 2", "{} + {} is null"]
COMPARISONS = ["=", "<>", "<", ">="]


class Writer:
    def __init__(self, shape, style, slip=None, is_careless=False):
        self.shape, self.style = Random(shape), Random(style)
        self.slip, self.is_careless = slip, is_careless
        self.choices, self.names, self.ctes, self.parents = 0, 0, [], {}

    def pick(self, options):
        self.choices += 1
        index = int(self.shape.random() * len(options)) + (self.choices == self.slip)
        return options[index % len(options)]

    def maybe(self, chance=0.5):
        return self.style.random() < chance

    def blunders(self, chance=0.15):
        return self.is_careless and self.maybe(chance)

    def name(self):
        self.names += 1
        fresh = f"{self.style.choice('klm')}{self.names}"
        return self.style.choice(NAMES) if self.blunders(0.5) else fresh

    def mixed(self, parts):
        return self.style.sample(parts, len(parts))

    def wrapped(self, text):
        return text if self.blunders() else f"(({text}))" if self.maybe(0.1) else f"({text})"

    def column(self, columns):
        table, name = self.pick(columns)
        is_unique = [other for _, other in columns].count(name) == 1
        return name if (is_unique and self.maybe()) or self.blunders() else f"{table}.{name}"

    def number(self, columns, depth=2):
        kind = self.pick(["column"] * 5 + ["literal"] + ["operator"] * 2 * depth + ["case"] * depth)
        if kind == "column":
            return self.column(columns)
        if kind == "literal":
            return self.pick(["0", "1", "2", "1.0"])
        left, right = self.number(columns, depth - 1), self.number(columns, depth - 1)
        if kind == "case":
            return f"case when {self.test(columns, 0)} then {left} else {right} end"
        return self.wrapped(self.pick(NUMBERS).format(left, right))

    def test(self, columns, depth=1):
        kind = self.pick(["compare"] * 3 + ["other"] + ["and", "or", "not", "exists"] * depth)
        if kind in ("and", "or"):
            terms = [self.test(columns, depth - 1) for _ in range(self.pick([2, 3]))]
            return self.wrapped(f" {kind} ".join(self.mixed(terms)))
        if kind == "not":
            return self.wrapped(f"not {self.test(columns, depth - 1)}")
        if kind == "exists":
            alias = self.name()
            inner = self.test([*columns, (alias, "a"), (alias, "d")], 0)
            return f"exists (select 1 from u as {alias} where {inner})"
        left, right = self.number(columns, 1), self.number(columns, 0)
        if kind == "other":
            return self.wrapped(self.pick(TESTS).format(left, right))
        operator = self.pick(COMPARISONS)
        sides = self.mixed([left, right]) if operator in ("=", "<>") else [left, right]
        return self.wrapped(f" {operator} ".join(sides))

    def source(self, depth):
        kind, alias = self.pick(["t", "u"] + ["query", "query", "model"] * depth), self.name()
        if kind in TABLES:
            rows, names = kind, TABLES[kind]
        elif kind == "model":
            names, outer, self.ctes = [self.name(), self.name()], self.ctes, []
            query = self.model(names, depth - 1)
            rows, self.ctes = f"model_{len(self.parents)}", outer
            self.parents[rows] = query
        else:
            names = [self.name(), self.name()]
            rows = self.defined(self.query(names, depth - 1))
        if self.maybe(0.2):
            rows = self.defined(f"select * from {rows} as {self.name()}")
        return f"{rows} as {alias}", [(alias, name) for name in names]

    def defined(self, query):
        if self.maybe():
            return f"({query})"
        self.ctes.append(f"{(name := self.name())} as ({query})")
        return name

    def sources(self, depth):
        text, columns = self.source(depth)
        for _ in range(self.pick([0, 0, 0, 1, 1, 2])):
            right, more = self.source(max(depth - 1, 0))
            columns = columns + more
            kind = self.style.choice(
                self.pick([["", "inner"], ["left", "left outer"], ["right"], ["full"], ["cross"]])
            )
            is_using = self.pick([False, False, True]) and [n for _, n in columns].count("a") == 2
            sides = [self.pick(columns[: -len(more)]), self.pick(more)]
            on = " = ".join(self.mixed([n if self.blunders() else f"{t}.{n}" for t, n in sides]))
            condition = "using (a)" if is_using and more[0][1] == "a" else f"on {on}"
            text += f" {kind} join {right} {'' if kind == 'cross' else condition}"
        return text, columns

    def select(self, names, depth, by_position=False):
        rows, columns = self.sources(depth)
        kind = self.pick(["plain"] * 3 + ["distinct", "group", "group", "window", "top", "total"])
        first, second = self.number(columns), self.number(columns)
        where = [self.test(columns) for _ in range(self.pick([0, 0, 1, 2]))]
        where += [self.style.choice(["true", "1 = 1"])] * self.maybe(0.2)
        if kind in ("group", "top"):
            first = self.pick(["{}", "abs({})"]).format(self.column(columns))
        if kind in ("group", "total", "window"):
            second = f"{self.pick(['sum', 'max', 'count'])}({second})"
        if kind == "total":
            first = f"min({first})"
        if kind == "window":
            second += f" over ({self.pick(['partition', 'order'])} by {self.column(columns)})"
        items = [f"{first} as {names[0]}", f"{second} as {names[1]}"]
        listed = list(items)
        if (kind in ("plain", "window") and not by_position and self.maybe(0.3)) or self.blunders():
            extra = self.style.choice(UNREAD + UNREAD_WITH_EFFECTS * self.is_careless)
            listed.append(f"{extra.format('.'.join(columns[0]))} as {self.name()}")
        if not by_position or self.blunders():
            listed = self.mixed(listed)
        keys = [
            self.style.choice([str(listed.index(item) + 1), name, value])
            for item, name, value in zip(items, names, (first, second), strict=True)
        ]
        text = f"select {'distinct ' * (kind == 'distinct')}{', '.join(listed)} from {rows}"
        text += f" where {' and '.join(self.mixed(where))}" if where else ""
        if kind == "group":
            text += " group by " + self.pick(["{}"] * 6 + ["all", "rollup ({})"]).format(keys[0])
        if kind in ("group", "window") and self.pick([False, True]):
            value = self.pick([second, names[1], first])
            text += f" {'having' if kind == 'group' else 'qualify'} {value} > 0"
        if kind == "top":
            # Ordered by both columns, so that no tie decides which rows remain.
            last = listed.index(items[1]) + 1
            text += f" order by {keys[0]} {self.pick(['', 'desc', 'nulls first'])}, {last}"
            text += f", {listed.index(items[0]) + 1} limit {self.pick([1, 2])}"
        return text

    def query(self, names, depth):
        operator = self.pick([None] * 12 + ["union all", "union", "except", "intersect"])
        if operator is None:
            return self.select(names, depth)
        branches = (f"({self.select(names, max(depth - 1, 0), True)})" for _ in range(2))
        return f" {operator} ".join(branches)

    def model(self, names=("x", "y"), depth=1):
        body = self.query(names, depth)
        self.ctes += [f"{self.name()} as (select 1 as one)"] * self.maybe(0.1)
        text = f"with {', '.join(self.ctes)}\n{body}" if self.ctes else body
        keywords = r"\b(select|from|where|join|on|and|sum|as|case|group by)\b"
        return re.sub(keywords, lambda word: word[0].upper(), text) if self.maybe() else text


def project(depth, *arguments):
    """The queries of some models, each after its parents."""
    writer = Writer(*arguments)
    last = writer.model(depth=depth)
    return {**writer.parents, "result": last}


def proof_of(models, knows_columns, engine="duckdb"):
    found = {n: table_meaning(n, names if knows_columns else None) for n, names in TABLES.items()}

    def tables(name):
        return found.get(name[0]) or table_meaning(name[0], None)

    try:
        for name, query in models.items():
            found[name] = meaning_of(query, dialect_of(engine), tables)
    except UnreadableSqlError:
        return None
    return found["result"]


def rows_of(connection, models, names):
    """The types and the bag of rows, or None if DuckDB refuses a query."""
    try:
        for name, query in models.items():
            connection.execute(f"create or replace table {name} as {query}")
        result = connection.sql(f"select {', '.join(names)} from result")
        return [str(kind) for kind in result.types], Counter(result.fetchall())
    except duckdb.Error:
        return None


def load(connection, rows):
    for name, columns in TABLES.items():
        connection.execute(f"create or replace table {name} ({' int, '.join(columns)} int)")
        for row in rows[name]:
            connection.execute(
                f"insert into {name} values {row[: len(columns)]}".replace("None", "null")
            )


def compare(connection, old, new, rows, knows_columns):
    """Fails on a wrong proof. Otherwise says what came of the pair."""
    before, after = proof_of(old, knows_columns), proof_of(new, knows_columns)
    kept = [n for n in (["x", "y"], ["x"], ["y"]) if before and after and after.keeps(before, n)]
    if not kept:
        return "not proven"
    load(connection, rows)
    results = [rows_of(connection, models, kept[0]) for models in (old, new)]
    if None in results:
        return "does not run"
    assert results[0] == results[1], f"{old}\n{new}\n{rows}"
    return "proven" if len(kept[0]) == 2 else "partly proven"


ROW = st.tuples(*[st.sampled_from([0, 1, 2, 3, None])] * 3)
ROWS = st.lists(ROW, max_size=4).map(lambda rows: rows + rows[:1])
DATA = st.fixed_dictionaries(dict.fromkeys(TABLES, ROWS))


def campaign(edit, examples, knows_columns=True):
    outcomes = Counter()

    @settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True), DATA)
    def run(random, rows):
        shape, depth = random.random(), random.choice([0, 1, 1, 2])
        old, new = (project(depth, shape, *choices) for choices in edit(random))
        outcomes[compare(connection, old, new, rows, knows_columns)] += 1

    with duckdb.connect(config={"threads": 1}) as connection:
        run()
    return outcomes


def restyled(random):
    return (random.random(),), (random.random(),)


def slipped(random):
    return (random.random(),), (random.random(), random.randint(1, 25))


def careless(random):
    return (random.random(), None, random.random() < 0.5), (random.random(), None, True)


def test_most_harmless_edits_are_proven():
    outcomes = campaign(restyled, 40)
    assert outcomes["proven"] >= 0.6 * outcomes.total()


def test_harmless_edits_are_proven_without_the_columns_of_the_tables():
    outcomes = campaign(restyled, 30, knows_columns=False)
    assert outcomes["proven"] >= 0.2 * outcomes.total()


def test_a_changed_meaning_is_not_proven():
    assert campaign(slipped, 60)["not proven"]


def test_careless_names_and_parentheses_are_proven_only_where_they_do_no_harm():
    outcomes = campaign(careless, 80)
    assert outcomes["proven"]
    assert outcomes["not proven"]
