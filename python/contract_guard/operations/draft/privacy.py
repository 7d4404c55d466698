"""Finds the columns whose values must not be shown."""

from __future__ import annotations

from collections.abc import Iterator

from contract_guard.contracts.odcs import is_classified
from contract_guard.core import yaml_tree
from contract_guard.core.types import row_type
from contract_guard.manifest.documentation import classification_of, documented
from contract_guard.manifest.project import Asset, Project
from contract_guard.operations.draft.selection import Selection
from contract_guard.operations.draft.shapes import Shapes
from contract_guard.operations.draft.sketch import Column, Sketch

_WHOLE_TABLE = ""


class Privacy:
    def __init__(self, selection: Selection, shapes: Shapes) -> None:
        self._selection = selection
        self._shapes = shapes
        self._labels: dict[str, dict[str, str]] = {}

    def classify(self, sketch: Sketch) -> None:
        """A column without a label takes its table's, or that of a same-named column upstream."""
        own = self._labels_of(sketch.asset)
        inherited = {
            n: label
            for a in self._classified_ancestors(sketch.asset)
            for n, label in self._classified(a)
        }

        def mark(column: Column) -> None:
            name = ".".join(column.path).lower()
            column.classification = own.get(name) or inherited.get(name)
            if len(column.path) == 1:
                column.classification = column.classification or own.get(_WHOLE_TABLE)
            for member in (column.item or column).members:
                mark(member)

        for column in sketch.columns:
            mark(column)

    def may_show(self, asset: Asset, column: Column) -> bool:
        """Downstream of classified data, a column with a new name may be a classified one."""
        if column.classification:
            return not is_classified(column.classification)
        project, name = self._selection.project, column.path[0]
        holders = self._classified_ancestors(asset)
        # Only an ancestor with no classified data upstream shows that a column is safe.
        first = (h for h in holders if not {*holders} & {*_ancestors(project, h)})
        return not holders or any(
            row_type(rows.shape).member(name) is not None
            for holder in first
            if _WHOLE_TABLE not in dict(self._classified(holder))
            and (rows := self._shapes.table(holder))
        )

    def _classified_ancestors(self, asset: Asset) -> list[Asset]:
        """The ancestors that have classified columns."""
        ancestors = _ancestors(self._selection.project, asset)
        return [ancestor for ancestor in ancestors if any(self._classified(ancestor))]

    def _classified(self, asset: Asset) -> Iterator[tuple[str, str]]:
        return (pair for pair in self._labels_of(asset).items() if is_classified(pair[1]))

    def _labels_of(self, asset: Asset) -> dict[str, str]:
        if asset.id not in self._labels:
            labels = {name: classification_of(e) for name, e in documented(asset).items()}
            labels[_WHOLE_TABLE] = classification_of(asset.node, asset.meta)
            labels |= dict(self._contracted(asset))
            self._labels[asset.id] = {name: label for name, label in labels.items() if label}
        return self._labels[asset.id]

    def _contracted(self, asset: Asset) -> Iterator[tuple[str, str]]:
        """A contract keeps only whether a field is classified, so its file gives the label."""
        contract = self._selection.contracts.get(asset.id)
        if contract is None or not contract.has_classified_fields:
            return
        file = contract.location.file
        text = yaml_tree.read_text(self._selection.directory / file, file)
        by_line = dict(_labels_by_line(yaml_tree.parse(text, file)))
        for field in contract.all_fields():
            if field.classified:
                name = ".".join(step for step in field.path if isinstance(step, str)).lower()
                yield name, by_line.get(field.location.line, "restricted")


def _ancestors(project: Project, asset: Asset) -> list[Asset]:
    return project.upstream_first([asset.id], lambda _: True)[:-1]


def _labels_by_line(node: yaml_tree.Node) -> Iterator[tuple[int, str]]:
    if isinstance(node.value, dict):
        label = node.get("classification")
        if label and isinstance(label.value, str) and is_classified(label.value):
            yield node.line, label.value
    if isinstance(node.value, dict | list):
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _labels_by_line(child)
