"""Draws seeded edits through each channel. An id such as m12 or r7 always gives the same edit."""

from __future__ import annotations

import csv
import difflib
import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import judgement_sql as sql
from judgement_copies import Replacement
from judgement_planted import FUNCTION, KIT
from judgement_subject import Subject

CHANNELS = {"sql": 50, "macro": 15, "package": 8, "seed": 8, "var": 5, "config": 7, "hook": 7}
PROJECT_FILE = "dbt_project.yml"
_KIT_FILE = f"dbt_packages/{KIT}/{PROJECT_FILE}"
_DIVISION = "set global integer_division = true"
_INCREMENTAL_MUTATIONS = (
    ("merge key", "unique_key='id'", "unique_key='kind'"),
    ("merge key", "unique_key='id'", "unique_key=['id', 'loaded_on']"),
    ("merge key", "unique_key='id', ", ""),
    ("strategy", "'delete+insert'", "'append'"),
    ("predicates", "unique_key=", "incremental_predicates=['1 = 0'], unique_key="),
    ("materialization", "'incremental'", "'table'"),
)
_INCREMENTAL_REFACTORS = (
    ("merge key as a list", "unique_key='id'", "unique_key=['id']"),
    ("default spelled out", "unique_key=", "on_schema_change='ignore', unique_key="),
)


@dataclass(frozen=True)
class Edit:
    kind: str
    replacements: tuple[Replacement, ...]
    reach: frozenset[str]
    """The nodes to build."""
    is_global: bool = False
    """It can reach any model. It gets a build to itself, of a sample of the models."""
    id: str = ""
    channel: str = ""

    @property
    def is_refactor(self) -> bool:
        return self.id.startswith("r")

    def diff(self) -> str:
        return "\n".join(
            line
            for each in self.replacements
            for line in difflib.unified_diff(
                each.old.splitlines(), each.new.splitlines(), each.path, each.path, n=1, lineterm=""
            )
        )


