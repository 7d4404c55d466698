"""The rules that a proposed contract adds to the deployed one, or makes stricter."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from contract_guard.checks.audit import all_rules
from contract_guard.checks.context import Context
from contract_guard.contracts import changes
from contract_guard.contracts.unchanged import Contracts
from contract_guard.core.decisions import Direction
from contract_guard.core.types import Shape
from contract_guard.ledger.state_diff import StateDiff
from contract_guard.manifest.project import Asset
from contract_guard.rules.model import Contract, Rule, folded
from contract_guard.rules.types import Parses
from contract_guard.rules.unenforced import Unenforced
from contract_guard.sql.dialect import Dialect


def edited_contract(context: Context, asset: Asset) -> Contract | None:
    """The proposed contract, unless it is the deployed one."""
    contract = context.proposed.contracts.get(asset.id)
    state = context.deployed.assets.get(asset.id)
    is_deployed = contract and state and state.definition.contract == contract.digest
    return None if is_deployed else contract


def new_rules(context: Context, asset: Asset, shape: Shape) -> list[Rule]:
    """Those that follow from no deployed rule. In a first contract, that is all of them."""
    if (new := edited_contract(context, asset)) is None:
        return []
    dialect, old = context.ledger.dialect, context.diff.deployed_contract(asset.id)
    rules = [rule for rule in all_rules(new, shape, dialect) if not isinstance(rule, Unenforced)]
    if old is None:
        return rules
    deployed = all_rules(old, shape, dialect)
    return [
        rule
        for rule in rules
        if _has_another_format(rule, old, new)
        or not any(_follows(rule, other, dialect) for other in deployed)
    ]


def is_untried(context: Context, source: Asset) -> bool:
    """Whether its contract demands more of the table, so that only an audit may deploy it."""
    if (new := edited_contract(context, source)) is None:
        return False
    old = context.diff.deployed_contract(source.id)
    ways = (each.direction for each in changes.compare(old, new, context.ledger.dialect))
    return Direction.TIGHTENED in ways or bool(new_rules(context, source, ()))


def without_untried(context: Context, sources: Iterable[Asset]) -> StateDiff:
    """As if those with an untried contract had none, so that a relationship can find them."""
    hidden = {source.id for source in sources if is_untried(context, source)}
    if not hidden:
        return context.diff
    bound = context.proposed.bound
    contracts = Contracts(
        [name for name in bound.contracts if name not in hidden],
        lambda names: {name: bound.contracts[name] for name in names},
    )
    origins = {name: origin for name, origin in bound.origins.items() if name not in hidden}
    bound = replace(bound, contracts=contracts, origins=origins)
    return replace(context.diff, proposed=replace(context.proposed, bound=bound))


def _follows(rule: Rule, deployed: Rule, dialect: Dialect) -> bool:
    if deployed.on_violation < rule.on_violation or deployed.where not in (None, rule.where):
        return False
    # Not every kind of rule can tell what it implies.
    moved = replace(deployed, location=rule.location, on_violation=rule.on_violation)
    return moved == rule or deployed.implies(rule, dialect)


def _has_another_format(rule: Rule, old: Contract, new: Contract) -> bool:
    """Whether text parses depends on its field's format, which the rule does not hold."""
    if not isinstance(rule, Parses):
        return False
    path = folded(rule.paths[0])
    return len({f.format for c in (old, new) for f in c.all_fields() if folded(f.path) == path}) > 1
