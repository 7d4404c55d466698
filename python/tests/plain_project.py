"""A small project and its ledger in an in-memory warehouse, for the pipeline without dbt."""

from dataclasses import replace
from datetime import UTC, datetime

from contract_guard.checks.invocation import Invocation
from contract_guard.core.decisions import Decision, Outcome, Risk
from contract_guard.ledger.deployed import DeployedState
from contract_guard.ledger.proposed import ProposedState
from contract_guard.ledger.state_diff import StateDiff
from contract_guard.ledger.store import Ledger
from contract_guard.manifest.compiler import NoCompiler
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


def matcher(policy, *signed):
    deployed = DeployedState(ledger_id="id", target_name="prod", database="", dialect=DUCKDB)
    proposed = ProposedState(project=Project("shop", {}, DUCKDB), database="")
    store, diff = SignatureStore(signed), StateDiff(deployed, proposed, ())
    return ApprovalMatcher(policy, "id", diff, lambda: store, DRAFT.decided_at)


def decided(facts, policy=None, *signed, **draft):
    policy = policy or Policy()
    return decide(replace(DRAFT, **draft), facts, policy, matcher(policy, *signed))


class PlainProject:
    def __init__(self, folder):
        self.folder = folder
        self.warehouse = Connection()
        self.ledger = Ledger(self.warehouse.engine, "memory", "main")
        self.nodes = {}
        (folder / "contracts").mkdir()

    def model(self, name, code="select 1", contract=None, parents=(), materialized="table"):
        self.nodes[f"model.shop.{name}"] = {
            "unique_id": f"model.shop.{name}",
            "name": name,
            "alias": name,
            "resource_type": "model",
            "package_name": "shop",
            "database": "memory",
            "schema": "main",
            "relation_name": f'"memory"."main"."{name}"',
            "original_file_path": f"models/{name}.sql",
            "raw_code": code,
            "config": {"materialized": materialized},
            "depends_on": {"nodes": [f"model.shop.{parent}" for parent in parents], "macros": []},
        }
        if contract:
            (self.folder / f"contracts/{name}.odcs.yaml").write_text(document(name, contract))

    def start(self, *selected):
        """A run, with both states loaded."""
        names = frozenset(f"model.shop.{name}" for name in selected) or frozenset(self.nodes)
        invocation = Invocation(project_dir=self.folder, target_name="prod", selected=names)
        project = Project("shop", {"nodes": self.nodes}, DUCKDB)
        parsed = lifecycle.ParsedProject(invocation, project, self.ledger, NoCompiler())
        with lifecycle.opening(parsed, self.warehouse) as (runner, _):
            lifecycle.start(runner, self.warehouse)
        return runner

    def traces(self):
        return self.warehouse.read("select asset, outcome from decision_traces order by decided_at")