class Editor:
    def __init__(self, subject: Subject, seed: int) -> None:
        self.subject, self.seed = subject, seed
        self.random, self.is_refactor = Random(), False
        nodes = subject.nodes
        self.models = [id for id in nodes if nodes[id].original_file_path.endswith(".sql")]
        self.seeds = [id for id in nodes if nodes[id].resource_type == "seed"]
        self.marts = [id for id in self.models if nodes[id].name.startswith("planted_mart")]
        self.reaches = {id: subject.reach([id]) for id in nodes}
        self.macro_users, self.var_users = _users(subject)
        for users in (self.macro_users, self.var_users):
            self.reaches |= {name: subject.reach(ids) for name, ids in users.items()}

    def draw(self, id: str) -> Edit:
        self.random, self.is_refactor = Random(f"{self.seed} {id}"), id.startswith("r")
        (channel,) = self.random.choices(list(CHANNELS), list(CHANNELS.values()))
        makers: dict[str, list[Callable[[], Edit | None]]] = {
            "sql": [self._model_text] * 8 + [self._model_output],
            "macro": [self._own_macro] * 14 + [self._new_macro] * 3 + [self._dbt_override],
            "package": [self._package_macro] * 9 + [self._package_override],
            "seed": [self._seed],
            "var": [self._var],
            "config": [self._config, self._incremental_config],
            "hook": [self._model_hook] * 4 + [self._run_hook],
        }
        # Many rewrites fit few templates, so the maker is chosen first and then tried repeatedly.
        while True:
            make = self.random.choice(makers[channel])
            for _ in range(5):
                if (edit := make()) and any(each.old != each.new for each in edit.replacements):
                    return replace(edit, id=id, channel=channel)

    def _pick(self, names: Iterable[str]) -> str:
        """Favours those with less downstream, which cost less to build."""
        names = sorted(names)
        return self.random.choices(names, [1 / len(self.reaches[name]) for name in names])[0]

    def _either(self, mutations: Sequence[Any], refactors: Sequence[Any]) -> Any:
        return self.random.choice(refactors if self.is_refactor else mutations)

    def _file(self, id: str) -> tuple[str, str]:
        path = self.subject.file(self.subject.nodes[id])
        return path, self.subject.text(path)

    def _rewritten(self, id: str, kind: str, new: str) -> Edit:
        return Edit(kind, (Replacement(*self._file(id), new),), self.reaches[id])

    def _rewrite(self, text: str, refactors: dict[str, sql.Rewrite]) -> tuple[str, str] | None:
        rewrites = list((refactors if self.is_refactor else sql.MUTATIONS).items())
        for kind, rewrite in self.random.sample(rewrites, len(rewrites)):
            if (new := rewrite(text, self.random)) and new != text:
                return kind, new
        return None

    def _model_text(self) -> Edit | None:
        id = self._pick(self.models)
        found = self._rewrite(self._file(id)[1], sql.REFACTORS | sql.MODEL_REFACTORS)
        return found and self._rewritten(id, *found)

    def _model_output(self) -> Edit | None:
        id = self._pick(self.subject.stored(self.models))
        rewrite = sql.refactor_output if self.is_refactor else sql.mutate_output
        found = rewrite(self._file(id)[1], self.subject.expected[id], self.random)
        return found and self._rewritten(id, *found)

    def _macro(self, *, is_own: bool, prefix: str = "") -> Any:
        macros = self.subject.manifest.macros
        return macros[
            self._pick(
                id
                for id in self.macro_users
                if (macros[id].package_name == self.subject.name) == is_own
                if macros[id].name.startswith(prefix)
            )
        ]

    def _macro_edit(self, *, is_own: bool) -> Edit | None:
        macro = self._macro(is_own=is_own)
        path, old = self.subject.file(macro), macro.macro_sql
        if old not in self.subject.text(path):
            return None
        found = self._rewrite(old, sql.REFACTORS)
        if self.is_refactor and (not found or self.random.random() < 0.2):
            found = "unused variable", old.replace("%}", "%}{% set unused = 1 %}", 1)
        if not found:
            return None
        roles = {"planted_batch": "in is_incremental()", "get_incremental": "in a strategy"}
        kind = " ".join([found[0], *(roles[key] for key in roles if macro.name.startswith(key))])
        return Edit(kind, (Replacement(path, old, found[1]),), self.reaches[macro.unique_id])

    def _own_macro(self) -> Edit | None:
        return self._macro_edit(is_own=True)

    def _package_macro(self) -> Edit | None:
        return self._macro_edit(is_own=False)

    def _dispatched(self, *, is_own: bool) -> Edit | None:
        macro = self._macro(is_own=is_own, prefix="default__")
        text, name = macro.macro_sql, macro.name.replace("default__", "duckdb__")
        if not self.is_refactor:
            if not (found := self._rewrite(text, {})):
                return None
            text = found[1]
        added = Replacement(self.subject.file(macro), "", f"\n{text.replace(macro.name, name, 1)}")
        return Edit("new duckdb__ variant", (added,), self.reaches[macro.unique_id])

    def _package_override(self) -> Edit | None:
        return self._dispatched(is_own=False)

    def _new_macro(self) -> Edit | None:
        if not self.is_refactor or self.random.random() < 0.5:
            return self._dispatched(is_own=True)
        macro = self._macro(is_own=True)
        text = f"\n{{% macro unused_{self.random.randrange(10**6)}(x) %}}x * 100{{% endmacro %}}"
        added = Replacement(self.subject.file(macro), "", text)
        return Edit("unused macro", (added,), self.reaches[macro.unique_id])

    def _global(self, kind: str, replacement: Replacement, *roots: str) -> Edit:
        leaves = [id for id in self.models if len(self.reaches[id]) == 1]
        reach = self.subject.reach([*roots, *self.random.sample(leaves, 2)])
        return Edit(kind, (replacement,), reach, is_global=True)

    def _dbt_override(self) -> Edit:
        """Of a macro that dbt's table materialization calls."""
        mart, factor = self.random.choice(self.marts), self.random.randint(2, 100)
        scaled = f"'select * replace (events * {factor} as events) from (' ~ code ~ ')'"
        code = self._either([f"{scaled} if 'planted_mart' in model.name else code"], ["code"])
        name = self.random.choice(["duckdb__create_table_as", "create_table_as"])
        text = (
            f"\n{{% macro {name}(temporary, relation, code, language='sql') %}}"
            f"{{{{ dbt.{name}(temporary, relation, {code}, language) }}}}{{% endmacro %}}"
        )
        path = self.subject.file(self._macro(is_own=True, prefix="planted_net"))
        return self._global(f"override of {name}", Replacement(path, "", text), mart)

    def _seed(self) -> Edit | None:
        id = self._pick(id for id in self.seeds if len(self.reaches[id]) > 1)
        header, *rows = filter(None, csv.reader(io.StringIO(self._file(id)[1])))
        if len(rows) < 2:
            return None
        kind = self._either(
            ["changed cell"] * 4 + ["dropped row", "repeated row"],
            ["reordered rows"] * 3 + ["quoted cells"],
        )
        row, place = self.random.choice(rows), self.random.randrange(len(header))
        if kind == "changed cell" and re.fullmatch(r"[\d.]*\d", row[place]):
            row[place] = row[place][:-1] + str(self.random.randrange(10))
        elif kind == "changed cell":
            row[place] = self.random.choice(rows)[place]
        elif kind == "dropped row":
            rows.remove(row)
        elif kind == "repeated row":
            rows.append(row)
        elif kind == "reordered rows":
            self.random.shuffle(rows)
        quoting = csv.QUOTE_ALL if kind == "quoted cells" else csv.QUOTE_MINIMAL
        csv.writer(out := io.StringIO(), quoting=quoting, lineterminator="\n").writerows(
            [header, *rows]
        )
        if kind != "quoted cells" and [header, *rows] == list(
            filter(None, csv.reader(io.StringIO(self._file(id)[1])))
        ):
            return None
        return self._rewritten(id, kind, out.getvalue())

    def _var(self) -> Edit | None:
        name, settings = self._pick(self.var_users), self.subject.text(PROJECT_FILE)
        if line := re.search(rf" {name}: (\d+)\n", settings):
            n, old = int(line[1]), line[0]
            kind, value = self._either(
                [("changed value", n + self.random.randint(-3, 6))],
                [
                    ("quoted value", f"'{n}'"),
                    ("value as a sum", f"({n - 1} + 1)"),
                    ("unused var", f"{n}\n{_indent(settings, line)}unused_{name}: 1"),
                ],
            )
            change = Replacement(PROJECT_FILE, old, f" {name}: {value}\n")
            return Edit(kind, (change,), self.reaches[name])
        default = re.search(rf"var\(.{name}., ?(true|false)\)", _code(self.subject), re.I)
        if not default or f" {name}:" in settings:
            return None
        kind, flips = self._either([("flipped switch", True)], [("default spelled out", False)])
        value = json.dumps((default[1].lower() == "true") != flips)
        change = Replacement(PROJECT_FILE, "\nvars:\n", f"\nvars:\n  {name}: {value}\n")
        # A switch may also enable or disable nodes, so it shares no build.
        return Edit(kind, (change,), self.reaches[name], is_global=True)

    def _configured(self, id: str, kind: str, setting: str) -> Edit:
        return self._rewritten(id, kind, f"{self._file(id)[1]}\n{{{{ config({setting}) }}}}\n")

    def _tables(self) -> list[str]:
        return [id for id in self.models if self.subject.nodes[id].config.materialized == "table"]

    def _config(self) -> Edit | None:
        if not self.is_refactor:
            id = self._pick(id for id in self._tables() if " / " in self._file(id)[1])
            edit = self._configured(id, "sql_header", "sql_header='set integer_division = true;'")
            return replace(edit, is_global=True)
        settings = ["tags=['daily']", "meta={'reviewed': true}", "docs={'show': false}"]
        setting = self.random.choice([*settings, "materialized='view'"])
        return self._configured(self._pick(self._tables()), setting.partition("=")[0], setting)

    def _incremental_config(self) -> Edit | None:
        id = self._pick(id for id in self.models if ".planted_log" in id)
        kind, old, new = self._either(_INCREMENTAL_MUTATIONS, _INCREMENTAL_REFACTORS)
        return self._rewritten(id, kind, self._file(id)[1].replace(old, new))

    def _model_hook(self) -> Edit | None:
        id = self._pick(self._tables())
        if not (change := sql.column_change(self.subject.expected[id], self.random)):
            return None
        column, value, test = change
        when, statement = self._either(
            [
                ("post", f"update {{{{ this }}}} set {column} = {value}"),
                ("post", f"update {{{{ this }}}} set {column} = {value} where {test}"),
                ("post", f"delete from {{{{ this }}}} where {test}"),
                ("post", f"insert into {{{{ this }}}} from {{{{ this }}}} where {test}"),
            ],
            [
                ("post", "analyze {{ this }}"),
                ("post", "comment on table {{ this }} is 'Built nightly'"),
                ("post", "select count(*) from {{ this }}"),
                ("pre", "{{ log('Building ' ~ this) }}"),
            ],
        )
        verb = re.search(r"\w+", statement)[0]
        return self._configured(id, f"{when}-hook: {verb}", f"{when}_hook={json.dumps(statement)}")

    def _run_hook(self) -> Edit:
        digits = self.random.choice([0, 1, -1])
        kind, statement = self._either(
            [
                ("setting", _DIVISION),
                ("function", FUNCTION.replace("2)", f"{digits})")),
                ("function", FUNCTION.replace("(x, 2)", "(x * 100, 2)")),
            ],
            [("select", "select 1"), ("log", "{{ log('Starting') }}"), ("analyze", "analyze")],
        )
        if kind == "function":
            change = Replacement(_KIT_FILE, FUNCTION, statement)
        elif "on-run-start" in self.subject.text(PROJECT_FILE):
            change = Replacement(_KIT_FILE, "", f"- {json.dumps(statement)}\n")
        else:
            change = Replacement(PROJECT_FILE, "", f"\non-run-start: {json.dumps(statement)}\n")
        return self._global(f"on-run-start: {kind}", change, self.marts[0])


