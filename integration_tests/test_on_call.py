"""A night on call: a refusal says which rows, one waiver is enough, and the channel hears once."""

import json
import os
import shutil
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import time_machine

from contract_guard.pipeline import webhooks
from contract_guard.policy import signatures
from contract_guard.policy.model import Webhook
from harness import STATUS_CONTRACT, approver

pytestmark = pytest.mark.slow

ROWS = "select 1 as id, 'active' as status union all select 7, '%s' union all select 9, '%s'"
RENAMED = STATUS_CONTRACT.replace("name: status", "name: state")
CLASSIFIED = STATUS_CONTRACT.replace("name: id", "name: ssn\n    classification: restricted")


class Channel(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, wait = self.server.answers.pop(0) if self.server.answers else (200, None)
        self.server.posts.append((self.path, status, body))
        self.send_response(status)
        if wait:
            self.send_header("Retry-After", wait)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def channel():
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Channel) as server,
        pytest.MonkeyPatch.context() as env,
    ):
        env.setenv("NO_PROXY", "127.0.0.1")
        server.answers, server.posts = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def heard(channel, path="/all"):
    posts, channel.posts[:] = channel.posts[:], []
    return [body for own, status, body in posts if (own, status) == (path, 200)]


def ref(name):
    return f"{{{{ ref('{name}') }}}}"


@pytest.fixture(scope="module")
def night(new_project, keys, channel):
    project = new_project()
    project.policy(
        approvers=[approver(keys["olga"]), approver(keys["fiona"]), approver(keys["omar"], "SRE")],
        approvals={"count": 2, "on_call": ["omar"], "on_call_hours": 3},
        webhooks=[{"name": "all", "url": f"{channel.url}/all", "pause_seconds": 0}],
        review_url="https://review.example.com",
    )
    for name in ("raw", "other_raw", "shared_raw"):
        project.raw(name, ROWS % ("active", "paused"))
    project.model("people", "select * from raw", STATUS_CONTRACT, "team: {name: Sales}")
    project.model("between", f"select id, status as state from {ref('people')}")
    project.model("renamed", f"select * from {ref('between')}", RENAMED, "team: {name: Finance}")
    project.model("shown", f"select * from {ref('people')}", STATUS_CONTRACT, materialized="view")
    joined = f"select p.id, o.status from {ref('people')} p join other_raw o on p.id = o.id"
    project.model("joined", joined, STATUS_CONTRACT)
    project.model("stg", "select * from shared_raw")
    project.model("left_one", f"select * from {ref('stg')}", STATUS_CONTRACT)
    project.model("right_one", f"select id as ssn, status from {ref('stg')}", CLASSIFIED)
    project.exposure("close", "renamed")
    assert project.build().success
    for name in ("raw", "other_raw", "shared_raw"):
        project.raw(name, ROWS % ("gone", "gone"))
    refused = project.build()
    alarms = heard(channel)
    project.build()
    repeated = heard(channel)
    waived = project.sign("waive", refused.trace("people"), keys["omar"], "--rule", "enum:status")
    told = heard(channel)
    through = project.build("--select", "people+")
    afterwards = heard(channel)
    project.model("between", f"select id, status as state from {ref('people')} where id > 0")
    edited = project.build("--select", "people+")
    with time_machine.travel(datetime.now(UTC) + timedelta(hours=3, minutes=1)):
        morning = project.build("--select", "people")
    return SimpleNamespace(**locals())


def test_a_refusal_has_the_keys_a_query_and_the_ways_forward(night):
    (finding,) = [f for f in night.refused.findings_of("people") if f["asset"] == "people"]
    assert finding["failing_keys"] == "id = 7; id = 9"
    assert sorted(night.project.sql(finding["failing_query"])) == [(7, "gone"), (9, "gone")]
    waive = f"contract-guard waive {finding['trace_id'][:8]} --rule enum:status --key FILE"
    for words in ("rows:     id = 7; id = 9", "query:    with proposed as (", waive):
        assert words in night.refused.output


def test_the_query_of_a_view_runs_on_the_refused_rows_of_its_parent(night):
    (finding,) = [f for f in night.refused.findings_of("people") if f["asset"] == "shown"]
    assert sorted(night.project.sql(finding["failing_query"])) == [(7, "gone"), (9, "gone")]


def test_a_classified_key_is_masked(night):
    assert night.refused.findings_of("right_one")[0]["failing_keys"] == "ssn = ***"


def test_one_incident_is_one_message_that_names_the_target(night):
    assert sorted(sorted(each["assets"]) for each in night.alarms) == [
        ["left_one", "right_one"],
        ["people"],
    ]
    (own,) = (each for each in night.alarms if each["asset"] == "people")
    assert (own["target"], own["owner"]) == ("prod", "Sales")
    assert {*own["owners"]} == {"Sales", "Finance", "close team"}
    assert own["review_url"] == f"https://review.example.com/review/{own['trace_id']}"
    assert night.repeated == []


