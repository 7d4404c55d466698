"""One side's query, in words that can be held against the other side's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from contract_guard.checks.data_diff.noise.selects import selects_of
from contract_guard.checks.data_diff.noise.tokens import Nodes, Text, every


class Query:
    def __init__(self, text: Text, other: Text) -> None:
        self.text = text
        self.selects = selects_of(text)
        self._aliases: dict[str, list[Nodes]] = defaultdict(list)
        for item in (item for select in self.selects for item in select.items if item.alias):
            self._aliases[item.alias].append(item.value)
        self._renamed = self._aliases.keys() - {node.name for node in every(other.nodes)}
        self._meanings: dict[str, str] = {}

    def spelled(self, nodes: Nodes) -> str:
        """Without qualifiers, quotes, letter case or a needless `asc`."""
        words = []
        for n, node in enumerate(nodes):
            is_qualifier = node.name and n + 1 < len(nodes) and nodes[n + 1].word == "."
            if is_qualifier or node.word in (".", "asc"):
                continue
            if node.last > node.first:
                words.append(f"{node.word}{self.spelled(node.inside)})")
            else:
                words.append(self.meaning(node.name) or self.text.written([node]))
        return " ".join(words)

    def meaning(self, name: str) -> str:
        """An alias that the other side lacks is replaced by what it stands for."""
        if name in self._renamed and name not in self._meanings:
            self._meanings[name] = name  # An alias may be defined in terms of its own name.
            if len(found := self.definitions(name)) == 1:
                (self._meanings[name],) = found
        return self._meanings.get(name, name)

    def definitions(self, name: str) -> Collection[str]:
        return {self.spelled(value) for value in self._aliases.get(name, ())} - {self.meaning(name)}
