"""Who still reads an old version of a model, and when it may go without a signature."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from contract_guard.contracts import changes
from contract_guard.contracts.renamed import as_renamed
from contract_guard.core.decisions import Difference, Direction
from contract_guard.core.digests import canonical
from contract_guard.core.errors import Location
from contract_guard.core.text import listed
from contract_guard.ledger.state import Definition, DeployedAsset
from contract_guard.ledger.state_diff import StateDiff
from contract_guard.manifest import data_tests
from contract_guard.manifest.data_tests import DataTest
from contract_guard.manifest.project import Asset, asset_of
from contract_guard.manifest.versions import Version, label_of, unpinned, versions_of
from contract_guard.rules.keys import ForeignKey
from contract_guard.sql.parsing import UnreadableSqlError, tables_read

_REFERENCE = re.compile(r"contract_guard_(?:ref|env)\[[^\]]+\]|\{\{.*?\}\}", re.DOTALL)
"""In a stored query, or in a template."""


@dataclass(frozen=True)
class Reader:
    name: str
    unique_id: str
    kind: str
    owner: str | None
    how: str
    """How it reads the version, worded to follow its name."""


def is_due(definition: Definition) -> bool:
    date = datetime.fromisoformat(definition.deprecated_at) if definition.deprecated_at else None
    return date is not None and date.astimezone(UTC) <= datetime.now(UTC)


def day_of(definition: Definition) -> str | None:
    """dbt gives a plain date the time zone of the machine that parses it."""
    return definition.deprecated_at and definition.deprecated_at[:10]


def old_versions(diff: StateDiff) -> list[OldVersion]:
    """The project's deployed versions that have a newer one."""
    assets = diff.proposed.project.assets.values()
    found = (OldVersion.of(diff, a.id) for a in assets if a.node.get("version") is not None)
    return sorted(filter(None, found), key=lambda old: old.version.id)


def with_pins_of(proposed: Sequence[DataTest], deployed: Sequence[DataTest]) -> list[DataTest]:
    """A test is the same one if it only refers to another version of a model."""
    edited = {unpinned(canonical(test)): test for test in proposed if test not in deployed}
    return [t if t in proposed else edited.get(unpinned(canonical(t)), t) for t in deployed]


