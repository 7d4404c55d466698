"""Keeps --empty, --sample and clone from replacing the real rows of a contracted table."""

from __future__ import annotations

from contract_guard.checks.candidate import Candidate, Result
from contract_guard.checks.context import Context
from contract_guard.checks.new_rules import new_rules
from contract_guard.core.decisions import Finding, Mode, Status
from contract_guard.manifest.project import Asset
from contract_guard.warehouse.protocol import Warehouse


def incomplete_input(context: Context, asset: Asset) -> tuple[Asset, str] | None:
    """An input that one of those flags left without its real rows, with the flag."""
    project = context.guarded.project
    for parent in map(project.writer_of, project.inputs(asset, through=("ephemeral", "view"))):
        state = context.deployed.assets.get(parent.id)
        is_read = parent.id not in context.previews and parent.id not in context.proposed.deferred
        if state and state.incomplete and is_read and parent.id != asset.id:
            return parent, state.incomplete
    return None


def check_inputs(context: Context, warehouse: Warehouse, candidate: Candidate) -> Result:
    """Such an input's rows are not new data. A batch made from them would stay in the table."""
    own, found = candidate.asset, incomplete_input(context, candidate.asset)
    state, guarded = context.deployed.assets.get(own.id), context.guarded
    if found is None or candidate.partial or (state and state.incomplete):
        return Result()
    below = guarded.graph.descendants(own.id) if candidate.merge else ()
    is_promised = candidate.contract or any(map(context.deployed.has_contract, (own.id, *below)))
    replaced = [own, *candidate.views] if is_promised and candidate.is_built else candidate.views
    parent, flag = found
    refresh = " with --full-refresh" if parent.materialized == "incremental" else ""
    findings = [
        Finding(
            asset=asset.name,
            rule="partialBuild",
            status=Status.FAIL,
            expected=f"whole inputs, as {asset.name} holds rows that a contract covers",
            observed=f"the rows of {parent.name} come from {flag}",
            fix=f"Build {parent.name}{refresh} and the models above it first, without {flag}.",
            location=(guarded.contracts.get(asset.id) or asset).location,
        )
        for asset in replaced
        if _is_protected(context, warehouse, asset)
    ]
    return Result(findings)


def check_edit(context: Context, _: Warehouse, candidate: Candidate) -> Result:
    """Rules that passed on stand-ins could stop the real rows from coming back."""
    own, state = candidate.asset, context.deployed.assets.get(candidate.asset.id)
    if not (state and state.was_ever_whole) or context.diff.mode(own.id) is not Mode.ENFORCE:
        return Result()
    # Otherwise its real rows are there: they are tried, or another finding protects them.
    lacks_rows = state.incomplete or state.is_view
    found = incomplete_input(context, own)
    flag = context.invocation.partial if candidate.partial else found and found[1]
    # A full refresh of an incremental discards rows that were only marked as partial.
    is_discarded = state.is_partial and not candidate.merge
    if not (flag and (lacks_rows or is_discarded)):
        return Result()
    if not (rules := [r for r in new_rules(context, own, state.shape or ()) if r.blocking]):
        return Result()
    finding = Finding(
        asset=own.name,
        rule="partialBuild",
        status=Status.FAIL,
        expected="real rows on which to try the contract's new rules",
        observed=f"its rows would come from {flag}",
        fix=f"Build {own.name} and the models above it without {flag}.",
        location=rules[0].location,
    )
    return Result([finding])


def check(context: Context, warehouse: Warehouse, candidate: Candidate) -> Result:
    if not candidate.partial:
        return Result()
    own, flag = candidate.asset, context.invocation.partial
    is_contracted = candidate.contract or context.deployed.has_contract(own.id)
    replaced = [own, *candidate.views] if is_contracted and candidate.is_built else candidate.views
    findings = [
        Finding(
            asset=asset.name,
            rule="partialBuild",
            status=Status.FAIL,
            expected=f"a full build, as {asset.name} is contracted and holds rows",
            observed=f"{flag} would replace them",
            fix=f"Use {flag} on a target with a fresh schema.",
            location=(context.guarded.contracts.get(asset.id) or asset).location,
        )
        for asset in replaced
        if _is_protected(context, warehouse, asset)
    ]
    return Result(findings)


def _is_protected(context: Context, warehouse: Warehouse, asset: Asset) -> bool:
    """A sandbox would publish any edit that empties it. But a var may move it onto other rows."""
    diff = context.diff
    is_disposable = diff.mode(asset.id) is Mode.SANDBOX and not diff.has_moved(asset)
    return not (is_disposable or diff.holds_partial_rows(asset)) and warehouse.has_rows(
        asset.relation
    )
