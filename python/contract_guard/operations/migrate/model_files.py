"""Writes the SQL or Python of the two versions."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from contract_guard.core.errors import error
from contract_guard.manifest.project import Asset, Project
from contract_guard.operations.migrate.dbt_versions import sets
from contract_guard.operations.migrate.edits import UNCHANGED, Edits
from contract_guard.operations.migrate.subject import Subject, stem_of

_ALIAS = re.compile(
    r"""(?P<key>\bconfig\s*\((?:(?!\}\}).)*?(?:\balias\s*=|['"]alias['"]\s*:)\s*)"""
    r"""(?P<quote>['"])[^'"]*(?P=quote)(?=\s*[,)}])""",
    re.DOTALL,
)


def path_of(asset: Asset) -> PurePosixPath:
    return PurePosixPath(asset.location.file.replace("\\", "/"))


def new_alias(subject: Subject, project: Project) -> str | None:
    """None where dbt's own name, or the edit, gives the new version a table of its own."""
    asset, old = subject.asset, subject.old
    if asset.table_name[-1] != subject.state.definition.place[-1]:
        return asset.config.get("alias")
    is_named_by_macro = any(name.endswith("generate_alias_name") for name in project.macros)
    if not (asset.config.get("alias") or is_named_by_macro):
        return None
    base = str(asset.config.get("alias") or asset.name)
    return f"{base.removesuffix('_v' + old.v.replace('.', '_'))}_v{subject.new.v}"


def write(edits: Edits, subject: Subject, alias: str | None) -> None:
    asset, deployed, path = subject.asset, subject.deployed, path_of(subject.asset)
    if (file := asset.config.get("location")) and file == deployed.config.get("location"):
        cause = f"Both versions of {asset.name} would write the file {file}."
        raise error(cause, f"Give the proposal another `location`. {UNCHANGED}")
    proposal = edits.text(str(path))
    if alias and sets(asset, "alias"):
        proposal = _with_alias(proposal, alias, asset)
    edits.create(str(path.with_stem(stem_of(subject.new))), proposal)
    kept = path if subject.is_versioned else path.with_stem(stem_of(subject.old))
    kept = kept.with_suffix(".py" if deployed.is_python else ".sql")
    edits.texts[str(path)] = None
    text = f"{deployed.node['raw_code']}\n"
    if kept == path:
        edits.texts[str(path)] = text
    else:
        edits.create(str(kept), text)


def _with_alias(text: str, alias: str, asset: Asset) -> str:
    if len(_ALIAS.findall(text)) == 1:
        return _ALIAS.sub(lambda match: f"{match['key']}{alias!r}", text)
    # The last call wins. A Python model can only have a literal.
    return text if asset.is_python else f"{text.rstrip()}\n{{{{ config(alias={alias!r}) }}}}\n"
