"""Finds the model to migrate, and what its edit consists of."""

from __future__ import annotations

from dataclasses import dataclass, replace

from contract_guard.checks.context import Context
from contract_guard.core.errors import GuardError, error, suggest
from contract_guard.core.text import listed, quoted
from contract_guard.core.types import Shape
from contract_guard.ledger.differences import differences_of
from contract_guard.ledger.state import DeployedAsset
from contract_guard.ledger.state_diff import StateDiff
from contract_guard.manifest.code import HOOKS
from contract_guard.manifest.naming import Names, qualified_name
from contract_guard.manifest.project import BUILT_KINDS, Asset, Project
from contract_guard.manifest.reach import LETTER_CASE
from contract_guard.manifest.versions import Version, label_of, versions_of
from contract_guard.operations.migrate.edits import UNCHANGED
from contract_guard.pipeline.load import load_proposed
from contract_guard.policy.limits import needs_signature
from contract_guard.rules.model import Contract

_OWN_PARTS = ("SQL", "config", HOOKS, LETTER_CASE)


@dataclass(frozen=True)
class Subject:
    asset: Asset
    """As the working tree proposes it."""
    state: DeployedAsset
    deployed: Asset
    """With the template and the config that the ledger holds."""
    contract: Contract | None
    """The deployed one."""
    old: Version
    new: Version

    @property
    def is_versioned(self) -> bool:
        return self.asset.id == self.old.id

    @property
    def old_shape(self) -> Shape:
        return self.state.shape or ()


def stem_of(version: Version) -> str:
    """The name of its file, by dbt's convention, and of its contract."""
    return f"{version.name}_v{version.v}"


def models_named(project: Project, name: str) -> list[Asset]:
    """A model's plain name stands for all of its versions."""
    names = Names(project.assets.values(), project.name)
    if not (matches := names.best(name)):
        if Names(project.disabled, project.name).every(name):
            raise error(f"{quoted(name)} is disabled.", "Enable it, or use another target.")
        hint = suggest(name, names.spellings(), "`dbt ls` lists them.")
        raise error(f"The project has no model {quoted(name)}.", hint)
    asset, *others = matches
    if others:
        choices = listed(sorted(map(qualified_name, matches)))
        raise error(f"{quoted(name)} is ambiguous.", f"Write one of: {choices}.")
    if asset.kind != "model":
        cause = f"{asset.name} is a {asset.kind}, and dbt has versions only for models."
        raise error(cause, "Migrate the model that reads it, or have the edit approved.")
    if asset.package != project.name:
        cause = f"{asset.name} belongs to the package {asset.package}."
        raise error(cause, "Give it a version in that package.")
    version = Version.of(asset.id, asset.name)
    if version is None or name.lower().removeprefix(f"{project.name}.") != asset.name.lower():
        return [asset]
    return [project.assets[each.id] for each in versions_of(project, version.model_id)]


def subject_of(context: Context, name: str) -> Subject:
    project, deployed = context.proposed.project, context.deployed
    models = models_named(project, name)
    if not (built := [model for model in models if model.id in deployed.assets]):
        raise error(
            f"{name} is not deployed on the target {context.invocation.target_name}, "
            "so there is nothing to keep as its old version.",
            "Name the target that its consumers read, with --target. If you have just migrated "
            "it, run `dbt build`. An ephemeral model is never deployed.",
        )
    asset = _edited_one(context, built)
    old = Version.of(asset.id, asset.name) or Version(asset.id, asset.name, "1")
    taken = {old.v, *(version.v for version in versions_of(project, old.model_id))}
    # The table of a version that has been removed may still be there.
    taken |= {v.v for n in deployed.states if (v := Version.of(n, asset.name))}
    taken |= {str(a.node.get("version")) for a in project.disabled if a.name == asset.name}
    wholes = (v.partition(".")[0] for v in taken)
    number = max((int(whole) for whole in wholes if whole.isdecimal()), default=1) + 1
    state = deployed.assets[asset.id]
    was = deployed.snapshot(asset.id).asset
    return Subject(asset, state, was, deployed.contract_of(state), old, replace(old, v=str(number)))


def _edited_one(context: Context, models: list[Asset]) -> Asset:
    diff = context.diff
    try:
        promised: StateDiff | None = replace(diff, proposed=load_proposed(context))
    except GuardError:
        promised = None  # A half-edited contract may not load. The trial tells if it stays so.

    edited = [model for model in models if {*diff.change(model).code} & {*_OWN_PARTS}]
    edited = edited or [
        m for m in models if promised is None or needs_signature(differences_of(promised, m.id))
    ]
    name = models[0].name
    if edited[1:]:
        choices = listed(model.id.split(".", 2)[2] for model in edited)
        raise error(f"Several versions of {name} may be meant.", f"Name one of: {choices}.")
    if edited:
        return edited[0]
    causes = [cause for model in models for cause in outside_edits(diff, model)]
    if causes:
        raise cannot_keep(name, f"the edit is in {listed(dict.fromkeys(causes), 5)}, not in {name}")
    raise error(
        f"There is nothing to migrate: {name} is as it is deployed on the target "
        f"{context.invocation.target_name}.",
        "Edit the model first, or name the target that its consumers read, with --target.",
    )


def outside_edits(diff: StateDiff, asset: Asset) -> list[str]:
    """The edited macros, vars and upstream models that its unedited template runs with."""
    state = diff.deployed.assets[asset.id]
    shared = ("macro ", "var ", "env ", "ephemeral ", "source ", "materialization ", f"{HOOKS} ")
    parts = [p for p in diff.change(asset).code if p.startswith(shared)]
    return [*parts, *(label_of(each.id, each.name) for each in edited_upstream(diff, state))]


def edited_upstream(diff: StateDiff, state: DeployedAsset) -> list[Asset]:
    project = diff.proposed.project
    upstream = project.upstream_first(project.assets.keys() & state.inputs, lambda _: True)
    built = (a for a in upstream if a.kind in BUILT_KINDS and a.id in diff.deployed.assets)
    return [asset for asset in built if diff.has_new_code(asset)]


def cannot_keep(name: str, why: str) -> GuardError:
    return error(
        f"The deployed version of {name} cannot be kept: {why}.",
        f"Make the edit in {name}'s own file, with a copy of any macro that has to change, "
        f"or migrate the edited upstream model. {UNCHANGED}",
    )
