"""Which of a project's macros a template can reach, found by name.

This names an edit, and groups the models that share it. It never shows that a model is unchanged:
only equal inputs or equal statements do.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from contract_guard.core.digests import canonical, digest
from contract_guard.manifest import normal_form
from contract_guard.sql.dialect import Dialect

_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_STRING = re.compile(r"\"[^\"\n]*\"|'[^'\n]*'")
_CALLED = re.compile(
    r"(?:(?<![\w.|])(?<!\| )|(?<=dbt\.)|(?<=adapter\.))(\w+)\s*\(|dispatch\(\s*['\"](\w+)"
)
# The adapter's Python calls these itself.
_CALLED_BY_THE_ADAPTER = ("alter_column_type", "get_columns_in_relation", "drop_relation")
_ANY = "*"


@dataclass(frozen=True)
class ProjectCode:
    """The code that any model may run: every macro of the project and of its packages."""

    macros: Mapping[str, str]
    dispatch: Sequence[Mapping[str, Any]]
    """The project's `dispatch` config."""

    @cached_property
    def index(self) -> dict[str, Any]:
        """As the ledger stores it, with each macro under its digest."""
        keys = {name: digest(canonical(source)) for name, source in self.macros.items()}
        return {"macros": keys, "dispatch": self.dispatch}

    @cached_property
    def key(self) -> str:
        return digest(canonical(self.index))


class MacroIndex:
    def __init__(
        self,
        code: ProjectCode,
        built_in: Mapping[str, str],
        adapters: Sequence[str],
        dialect: Dialect,
    ) -> None:
        """`built_in` are dbt's own macros, through which a template can reach an override."""
        self._code = code
        self._built_in = built_in
        self._adapters = (*adapters, "default")
        self._dialect = dialect
        self._packages = {"dbt", "builtins", *(name.split(".")[1] for name in code.macros)}
        self._names: dict[str, frozenset[str]] = {}
        self._reached: dict[object, list[str]] = {}
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for macro_id in (*code.macros, *built_in):
            name = macro_id.split(".", 2)[2]
            prefix, _, dispatched = name.partition("__")
            for each in (name, dispatched) if prefix in self._adapters else (name,):
                self._by_name[each].append(macro_id)

    def of_templates(self, sources: Iterable[str]) -> list[str]:
        names = {name for source in sources for name in self._names_in(source)}
        return self._closure(frozenset(names & {_ANY, *self._by_name}), None)

    def of_materialization(
        self, materialized: str, strategy: str | None, packages: Iterable[str]
    ) -> list[str]:
        """Those that dbt's macros call in place of their own. `packages` are searched first."""
        names = {f"materialization_{materialized}_{adapter}" for adapter in self._adapters}
        if materialized == "incremental":
            names.add(f"get_incremental_{(strategy or 'default').replace('+', '_')}_sql")
        elif materialized == "snapshot":
            names.add(f"snapshot_{strategy}_strategy")
        searched = (e["search_order"] for e in self._code.dispatch if e["macro_namespace"] == "dbt")
        visible = frozenset([*packages, *(name for order in searched for name in order)])
        return self._closure(frozenset([*names, *_CALLED_BY_THE_ADAPTER]), visible)

    def _closure(self, names: frozenset[str], visible: frozenset[str] | None) -> list[str]:
        """dbt's macros see only the `visible` packages, or all for None."""
        if (names, visible) not in self._reached:
            found: set[str] = set()
            waiting = [(name, visible) for name in names]
            seen = set(waiting)
            while waiting:
                name, among = waiting.pop()
                if name == _ANY:
                    found = {*self._code.macros}
                    break
                for macro_id in self._by_name.get(name, ()):
                    is_own = macro_id in self._code.macros
                    is_seen = among is None or macro_id.split(".")[1] in among
                    if is_own and not (is_seen or name.startswith("materialization_")):
                        continue
                    found |= {macro_id} if is_own else set()
                    further = {(n, None if is_own else visible) for n in self._called_by(macro_id)}
                    waiting += further - seen
                    seen |= further
            self._reached[names, visible] = sorted(found)
        return self._reached[names, visible]

    def _called_by(self, macro_id: str) -> frozenset[str]:
        if macro_id not in self._names:
            if macro_id in self._built_in:
                tags = _STRING.sub(_blanked, " ".join(_TAG.findall(self._built_in[macro_id])))
                names = (called or dispatched for called, dispatched in _CALLED.findall(tags))
                self._names[macro_id] = frozenset(names)
            else:
                self._names[macro_id] = frozenset(self._names_in(self._code.macros[macro_id]))
        return self._names[macro_id]

    def _names_in(self, source: str) -> Iterator[str]:
        """With `_ANY` if it computes a macro's name."""
        for tag in normal_form.of_template(source, self._dialect).tags:
            texts = ["", *(text for _, text in tag), "", "", ""]
            for index, (kind, text) in enumerate(tag):
                before, after = texts[index], texts[index + 2 : index + 5]
                if kind == "string":
                    yield from re.findall(r"\w+", text)
                elif kind == "name":
                    yield _ANY if self._computes_a_name(before, text, after) else text

    def _computes_a_name(self, before: str, name: str, after: Sequence[str]) -> bool:
        if name == "dispatch":
            is_written_out = after[1][:1] in "'\"" and after[2] in (",", ")")
            return after[0] != "(" or not (is_written_out or after[1] == "macro_name")
        if name in self._packages and before != ".":
            return after[0] in ("[", "|") or after[:2] == [".", "get"]
        return name == "context" or (name == "render" and before != ".")


def _blanked(string: re.Match[str]) -> str:
    """A message may mention a macro that it does not call."""
    return "''" if " " in string[0] else string[0]
