"""Judges the profiles that the audit has taken against the published ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from contract_guard.checks import drift_echoes
from contract_guard.checks.candidate import Candidate, Measured, Result
from contract_guard.checks.context import Context
from contract_guard.checks.drift_baseline import Baseline
from contract_guard.checks.profiles.learning import Assessment, assess, describe, expected_range
from contract_guard.core.decisions import DRIFT, Finding, Status
from contract_guard.core.profiles import Acceptance, DriftAction, Expectation, Observation
from contract_guard.core.text import counted, listed
from contract_guard.warehouse.protocol import Warehouse


def check(context: Context, warehouse: Warehouse, candidate: Candidate) -> Result:
    """Its own rows come first, so that they can account for the drift of its views."""
    result = Result()
    for measured in candidate.measured:
        result += _judge(context, warehouse, measured, result.observations)
    return result


def _judge(
    context: Context, warehouse: Warehouse, measured: Measured, beside: Sequence[Observation]
) -> Result:
    baseline, asset = measured.baseline, measured.baseline.asset
    action = baseline.settings.action
    if measured.profile is None:
        why = "a column that no rule reads cannot be read"
        unread = _finding(baseline, Status.NOT_EVALUATED, why)
        return Result([] if action is DriftAction.OFF else [unread])
    profile = baseline.framed(measured.profile)
    seen = Observation(asset=asset.name, asset_id=asset.id, profile=profile)
    if action is DriftAction.OFF:
        return Result(observations=[seen])
    found = assess(profile, baseline.history, baseline.settings.sensitivity)
    seen = replace(seen, expectations=found.expectations)
    if not found.departures:
        return Result(list(_without_drift(baseline, found)), observations=[seen])
    causes = [*drift_echoes.causes(context, warehouse, baseline, found.drifted, beside)]
    cause_of = {metric: cause for cause in reversed(causes) for metric in cause.metrics}
    own = [each for each in found.departures if each.metric not in cause_of]
    findings = [_departure(baseline, each) for each in own]
    acceptance = Acceptance.WARNED if action is DriftAction.WARN else None
    if echo := next((each for each in found.departures if each.metric in cause_of), None):
        cause = cause_of[echo.metric]
        why = f"it follows from the drift of {cause.asset.name}: {describe(asset.name, echo)}"
        findings.append(_finding(baseline, Status.NOT_EVALUATED, why))
        if not own:
            acceptance, seen = cause.acceptance, replace(seen, follows=cause.asset.name)
    profile = replace(profile, drifted=found.drifted, acceptance=acceptance)
    return Result(findings, observations=[replace(seen, profile=profile)])


def _without_drift(baseline: Baseline, found: Assessment) -> Iterator[Finding]:
    if found.why_not:
        yield _finding(baseline, Status.NOT_EVALUATED, found.why_not)
        return
    within = f"{counted(len(found.expectations), 'figure')} in the expected range"
    yield _finding(baseline, Status.PASS, within if found.expectations else "the same as last time")
    if found.unjudged:
        why = f"there is too little history of {listed(found.unjudged, 10)}"
        unjudged = _finding(baseline, Status.NOT_EVALUATED, why)
        yield replace(unjudged, expected="new or changed columns like those of earlier builds")


def _finding(baseline: Baseline, status: Status, observed: str) -> Finding:
    return Finding(
        asset=baseline.asset.name,
        rule=DRIFT,
        status=status,
        escalates=True,
        blocking=baseline.settings.action is DriftAction.HOLD,
        expected="figures like those of earlier builds",
        observed=observed,
        location=baseline.contract.location,
    )


def _departure(baseline: Baseline, departure: Expectation) -> Finding:
    column, name = departure.metric
    bound = departure.high if departure.observed > departure.high else departure.low
    return replace(
        _finding(baseline, Status.FAIL, describe(baseline.asset.name, departure)),
        rule=DRIFT + name.title().replace("_", ""),
        column=column,
        rule_name=departure.value,
        expected=expected_range(departure),
        before=f"{bound:.12g}",
        after=f"{departure.observed:.12g}",
    )