def test_whoever_is_on_call_waives_alone_and_the_owners_are_told_at_once(night):
    assert "still needs" not in night.waived.output
    assert "without the usual signatures until" in " ".join(night.waived.output.split())
    (told,) = night.told
    assert (told["action"], told["approved_by"]) == ("waive", "omar")
    assert {"Sales", "Finance"} <= {*told["owners"]}


def test_the_waiver_covers_the_same_breach_below_and_no_other(night):
    for name in ("people", "shown", "renamed"):
        assert night.through.trace(name)["approved_by"] == "omar"
    assert night.through.trace("people")["reason"].startswith(
        "Waived by omar: people.status (enum): 2 of"
    )
    assert night.through.outcome("joined") == "blocked"
    assert len([each for each in night.afterwards if each["outcome"] == "allowed"]) == 1


def test_it_does_not_cover_edited_code_or_outlast_its_hours(night):
    assert not night.edited.success
    assert "renamed" not in {t["asset"] for t in night.edited.traces if t["passed"]}
    assert night.morning.outcome("people") == "blocked"


def test_being_on_call_approves_nothing(night, keys):
    night.project.contract(
        "left_one",
        STATUS_CONTRACT.replace("churned", "churned}, {value: gone"),
        "team: {name: Sales}",
    )
    trace = night.project.build("--select", "left_one").trace("left_one")
    night.project.sign("approve", trace, keys["omar"])
    assert night.project.build("--select", "left_one").outcome("left_one") == "escalated"


def test_a_sandbox_tells_only_those_who_ask_and_a_pause_is_kept(project, channel):
    hooks = [{"name": name, "url": f"{channel.url}/{name}"} for name in ("all", "dev")]
    project.policy(mode="sandbox", webhooks=[hooks[0], hooks[1] | {"sandboxes": True}])
    project.model("people", ROWS % ("gone", "gone"), STATUS_CONTRACT)
    heard(channel)
    channel.answers[:] = [(429, "600")]
    project.build()
    assert "asked for a pause" in project.cli("notify").output
    assert [post[:2] for post in channel.posts] == [("/dev", 429)]
    with time_machine.travel(datetime.now(UTC) + timedelta(minutes=11)):
        assert project.cli("notify").exit_code == 0
    assert len(heard(channel, "/dev")) == 1


def test_posts_are_paced_and_wait_as_long_as_they_are_asked_to(channel, monkeypatch):
    pauses = []
    monkeypatch.setattr(
        webhooks, "time", SimpleNamespace(sleep=pauses.append, monotonic=time.monotonic)
    )
    channel.answers[:] = [(200, None), (429, "7"), (503, "soon")]
    notices = [{"notice_id": str(number)} for number in range(3)]
    answers = webhooks.send_all(Webhook(name="all", url=channel.url), channel.url, notices)
    assert [answer.failure for answer in answers] == [None] * 3
    assert pauses == [0, 1, 7, 0.4, 1]


def test_a_read_only_check_offers_no_command_for_a_trace_that_is_not_there(project, keys):
    project.policy(approvers=[approver(keys["olga"])])
    for name in ("people", "broken"):
        project.model(name, ROWS % ("active", "paused"), STATUS_CONTRACT)
    project.build()
    project.model("people", ROWS % ("paused", "paused"))
    assert "without --read-only" in " ".join(project.cli("check", "--read-only").output.split())
    project.model("broken", ROWS % ("gone", "paused"))
    for form in ("text", "markdown", "json", "github", "junit"):
        output = " ".join(project.cli("check", "--read-only", f"--format={form}").output.split())
        for command in ("approve", "waive", "explain"):
            assert f"contract-guard {command}" not in output, form


def test_a_hardware_keys_prompt_is_shown(keys, tmp_path, monkeypatch, capfd):
    real = shutil.which("ssh-keygen")
    (tmp_path / "ssh-keygen").write_text(
        f'#!/bin/sh\necho "Confirm user presence for key ED25519-SK" >&2\nexec {real} "$@"\n'
    )
    (tmp_path / "ssh-keygen").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert "SSH SIGNATURE" in signatures.sign("text", keys["olga"])
    assert capfd.readouterr().err == "Confirm user presence for key ED25519-SK\n"


def test_an_error_that_names_only_columns_is_not_masked(new_project):
    project = new_project()
    project.model("people", "select 1 as ssn, 'active' as status", CLASSIFIED)
    project.raw("raw", "select 1 as id, 'web' as channel")
    project.model("sales", "select channel from raw a join raw b on a.id = b.id")
    project.model("grouped", "select channel, count(*) as n from raw")
    build = project.build()
    for name in ("sales", "grouped"):
        assert "channel" in build.trace(name)["reason"]
        assert "***" not in build.trace(name)["reason"]
