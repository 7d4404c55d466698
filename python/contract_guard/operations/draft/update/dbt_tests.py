"""Keeps a drafted rule in step with the dbt test that it was drafted from.

A rule counts as drafted from a test if its file says that it was drafted, and the rule is still
just what the deployed test gives.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from contract_guard.contracts.dbt.reader import Claim, claim_of_test, claims_of
from contract_guard.core.text import listed
from contract_guard.manifest import data_tests
from contract_guard.manifest.project import Asset
from contract_guard.operations.draft.document import as_contract, rule_keys
from contract_guard.operations.draft.links import Links
from contract_guard.operations.draft.promises import add_promises
from contract_guard.operations.draft.sketch import Promise, Sketch
from contract_guard.operations.draft.update.change import Change
from contract_guard.operations.draft.update.contract_file import Table, title_of
from contract_guard.operations.draft.update.trial import Trial, set_values
from contract_guard.rules.membership import Allowed
from contract_guard.rules.model import Rule, folded

_OF_DBT_UTILS = ("unique_combination_of_columns", "accepted_range")
_VERSION = re.compile(r"""\b(?:v|version)\s*=\s*["']?([\w.]+)["']?""")


@dataclass
class DraftedRules:
    change: Change
    table: Table
    sketch: Sketch
    links: Links
    trial: Trial

    def follow_tests(self) -> None:
        claims = [c for c in claims_of(self.change.project, self.sketch.asset) if c.test]
        deployed = self._deployed_tests()
        if deployed is not None:
            old, new = self._promises(map(self._as_claim, deployed)), self._promises(claims)
            fresh = [promise for promise in new if promise not in old]
            for promise in (promise for promise in old if promise not in new):
                if rules := self._drafted_from(promise):
                    self._follow(promise, rules, _successor(promise, fresh))
        if deployed is not None or self.change.shapes.of(self.sketch.asset).is_changed:
            self._report_shorter_lists(claims)

    def _deployed_tests(self) -> Sequence[data_tests.DataTest] | None:
        """None if they are unknown, or are the proposed ones."""
        asset, context = self.sketch.asset, self.change.history.context
        if context is None or (state := self.change.successors.previous(asset)) is None:
            return None
        settings, parameters = context.proposed.settings, context.policy.run_parameters
        old: list[data_tests.DataTest] = context.deployed.terms(state.asset_id)
        is_same = old == data_tests.tests_of(self.change.project, asset, settings, parameters)
        return None if is_same else old

    def _as_claim(self, test: data_tests.DataTest) -> Claim:
        """A deployed test, under the new names of its columns and of its target."""
        change, asset = self.change, self.sketch.asset
        arguments = {**test["arguments"], "column_name": test["column"]}
        if target := self._target(str(arguments.get("to") or "")):
            arguments["to"] = target.relation
        generic = {
            "name": test["name"],
            "namespace": "dbt_utils" if test["name"] in _OF_DBT_UTILS else None,
            "kwargs": arguments,
        }
        node = {"test_metadata": generic, "config": test["settings"], "depends_on": {}}
        own = Asset("", test["name"], "test", ((target or asset).id,), None, node)
        claim = claim_of_test(change.project, own)
        paths = (change.new_path(asset, path) or path for path in claim.paths)
        theirs = (change.new_column(target or asset, n) or n for n in claim.target_columns)
        return replace(
            claim, paths=tuple(tuple(map(str, p)) for p in paths), target_columns=tuple(theirs)
        )

    def _target(self, call: str) -> Asset | None:
        version = _VERSION.search(call)
        names = re.findall(r"""["']([^"']+)["']""", _VERSION.sub("", call))
        name = ".".join([*names, *([f"v{version[1]}"] if version else [])])
        if len(named := self.change.selection.names.best(name)) == 1:
            return named[0] if named[0].is_stored else None
        referent = self.change.referent(name, self.table.file)
        return referent.asset if referent else None

    def _promises(self, claims: Iterable[Claim]) -> list[Promise]:
        sketch = replace(self.sketch, promises=[], notes=[])
        add_promises(sketch, claims, self.links)
        return sketch.promises

    def _drafted_from(self, promise: Promise) -> list[Rule]:
        """The contract's rules that say what the promise does. `draft` may have made them warn."""
        dialect, linked, file = self.sketch.dialect, self.trial.linked, self.table.file
        rules = [r for r in self.table.now().rules if file.at(r.location).key != "primaryKey"]

        def is_same(own: Rule, drafted: Rule) -> bool:
            has_same_form = (own.id, own.blocking) == (drafted.id, drafted.blocking)
            own, drafted = linked(own), linked(drafted)
            return has_same_form and own.implies(drafted, dialect) and drafted.implies(own, dialect)

        for form in (promise, replace(promise, is_blocking=False)):
            drafted = as_contract(replace(self.sketch, promises=[form])).rules
            found = [next((own for own in rules if is_same(own, d)), None) for d in drafted]
            if all(found):
                return list(filter(None, found))
        return []

    def _follow(self, old: Promise, rules: list[Rule], new: Promise | None) -> None:
        table, first = self.table, rules[0]
        if new and {*new.values} == {*old.values} and new == replace(old, values=new.values):
            return
        if not table.file.is_drafted:
            fate = "edited" if new else "gone"
            table.log.left.append(f"Kept {title_of(first)}, though {old.origin} is {fate}.")
        elif new is None:
            self._follow_removal(old, rules)
        else:
            if new.kind == "values" and new.is_blocking == old.is_blocking:
                set_values(table, first, list(new.values))
            else:
                for rule in rules:
                    table.file.at(rule.location).remove()
                was_softened = old.is_blocking and not first.blocking
                new = replace(new, is_blocking=new.is_blocking and not was_softened)
                table.add_rules(rule_keys(replace(self.sketch, promises=[new])))
            table.log.edits.append(f"Edited {title_of(first)}, as {old.origin} was edited.")

    def _follow_removal(self, old: Promise, rules: list[Rule]) -> None:
        """A test may be deleted just because the contract has its rule, so the rows decide."""
        for rule in rules:
            if rule.blocking and self.trial.breaks(rule):
                self.table.remove(
                    rule, f"{old.origin} no longer asks for it, and the rows break it"
                )
            else:
                self.table.log.left.append(
                    f"Kept {title_of(rule)}, though {old.origin} no longer asks for it."
                )

    def _report_shorter_lists(self, claims: Sequence[Claim]) -> None:
        tested = {folded(claim.paths[0]): claim for claim in claims if claim.values}
        for rule in self.table.now().rules if tested else ():
            if not (isinstance(rule, Allowed) and rule.blocking and rule.values is not None):
                continue
            claim = tested.get(folded(rule.paths[0]))
            lacking = [value for value in claim.values if value not in rule.values] if claim else []
            if claim and lacking and self.trial.breaks(rule):
                self.table.log.obstacles.append(
                    f"The rows break {title_of(rule)}, which lacks {listed(lacking, 10)} of "
                    f"{claim.title}. If that is meant, edit the rule."
                )


def _successor(old: Promise, fresh: Sequence[Promise]) -> Promise | None:
    def akin() -> Iterator[Promise]:
        yield from (new for new in fresh if (new.kind, new.paths) == (old.kind, old.paths))
        if old.kind == "unique":  # A key that gains or loses a column.
            yield from (n for n in fresh if n.kind == "unique" and {*n.paths} & {*old.paths})

    return next(akin(), None)
