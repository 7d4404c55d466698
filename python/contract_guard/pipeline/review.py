"""One proposal before the policy: its evidence, what it needs, and whether it has that."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from contract_guard.checks.data_diff.diff import DataDiff, same_values, validate
from contract_guard.checks.data_diff.scope import scope_of
from contract_guard.checks.downstream.review import Review
from contract_guard.core.decisions import (
    Decision,
    Finding,
    Impact,
    ImpactStatus,
    Mode,
    ProposedChange,
    Risk,
    Status,
    violations,
)
from contract_guard.core.text import listed
from contract_guard.ledger.state import Owed
from contract_guard.lineage.radius import all_downstream
from contract_guard.manifest import source_snapshot
from contract_guard.manifest.project import Asset
from contract_guard.pipeline import backups
from contract_guard.pipeline.assessment import Assessment
from contract_guard.pipeline.attempt import decide, states_after
from contract_guard.pipeline.change_sets import connected
from contract_guard.pipeline.deployment import Landing
from contract_guard.pipeline.runner import Run
from contract_guard.policy.approval_matcher import Approval
from contract_guard.policy.decide import (
    OF_CONSUMERS,
    Facts,
    finding_for,
    needs_signature,
    outcome_of,
    rule_on,
)
from contract_guard.warehouse.protocol import Warehouse


class Case:
    def __init__(self, run: Run, warehouse: Warehouse, asset: Asset) -> None:
        self.run = run
        self.warehouse = warehouse
        self.asset = asset
        self.change = run.baseline.change(asset)
        self.differences = run.differences.of(asset.id)
        self.validation: DataDiff | None = None
        self._is_cleared = run.baseline.is_cleared(asset)

    @cached_property
    def needs_validation(self) -> bool:
        is_edited = bool(self.change.code) and not self._is_cleared
        return is_edited and bool(scope_of(self.run, [self.asset.id], ()).order)

    @cached_property
    def _others(self) -> list[Asset]:
        return connected(self.run, self.asset, self.run.pending())

    @property
    def _with_other_code(self) -> set[str]:
        baseline = self.run.baseline
        edited = (
            a for a in self._others if baseline.has_new_code(a) and not baseline.is_cleared(a)
        )
        own = [self.asset] * bool(self.change.code and not self._is_cleared)
        return {asset.id for asset in (*own, *edited)}

    def validate(self) -> None:
        """Call it holding no asset's lock. Its inputs stand still meanwhile."""
        run = self.run
        if self.validation:
            return
        with ExitStack() as locks:
            inputs = scope_of(run, self._with_other_code, ()).order
            for asset_id in sorted({asset.id for asset in inputs} & run.invocation.selected):
                locks.enter_context(run.lock(asset_id))
            # A change that landed while this one waited may have brought it along.
            del self._others
            if run.baseline.is_cleared(self.asset):
                self._is_cleared = True
                return
            self.validation = self._validated({self.asset.id})
            if not self.validation.is_clean and len(self._with_other_code) > 1:
                self.validation = self._validated(self._with_other_code)

    def _validated(self, changes: Collection[str]) -> DataDiff:
        return validate(self.run, self.warehouse, self.asset, changes, self.run.pending())

    def settle(
        self, proposal: str, findings: Sequence[Finding] = (), rows: int | None = None
    ) -> Decision:
        """Decides and records a proposal for which nothing is built."""
        run, asset = self.run, self.asset
        findings = run.grants.waived(asset.id, findings)
        assessment = self.weigh(is_blocked=not run.mode(asset.id).publishes(outcome_of(findings)))
        decision = replace(decide(run, asset, proposal, findings, assessment), rows_audited=rows)
        grant = assessment.grant
        states = states_after(run, asset, decision, Landing(spends_approval=bool(grant)))
        kept = backups.keep(run, self.warehouse, assessment)
        run.record(self.warehouse, decision, states, grant.signed, kept)
        if decision.lands:
            run.held.discard(asset.id)
        return decision

    def weigh(
        self,
        review: Review | None = None,
        holds: Sequence[Finding] = (),
        *,
        is_blocked: bool = False,
    ) -> Assessment:
        """`holds` are grounds that lie with other assets. What is blocked cannot be approved."""
        if is_blocked:
            self.validation = None
        run, review = self.run, review or Review()
        impacts = review.impacts
        if impacts is None and self.differences and self.asset.id in run.history.assets:
            graph = run.project if run.baseline.is_present(self.asset.id) else run.history
            impacts = all_downstream(graph, self.asset, run.promise)
        ruling = rule_on(self._facts(review, holds, impacts or ()), run.policy)
        assessment = Assessment(
            findings=ruling.findings,
            risk=ruling.risk,
            impacts=impacts,
            is_reshaped=bool(review.columns.columns),
            counts_on=self._counted_on(self.validation.changes if self.validation else (), True),
        )
        grounds = violations(ruling.findings)
        if is_blocked:
            return replace(assessment, changes=(_outline(run, self.asset, False),))
        if not grounds and (self.change.is_data_only or self.change.is_new):
            return assessment
        broken = broken_names(ruling.findings, impacts or ())
        grant = run.grants.approval(self.asset.id, broken, impacts or ())
        if grant:
            return self._approved(assessment, grant, broken)
        if not grounds or run.mode(self.asset.id) is not Mode.ENFORCE:
            return replace(assessment, changes=(self._proposed(self.asset, bool(grounds)),))
        return self._escalated(replace(assessment, grant=grant))

    def _facts(self, review: Review, holds: Sequence[Finding], impacts: Sequence[Impact]) -> Facts:
        run, asset = self.run, self.asset
        findings = [*holds, *self._unless_approved(review.findings), *self._withdrawn]
        if self.validation:
            findings += [*self.validation.findings(run, impacts), *self._waits_for_others()]
        elif self._is_cleared:
            names = listed(run.baseline.owed(asset))
            findings.append(same_values(asset, f"they are, as validated together with {names}"))
        promised = (i.kind == "exposure" or i.unique_id in run.contracts for i in impacts)
        is_promised = run.baseline.has_deployed_contract(asset.id) or any(promised)
        return Facts(
            asset=asset.name,
            actor=run.actor,
            now=datetime.now(UTC),
            differences=self.differences,
            is_edited=bool(self.change.code),
            reaches_a_promise=is_promised and bool(self.change.code or review.columns.columns),
            findings=findings,
            impacts=impacts,
            contracted=run.contracts,
        )

    def _unless_approved(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        """A column that was dropped upstream, with approval, goes on down through stars."""
        if self.change.code or not violations(findings):
            return findings
        upstream = self.run.graph.upstream_first([self.asset.id], lambda _: True)
        states = (self.run.baseline.accepted.get(a.id) for a in upstream if a.id != self.asset.id)
        signers = {name: by for state in states if state for name, by in state.may_break.items()}
        signers |= self.run.approved_breaks
        return [replace(f, approved_by=signers.get(f.asset)) if f.refuses else f for f in findings]

    @cached_property
    def _withdrawn(self) -> list[Finding]:
        baseline = self.run.baseline
        owed = baseline.owed(self.asset)
        names = [
            n for n in owed if owed[n].proposed != baseline.code_digest(baseline.code(self.asset))
        ]
        expected = f"the change with which {listed(names)} landed"
        return [self._ground("changeWithdrawn", expected, "other code") for _ in names[:1]]

    def _waits_for_others(self) -> Iterator[Finding]:
        assert self.validation is not None
        together = [a for a in self._others if a.id in self.validation.changes]
        names = [asset.name for asset in together if not self.run.is_authorised(asset.id)]
        if names and self.validation.is_clean:
            observed = f"it does so only with {listed(names, 5)}, which needs a signature"
            yield self._ground("changeConnected", "it keeps every promised value", observed)

    def _ground(self, rule: str, expected: str, observed: str) -> Finding:
        return Finding(
            asset=self.asset.name,
            rule=rule,
            status=Status.FAIL,
            escalates=True,
            expected=expected,
            observed=observed,
            location=self.asset.location,
        )

    def _counted_on(self, asset_ids: Collection[str], is_validated: bool) -> dict[str, Owed]:
        baseline, assets = self.run.baseline, self.run.project.assets
        is_validated = is_validated and bool(self.validation and self.validation.is_clean)
        return {
            name: Owed(
                baseline.starts_from(name),
                baseline.code_digest(baseline.code(assets[name])),
                is_validated,
            )
            for name in asset_ids
            if name != self.asset.id
            and name in baseline.accepted
            and name in assets
            and baseline.has_new_code(assets[name])
        }

    def _approved(
        self, assessment: Assessment, grant: Approval, broken: Collection[str]
    ) -> Assessment:
        findings = [
            replace(f, approved_by=grant.signers) if f.refuses else f for f in assessment.findings
        ]
        statement = grant.signed[-1].statement
        below = self.run.history.descendants(self.asset.id) if self.change.code else ()
        members = [part.asset_id for part in statement.parts if part.asset_id in below]
        may_break = dict.fromkeys(broken, grant.signers or "")
        self.run.approved_breaks |= may_break if self.run.invocation.is_check else {}
        return replace(
            assessment,
            findings=findings,
            risk=Risk.HIGH,
            grant=grant,
            changes=(self._proposed(self.asset, bool(violations(assessment.findings))),),
            counts_on={**self._counted_on(members, False), **assessment.counts_on},
            may_break=may_break,
            kept=self._to_keep(self.validation),
            undo=backups.readiness(self.run, [self.asset]),
        )

    def _to_keep(self, validation: DataDiff | None) -> list[Asset]:
        """The asset, and the tables through which its changed values will reach a promise."""
        reached = [result.watch.asset for result in validation.results] if validation else []
        graph = self.run.history
        below = graph.descendants(self.asset.id)
        on_the_way = graph.upstream_first(
            [a.id for a in reached if a.id in below], lambda a: a.id in below
        )
        return [self.asset, *(a for a in on_the_way if self.run.baseline.is_present(a.id))]

    def _escalated(self, assessment: Assessment) -> Assessment:
        """An approval covers the connected changes too, so the evidence has to show them."""
        run, findings = self.run, list(assessment.findings)
        together, validation = self._with_other_code, self.validation
        if together - (validation.changes if validation else {self.asset.id}):
            validation = self._validated(together)
            shown = {finding.key for finding in findings}
            further = validation.findings(run, assessment.impacts or ())
            findings += [f for f in violations(further) if f.key not in shown]
        origins = {
            name for result in (validation.results if validation else ()) for name in result.origins
        }
        changes = [self._proposed(self.asset, True)]
        for other in self._others:
            differences = run.differences.of(other.id)
            findings += [
                f for d in differences if (f := finding_for(other.name, d)) not in findings
            ]
            changes.append(
                self._proposed(other, other.id in origins or needs_signature(differences))
            )
        return replace(
            assessment,
            findings=findings,
            changes=tuple(changes),
            undo=backups.readiness(run, [self.asset, *self._others]),
        )

    def _proposed(self, asset: Asset, needs_signature: bool) -> ProposedChange:
        baseline, diff = self.run.baseline, ""
        change = baseline.change(asset)
        if change.code or (change.is_new and asset.has_sql):
            now = baseline.snapshot(asset)
            nothing = replace(now, nodes={}, macros={}, values={})
            diff = source_snapshot.diff(
                nothing if change.is_new else baseline.stored_snapshot(asset.id), now
            )
        return replace(_outline(self.run, asset, needs_signature), diff=diff)


def _outline(run: Run, asset: Asset, needs_signature: bool) -> ProposedChange:
    part = run.grants.part(asset.id, needs_signature=needs_signature)
    summary = str(run.baseline.change(asset))
    return ProposedChange(asset=asset.name, summary=summary, **part.model_dump())


def broken_names(findings: Sequence[Finding], impacts: Sequence[Impact]) -> list[str]:
    named = {finding.asset for finding in violations(findings) if finding.rule in OF_CONSUMERS}
    return sorted(named | {i.name for i in impacts if i.status is ImpactStatus.BROKEN})
