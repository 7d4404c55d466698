"""A small project and its ledger in an in-memory warehouse, for the pipeline without dbt."""

from dataclasses import replace
from datetime import UTC, datetime

from contract_guard.checks.invocation import Invocation
from contract_guard.core.decisions import Decision, Outcome, Risk
from contract_guard.ledger.deployed import DeployedState
from contract_guard.ledger.proposed import ProposedState
from contract_guard.ledger.state_diff import StateDiff
from contract_guard.ledger.store import Ledger
from contract_guard.manifest.project import Project
from contract_guard.operations import lifecycle
from contract_guard.policy.approval_matcher import ApprovalMatcher
from contract_guard.policy.decide import decide
from contract_guard.policy.model import Policy
from contract_guard.policy.signature_store import SignatureStore
from contract_guard.warehouse.duckdb.dialect import DUCKDB
from contract_text import document
from plain_duckdb import Connection

DRAFT = Decision(
    trace_id="0123456789",
    decided_at=datetime(2027, 2, 10, tzinfo=UTC),
    invocation_id="run",
    actor="agent",
    action="build",
    asset="a",
    asset_id="model.shop.a",
    proposed_change="Build table a.",
    reason="",
    outcome=Outcome.ERROR,
    risk=Risk.HIGH,
)
PROPOSAL = StateDiff(
    DeployedState(ledger_id="id", target_name="prod", database="", dialect=DUCKDB),
    ProposedState(project=Project("shop", {}, DUCKDB), database=""),
    (),
)


def decided(facts, policy=None, *signed, **draft):
    policy, store = policy or Policy(), SignatureStore(signed)
    approvals = ApprovalMatcher(policy, "id", PROPOSAL, lambda: store, DRAFT.decided_at)
    return decide(replace(DRAFT, **draft), facts, policy, approvals)


class PlainProject:
    """Its models are plain SQL, so it is its own compiler."""

    def __init__(self, folder):
        self.folder = folder
        self.warehouse = Connection()
        self.ledger = Ledger(self.warehouse.engine, "memory", "main")
        self.nodes = {}
        (folder / "contracts").mkdir()

    def model(self, name, code="select 1 as id", contract=None, parents=()):
        self.nodes[f"model.shop.{name}"] = {
            "unique_id": f"model.shop.{name}",
            "name": name,
            "alias": name,
            "fqn": ["shop", name],
            "resource_type": "model",
            "package_name": "shop",
            "database": "memory",
            "schema": "main",
            "relation_name": f'"memory"."main"."{name}"',
            "original_file_path": f"models/{name}.sql",
            "raw_code": code,
            "config": {"materialized": "table"},
            "depends_on": {"nodes": [f"model.shop.{parent}" for parent in parents], "macros": []},
        }
        if contract:
            (self.folder / f"contracts/{name}.odcs.yaml").write_text(document(name, contract))

    def compile(self, asset_id, *_, **__):
        return self.nodes[asset_id]["raw_code"]

    def parsed(self, **options):
        invocation = Invocation(
            project_dir=self.folder, target_name="prod", selected=frozenset(self.nodes), **options
        )
        project = Project("shop", {"nodes": dict(self.nodes)}, DUCKDB)
        return lifecycle.ParsedProject(invocation, project, self.ledger, self)

    def start(self, **options):
        """The runner of a new run, with both states loaded."""
        with lifecycle.opening(self.parsed(**options), self.warehouse) as (runner, _):
            lifecycle.start(runner, self.warehouse)
        return runner

    def rows(self, name):
        return self.warehouse.read(f"from {name} order by all")

    def outcomes(self, asset):
        """As the ledger has them, the oldest first."""
        query = f"select outcome from decision_traces where asset = '{asset}' order by rowid"
        return [outcome for (outcome,) in self.warehouse.read(query)]
