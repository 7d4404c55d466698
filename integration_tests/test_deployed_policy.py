"""Modes, limits, freezes, notices and CONTRACT_GUARD_REQUIRED, through real builds."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import STATUS_CONTRACT, approver

pytestmark = pytest.mark.slow

GOOD = "select 1 as id, 'active' as status"
OTHER = "select 1 as id, 'paused' as status"
BAD = "select 1 as id, 'probably_churned' as status"
TIDY = "select 0 + 1 as id, 'active' as status"


def test_modes_follow_the_ledgers_target_and_the_deployed_folder(project, keys):
    modes = [{"target": "dev", "mode": "sandbox"}, {"folder": "models/lab", "mode": "observe"}]
    project.policy(modes=modes)
    for name in ("changed", "breached", "relocated"):
        project.model(name, GOOD, STATUS_CONTRACT)
    project.write("models/lab/watched.sql", GOOD)
    project.contract("watched", STATUS_CONTRACT)
    assert project.build().success
    assert project.build("--target", "dev").success

    project.model("changed", OTHER)
    project.model("breached", BAD)
    project.write("models/lab/watched.sql", BAD)
    shutil.move(project.path / "models/relocated.sql", project.path / "models/lab")
    dev = project.build("--target", "dev", schema="dev")
    assert (dev.outcome("changed"), dev.trace("changed")["enforced"]) == ("escalated", False)
    assert project.rows("dev.changed") == [(1, "paused")]
    assert project.rows("dev.breached") == [(1, "active")]

    # The name that earns a sandbox, on production's schema. And a first approver, with a mode.
    project.replace("profiles.yml", ", schema: dev", "")
    project.policy(modes=modes, mode="observe", approvers=[approver(keys["olga"])])
    prod = project.build("--target", "dev")
    assert [t["outcome"] for t in prod.traces_of("policy")] == ["allowed", "escalated"]
    assert prod.failures("relocated") == {("asset.mode", None)}
    assert project.rows("changed") == project.rows("breached") == [(1, "active")]
    assert (prod.outcome("watched"), project.rows("watched")) == (
        "blocked",
        [(1, "probably_churned")],
    )


def test_no_setting_switches_the_guard_off_or_moves_its_ledger(project):
    project.model("people", GOOD, STATUS_CONTRACT)
    assert project.build().success
    project.model("people", OTHER, meta={"contract_guard": {"mode": "observe", "enabled": False}})
    project.replace("dbt_project.yml", "  shop:", "  contract_guard: {+schema: fresh}\n  shop:")
    assert project.build("--full-refresh").outcome("people") == "escalated"
    project.sql("drop table contract_guard_state")
    assert "has lost contract_guard_state" in project.build().output
    assert project.rows("people") == [(1, "active")]


def test_a_freeze_and_the_limits_hold_back_changes_that_keep_their_values(project):
    project.policy(
        freezes=[{"name": "always", "first_day": "2020-01-01"}],
        limits={"broken_consumers": 1, "criticality": "critical"},
        writers=[{"name": "AG*", "affected_consumers": 1, "broken_consumers": 5}],
    )
    readers = {"frozen": 0, "popular": 2, "breaks_one": 1, "breaks_two": 2, "free": 1, "vital": 0}
    for name, count in readers.items():
        project.model(name, GOOD, STATUS_CONTRACT if name == "frozen" else None)
        for n in range(count):
            project.model(f"{name}_{n}", f"select id from {{{{ ref('{name}') }}}}")
    project.model("routine", GOOD, STATUS_CONTRACT)
    project.exposure("close", "vital", ["id"], criticality="critical")
    assert project.build().success
    for name in readers:
        project.model(name, "select 'active' as status" if "breaks" in name else TIDY)
    build = project.build("--select", *readers, "routine")
    assert {name: {rule for rule, _ in build.failures(name)} for name in readers} == {
        "frozen": {"policy.freeze"},
        "popular": {"policy.affectedConsumers"},
        "breaks_one": {"consumer"},
        "breaks_two": {"consumer", "policy.affectedConsumers"},
        "free": set(),
        "vital": {"policy.criticality", "policy.freeze"},
    }
    assert [build.outcome(name) for name in ("breaks_one", "free", "routine")] == ["allowed"] * 3


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.answers.get(self.path, [200])
        if status == [None]:
            self.server.released.wait()
            return
        self.send_response(answer := status.pop(0) if status[1:] else status[0])
        self.end_headers()
        if answer == 200:
            self.server.received.append((self.path, body))

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.answers, server.received, server.released = {}, [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


def test_owners_are_told_once_and_a_dead_endpoint_loses_nothing(project, server, monkeypatch):
    url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("CHAT", f"{url}/secret-path")
    monkeypatch.setenv("CONTRACT_GUARD_ACTOR", "<!channel>")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    project.policy(
        webhooks=[
            {"name": "plain", "url": f"{url}/plain"},
            {
                "name": "chat",
                "url_env": "CHAT",
                "format": "slack",
                "teams": ["close team"],
                "timeout_seconds": 1,
                "retries": 0,
            },
        ]
    )
    project.model("people", GOOD)
    project.model("other", GOOD, STATUS_CONTRACT)
    project.exposure("close", "people", ["status"])
    project.exposure("ids", "people", ["id"])
    assert (project.build().success, server.received) == (True, [])

    server.answers = {"/plain": [503, 200], "/secret-path": [None]}
    project.model("people", OTHER)
    refused = project.build()
    ((path, notice),) = server.received
    assert (path, notice["owner"], notice["outcome"]) == ("/plain", "close team", "escalated")
    assert notice["trace_id"] == refused.trace("people")["trace_id"]

    server.answers = {"/secret-path": [302]}
    project.build()
    still_down = project.build("--select", "other")
    assert (still_down.success, "chat: it answered 302" in still_down.output) == (True, True)
    server.answers = {}
    assert [project.cli("notify").exit_code for _ in range(2)] == [0, 0]
    (_, (_, message)) = server.received
    assert "&lt;!channel&gt;" in message["text"]
    assert "secret-path" not in str([refused.output, project.rows("contract_guard_deliveries")])

    project.sql("update other set status = 'unheard of'")
    assert project.cli("audit").exit_code == 1
    assert [server.received[-1][1][key] for key in ("action", "asset")] == ["audit", "other"]


def test_the_pipeline_can_require_the_guard_and_its_ledger(project, monkeypatch):
    def refusal(*arguments):
        build = project.dbt(*arguments)
        assert (build.success, project.rows("people")) == (False, [(1, "active")])
        return build.output

    project.model("people", GOOD, STATUS_CONTRACT)
    monkeypatch.setenv("CONTRACT_GUARD_REQUIRED", "1")
    assert project.build().success
    monkeypatch.setenv("CONTRACT_GUARD_REQUIRED", project.rows("contract_guard_ledger")[0][0])
    assert project.build().success
    assert "has no ledger" in refusal("build", "--target", "dev")
    assert project.relations("dev") == set()

    project.model("people", BAD)
    project.replace("vendor/contract_guard/macros/hooks/enforce.sql", "'review', sql", "'begin'")
    assert project.dbt("deps").success
    assert "not the plugin's own: enforce" in refusal("build")
    for name in ("packages.yml", "package-lock.yml", "macros/contract_guard_shims.sql"):
        (project.path / name).unlink()
    shutil.rmtree(project.path / "dbt_packages")
    project.write("dbt_project.yml", "{name: shop, profile: shop}")
    assert "does not have the contract_guard package" in refusal("run")
