"""Turns the claims of dbt's constraints and tests into the rules that a build enforces."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any

from contract_guard.contracts.dbt.places import Places
from contract_guard.contracts.dbt.reader import Claim, claims_of
from contract_guard.manifest.data_tests import Threshold
from contract_guard.manifest.documentation import unquoted
from contract_guard.manifest.project import Asset, Project
from contract_guard.rules.keys import Distinct, ForeignKey
from contract_guard.rules.limits import NONE_ALLOWED, Limit
from contract_guard.rules.membership import Allowed, Present
from contract_guard.rules.model import OnViolation, Rule
from contract_guard.rules.queries import Condition, DbtTest
from contract_guard.rules.unenforced import Unenforced

# dbt says when a test fails, and a limit when it passes.
_PASSES = {
    "!=": "mustBe",
    "<>": "mustBe",
    ">": "mustBeLessOrEqualTo",
    ">=": "mustBeLessThan",
    "<": "mustBeGreaterOrEqualTo",
    "<=": "mustBeGreaterThan",
    "=": "mustNotBe",
}


def rules_of(project: Project, asset: Asset, places: Places) -> Iterator[Rule]:
    for claim in claims_of(project, asset):
        if claim.test:
            yield from _of_test(project, asset, claim, claim.test, places)
        else:
            yield from _of_constraint(asset, claim, places)


def _of_constraint(asset: Asset, claim: Claim, places: Places) -> Iterator[Rule]:
    location = places.of(asset, claim.column, claim.name)
    common: dict[str, Any] = {"location": location, "paths": claim.paths}
    if claim.obstacle:
        promise = " ".join(filter(None, [claim.name, claim.expression]))
        why = "only the engine checks it"
        yield Unenforced(id="constraint", promise=promise, why=why, **common)
        return
    if claim.kind in ("required", "primaryKey"):
        for path in claim.paths:
            yield Present(id="required", location=location, paths=(path,))
    if claim.kind != "required":
        yield _rule(claim, id="check" if claim.kind == "sql" else claim.kind, **common)


def _of_test(
    project: Project, asset: Asset, claim: Claim, test: Asset, places: Places
) -> Iterator[Rule]:
    location = test.location if claim.is_singular else places.of(asset, claim.column, claim.name)
    common: dict[str, Any] = {
        "id": claim.name,
        "location": location,
        "paths": ((claim.column,),) if claim.column else (),
        "on_violation": OnViolation.BLOCK if claim.is_blocking else OnViolation.WARN,
        "test_id": test.id,
    }
    # A snapshot's tests are about its history, with the columns that dbt adds.
    if claim.is_exact and not claim.obstacle and asset.kind != "snapshot":
        rule = _rule(claim, where=claim.where, **common)
        warns, fails = _limit(claim.warn_if), _limit(claim.error_if)
        yield replace(rule, limit=fails if claim.is_blocking else warns)
        if claim.is_blocking and warns != fails:
            yield replace(rule, limit=warns, on_violation=OnViolation.WARN)
    elif why := _why_it_cannot_run(project, asset, test):
        yield Unenforced(promise=f"the dbt test {test.name} passes", why=why, **common)
    else:
        yield DbtTest(name=test.name, **common)


def _rule(claim: Claim, **common: Any) -> Rule:
    match claim.kind:
        case "required":
            return Present(**common)
        case "unique" | "primaryKey":
            return Distinct(**common)
        case "values":
            return Allowed(values=claim.values, **common)
        case "sql" if claim.expression:
            return Condition(sql=claim.expression, **common)
        case "relationship" if claim.target:
            return ForeignKey(
                references=tuple(f"{claim.target.name}.{name}" for name in claim.target_columns),
                target_id=claim.target.id,
                target_paths=tuple((unquoted(name),) for name in claim.target_columns),
                **common,
            )
    raise TypeError(f"No rule for {claim.title}")


def _limit(threshold: Threshold | None) -> Limit:
    assert threshold is not None  # Else the claim is not exact.
    if threshold.tolerated == 0:
        return NONE_ALLOWED
    return Limit(((_PASSES[threshold.operator], (Decimal(threshold.digits),)),))


def _why_it_cannot_run(project: Project, asset: Asset, test: Asset) -> str | None:
    """Why the test cannot run before the rows are published. None if it can."""
    others = {*test.parents} - {asset.id}
    if later := others & project.descendants(asset.id).keys() if others else ():
        return f"it reads {project.assets[min(later)].name}, which is built afterwards"
    return None