def _indent(text: str, line: re.Match) -> str:
    return text[text.rfind("\n", 0, line.start()) + 1 : line.start() + 1]


def _code(subject: Subject) -> str:
    macros = [macro.macro_sql for macro in subject.manifest.macros.values()]
    return "\n".join([*(node.raw_code for node in subject.nodes.values()), *macros])


def _users(subject: Subject) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """The models that use each macro and var. By name, since dbt's own lists miss some calls."""
    named = defaultdict(list)
    for macro in subject.manifest.macros.values():
        is_callable = not re.match(r"(?!default__|duckdb__)[a-z]+__", macro.name)
        if is_callable and macro.package_name not in ("dbt", "dbt_duckdb"):
            named[re.sub(r"^(default|duckdb)__", "", macro.name)].append(macro)
    macro_users, var_users = defaultdict(set), defaultdict(set)
    for id, node in subject.nodes.items():
        waiting = [node.raw_code, f"get_incremental_{node.config.incremental_strategy}_sql("]
        while waiting:
            text = waiting.pop()
            for name in re.findall(r"var\(['\"](\w+)", text):
                var_users[name].add(id)
            for macro in (m for name in re.findall(r"(\w+)\(", text) for m in named.get(name, ())):
                if id not in macro_users[macro.unique_id]:
                    macro_users[macro.unique_id].add(id)
                    waiting.append(macro.macro_sql)
    return macro_users, var_users
