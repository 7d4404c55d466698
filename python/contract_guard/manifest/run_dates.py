"""Keeps a run's date in a dbt test's `where` from counting as an edit of the test.

The manifest has only the rendered `where`, so its template is read from the YAML file.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path

import yaml

from contract_guard.manifest import code, normal_form
from contract_guard.manifest.code import Settings
from contract_guard.manifest.project import Asset
from contract_guard.sql.dialect import Dialect

_TAG = re.compile(r"(\{\{.*?\}\})", re.DOTALL)


def where_of(
    test: Asset, settings: Settings, run_parameters: Collection[str], dialect: Dialect
) -> str | None:
    """The test's `where`, with the template's tags in place of dates and run parameters."""
    where: str | None = test.config.get("where")
    if not where or (root := settings.roots.get(test.package)) is None:
        return where
    try:
        text = Path(root, test.node["original_file_path"]).read_text("utf-8", "replace")
    except OSError:
        return where
    written = _written(text) if test.node.get("test_metadata") else []
    # A `where` that the file has word for word did not come from another test's template.
    for template in () if where.strip() in written else written:
        pieces = _TAG.split(template)
        match = re.fullmatch("(.*?)".join(map(re.escape, pieces[::2])), where.strip(), re.DOTALL)
        if match and "".join(pieces[::2]).strip():
            pieces[1::2] = [
                tag if code.is_date(value) or _is_parameter(tag, run_parameters, dialect) else value
                for tag, value in zip(pieces[1::2], match.groups(), strict=True)
            ]
            if "".join(pieces) != where.strip():
                return "".join(pieces)
    return where


def _is_parameter(tag: str, run_parameters: Collection[str], dialect: Dialect) -> bool:
    form = normal_form.of_template(tag, dialect)
    names = form.variables | form.environment
    return bool(names) and names <= {*run_parameters}


@lru_cache(maxsize=64)
def _written(text: str) -> list[str]:
    """Each `where` in a YAML file that has templates."""
    try:
        return [where.strip() for where in _wheres(yaml.safe_load(text))] if "{{" in text else []
    except yaml.YAMLError:
        return []


def _wheres(node: object) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(node.get("where"), str):
        yield node["where"]
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _wheres(child)