@dataclass(frozen=True)
class OldVersion:
    diff: StateDiff
    state: DeployedAsset
    version: Version
    successor: Version
    """The newest that is deployed and stays."""

    @classmethod
    def of(cls, diff: StateDiff, asset_id: str) -> OldVersion | None:
        state = diff.deployed.assets.get(asset_id)
        if state is None or (version := Version.of(asset_id, state.definition.name)) is None:
            return None
        later = (v for v in versions_of(diff.proposed.project, version.model_id) if version < v)
        states = ((v, diff.deployed.assets.get(v.id)) for v in later)
        built = [v for v, own in states if own and own.was_ever_whole]
        return cls(diff, state, version, built[-1]) if built else None

    @property
    def deprecation_date(self) -> str | None:
        return day_of(self.state.definition)

    def obstacle(self) -> str | None:
        """Why it is not retired. None if it is, so that removing it needs no signature."""
        if self.deprecation_date is None:
            return "no deprecation date is deployed for it, so nobody has had notice"
        if readers := self.readers():
            return f"it is still read by {listed((each.name for each in readers), 5)}"
        if is_due(self.state.definition) or not self.state.definition.contract:
            return None
        wait = f"so it stays until {self.deprecation_date}"
        if not self._had_readers():
            return f"its contract is for readers that dbt does not know, {wait}"
        if lost := self._lost_promises():
            return f"{self.successor} promises less ({listed(lost, 3)}), {wait}"
        return None

    def _had_readers(self) -> bool:
        """Whether anything that was ever deployed reads a version of the model."""
        inputs = (name for state in self.diff.deployed.states.values() for name in state.inputs)
        return any(name.startswith(f"{self.version.model_id}.v") for name in inputs)

    def is_referred_to(self) -> bool:
        """Much quicker than listing its readers."""
        return any(asset.id != self.state.asset_id for asset, _ in self._proposed_readers())

    def readers(self) -> list[Reader]:
        """In the project or as deployed. Its own generic tests go with it."""
        found: dict[str, Reader] = {}
        for asset, how in (*self._proposed_readers(), *self._deployed_readers()):
            definition = self.diff.proposed.definition(asset.id)
            owner = definition.owner if definition else asset.owner
            name = label_of(asset.id, asset.name)
            found.setdefault(asset.id, Reader(name, asset.id, asset.kind, owner, how))
        found.pop(self.state.asset_id, None)
        return sorted(found.values(), key=lambda each: (each.kind, each.name))

    def _proposed_readers(self) -> Iterator[tuple[Asset, str]]:
        proposed, own = self.diff.proposed, self.state.asset_id
        tree, table = proposed.project, self.diff.deployed.as_asset(own).table_name
        for child in map(tree.assets.__getitem__, tree.children.get(own, ())):
            if not (child.node.get("test_metadata") and child.node.get("attached_node") == own):
                yield child, "refers to it"
        for node in (tree.manifest.get("nodes") or {}).values():
            is_other = node["resource_type"] in ("operation", "analysis", "function")
            if is_other and own in node["depends_on"]["nodes"]:
                yield asset_of(node, {}), "refers to it"
        for source in tree.assets.values():
            if source.kind == "source" and source.table_name == table:
                yield source, "names its table"
        for asset_id in proposed.contracts:
            origin = proposed.bound.origins.get(asset_id)
            rules = () if origin else proposed.contracts[asset_id].rules
            keys = (r.target_id for r in rules if isinstance(r, ForeignKey) and not r.test_id)
            if own in (origin.targets if origin else keys):
                yield tree.assets[asset_id], "has a relationship to it in its contract"

    def _deployed_readers(self) -> Iterator[tuple[Asset, str]]:
        deployed, tree = self.diff.deployed, self.diff.proposed.project
        for name, state in deployed.assets.items():
            is_promised = name.startswith("exposure.") or state.definition.contract
            if not (is_promised or name in tree.assets):
                continue
            if self.state.asset_id in state.inputs or self._is_named_in(state.queries.values()):
                if name.startswith("exposure.") or not self._is_moving(name):
                    is_input = self.state.asset_id in state.inputs
                    how = "reads it as deployed" if is_input else "names its table"
                    yield tree.assets.get(name) or deployed.as_asset(name), how
            elif name in tree.assets and name not in self.diff.selected:
                targets = state.origin.targets if state.origin else ()
                if self.state.asset_id in map(deployed.successor, targets):
                    yield tree.assets[name], "has a relationship to it as deployed"

    def _is_moving(self, reader_id: str) -> bool:
        """Whether this run removes it or publishes an edit. A new `latest_version` is none."""
        if (reader := self.diff.proposed.project.assets.get(reader_id)) is None:
            return bool(self.diff.selected)
        if reader_id not in self.diff.selected or self._is_named_in([reader.node.get("raw_code")]):
            return False
        return any(
            part == "SQL" or part.startswith(("ephemeral ", "macro "))
            for part in self.diff.change(reader).code
        )

    def _is_named_in(self, queries: Iterable[str | None]) -> bool:
        """Whether one spells out its table. One that cannot be parsed may."""
        *_, schema, table = self.state.definition.place
        mention = re.compile(rf'(?:[.,(]|\bfrom\s|\bjoin\s)["`\s]*{re.escape(table)}\b', re.I)
        for query in filter(None, queries):
            if not mention.search(text := _REFERENCE.sub("other", query)):
                continue
            try:
                names = tables_read(text, self.diff.deployed.dialect)
            except UnreadableSqlError:
                return True
            if any(name[-2:] in ((table,), (schema, table)) for name in names):
                return True
        return False

    def _lost_promises(self) -> list[str]:
        """Those that the successor drops for columns that it keeps as they were."""
        deployed = self.diff.deployed
        heir = deployed.assets[self.successor.id]
        old, new = map(deployed.contract_of, (self.state, heir))
        if old is None or new is None:
            return ["it has no contract"]
        was, now = ({(n.lower(), t.text) for n, t in s.shape or ()} for s in (self.state, heir))
        reshaped = {name for name, _ in was - now}
        before, after = (
            [test for test in deployed.terms(state.asset_id) if not test["is_singular"]]
            for state in (self.state, heir)
        )
        differences = [
            *changes.compare(as_renamed(old, new, deployed.dialect), new, deployed.dialect),
            *data_tests.compare(with_pins_of(after, before), after, Location("", 1)),
        ]
        lost = [
            d.rule + f" on {d.column}" * bool(d.column)
            for d in differences
            if _weakens(d) and not reshaped & {*re.findall(r"\w+", _subject(d))}
        ]
        is_handed_over = self.state.definition.owner not in (None, heir.definition.owner)
        return [*dict.fromkeys(lost), *["owner.changed"] * is_handed_over]

    def tests_that_bind(self, tests: Sequence[DataTest]) -> Sequence[DataTest]:
        """Of its deployed tests. Singular ones may move on once no other reader is left."""
        if self.deprecation_date is None or any(r.kind != "test" for r in self.readers()):
            return tests
        kept = {test["name"] for test in self.diff.proposed.terms(self.state.asset_id)}
        return [test for test in tests if not test["is_singular"] or test["name"] in kept]


def _weakens(difference: Difference) -> bool:
    return difference.direction in (Direction.LOOSENED, Direction.BREAKING, Direction.REMOVED)


def _subject(difference: Difference) -> str:
    return (difference.column or difference.before).lower()
