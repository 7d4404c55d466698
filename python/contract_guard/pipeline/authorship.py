"""Labels a trace with the commit that was run, and with who wrote the asset's change."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from contract_guard.checks.context import Context
from contract_guard.contracts.files import FOLDER
from contract_guard.core import environment
from contract_guard.core.git import Checkout
from contract_guard.ledger.state_diff import Change
from contract_guard.manifest.code import HOOKS, PLACE, value_name
from contract_guard.manifest.project import Asset, Project
from contract_guard.policy.model import POLICY

_PROJECT_FILE = "dbt_project.yml"
_PACKAGE_FILES = ("packages.yml", "dependencies.yml")
_USUAL_FOLDERS = ("models", "macros", "seeds", "snapshots", "tests")
_CONFIGURED = ("config", "meta", HOOKS, PLACE, "moved", "owner changed")


def checkout_of(project: Project, directory: Path) -> Checkout:
    """Only the folders that dbt reads count, and so not target/, logs/ or a database's file."""
    nodes = [asset.node for asset in project.assets.values() if asset.package == project.name]
    nodes += [m for name, m in project.macros.items() if name.split(".")[1] == project.name]
    files = (str(node.get("original_file_path") or "").replace("\\", "/") for node in nodes)
    folders = {file.partition("/")[0] for file in files} - {"", ".", ".."}
    usual = (*_USUAL_FOLDERS, FOLDER, _PROJECT_FILE, *_PACKAGE_FILES, "vars.yml")
    return Checkout(directory, {*usual, *folders})


def labels(context: Context, asset_id: str | None) -> dict[str, object]:
    """As fields of a `Decision`."""
    if (checkout := context.checkout) is None:
        return {}
    files = {*_changed_files(context, asset_id)} if asset_id and checkout.commit else set()
    last = checkout.last_commit(files)
    return {
        "git_commit": checkout.commit,
        "git_dirty": checkout.is_dirty,
        "git_author": last and last.author,
        "git_author_commit": last and last.id,
        "pull_request": environment.pull_request(),
    }


def _changed_files(context: Context, asset_id: str) -> Iterator[str]:
    """Those that hold what differs from the deployed asset. New data is in none."""
    proposed, state = context.proposed, context.deployed.assets.get(asset_id)
    if asset_id == POLICY:
        yield from (f"{FOLDER}/policy.{suffix}" for suffix in ("yml", "yaml"))
        return
    now = proposed.definition(asset_id)
    if (state and state.definition.contract) != (now and now.contract):
        origin = proposed.bound.origins.get(asset_id) or (state and state.origin)
        contract = proposed.contracts.get(asset_id)
        yield from [contract.location.file] if contract else [origin.file] if origin else []
    if now:
        asset = proposed.asset(asset_id)
        yield from _files_of_change(proposed.project, asset, context.diff.change(asset))
    elif state:
        was = state.definition
        yield from (f"{was.folder}/{was.name}.{suffix}" for suffix in ("sql", "py", "csv"))


def _files_of_change(project: Project, asset: Asset, change: Change) -> Iterator[str]:
    if change.is_new or "edited" in change.others:
        yield from _files_of(project, asset)
    if "tests changed" in change.others:
        children = map(project.assets.__getitem__, project.children.get(asset.id, ()))
        tests = (child for child in children if child.kind == "test")
        yield from (file for test in tests for file in _files_of(project, test))
        yield from _properties(asset)
    for part in (*change.code, *(each for each in change.others if each in _CONFIGURED)):
        *kind, name = part.split(" ")
        if value_name(part).startswith(("var ", "env ", "deferred ")):
            continue  # Its value may come from the command line, so no commit need hold it.
        if macro := project.macros.get(f"macro.{name}"):
            is_own = name.startswith(f"{project.name}.")
            yield from [macro.get("original_file_path", "")] if is_own else _PACKAGE_FILES
        elif kind in (["ephemeral"], ["source"]):
            parents = (parent for parent in project.inputs(asset) if parent.name == name)
            yield from (file for parent in parents for file in _files_of(project, parent))
        elif part in _CONFIGURED:
            yield from (*_files_of(project, asset), *_properties(asset), _PROJECT_FILE)
        elif part in ("SQL", "content", "letter case"):
            yield from _files_of(project, asset)


def _files_of(project: Project, asset: Asset) -> tuple[str, ...]:
    return (
        (asset.location.file,) if asset.node.get("package_name") == project.name else _PACKAGE_FILES
    )


def _properties(asset: Asset) -> list[str]:
    """dbt writes the path of its YAML file as `package://path`."""
    path = asset.node.get("patch_path")
    return [path.partition("://")[2]] if path else []
