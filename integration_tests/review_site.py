"""Runs `contract-guard serve` in a process of its own, and visits it without a browser."""

import contextlib
import json
import re
import socket
import subprocess
import sys

import requests

from contract_guard.policy.passkeys import decoded

MAIN = "from contract_guard.interfaces.cli.main import main; main()"
AMOUNTS = "properties: [{name: id, primaryKey: true}, {name: amount}, {name: status, enum: [paid]}]"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def serving(folder, port, *options):
    """Yields what it prints, which it does once it listens."""
    command = [sys.executable, "-c", MAIN, "serve", f"--port={port}", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = server.stdout.readline()
            assert line, "The server did not start."
            yield line
        finally:
            server.terminate()


def finance_project(project):
    """Orders, their revenue, and a dashboard each for Finance and Sales."""
    rows = "(1, 12500, 'paid'), (2, 48000, 'paid'), (3, 91250, 'paid')"
    project.raw("raw_orders", f"select * from (values {rows}) as t (id, amount, status)")
    team = "team: {name: Finance}"
    project.model("orders", "select\n  id,\n  amount,\n  status\nfrom raw_orders\n", AMOUNTS, team)
    project.model(
        "revenue", "select status, sum(amount) as net from {{ ref('orders') }} group by 1"
    )
    owners = {"month_end_close": ("Finance", "revenue"), "order_book": ("Sales", "orders")}
    exposures = [
        {"name": n, "type": "dashboard", "owner": {"name": team}, "depends_on": [f"ref('{model}')"]}
        for n, (team, model) in owners.items()
    ]
    project.write("models/exposures.yml", json.dumps({"exposures": exposures}))
    return project


def raise_prices(project):
    project.replace("models/orders.sql", "  amount,", "  amount * 11 / 10 as amount,")


class Visitor:
    def __init__(self, origin, authenticator=None):
        self.origin, self.authenticator = origin, authenticator
        self.http, self.headers = requests.Session(), {"Origin": origin}
        self.http.trust_env = False

    def get(self, path, **options):
        return self.http.get(self.origin + path, **options)

    def post(self, name, body=None, **headers):
        headers = self.headers | headers
        return self.http.post(f"{self.origin}/api/{name}", json=body or {}, headers=headers)

    def page(self, path):
        """The data from which the page is drawn."""
        return json.loads(re.search(r'id="data">(.*?)</script>', self.get(path).text)[1])

    def review(self, trace):
        return self.page(f"/review/{trace['trace_id']}")

    def answered(self, name, body=None, by=None, **faults):
        """The body of a ceremony's second request."""
        begun = self.post(f"{name}/begin", body)
        assert begun.ok, begun.text
        challenge = decoded(begun.json()["options"]["challenge"])
        assertion = (by or self.authenticator).answer(challenge, **faults)
        return {"ticket": begun.json()["ticket"], "assertion": vars(assertion)}

    def sign_in(self, **faults):
        return self.post("sign-in", self.answered("sign-in", **faults))

    def choice(self, trace, verdict="approve", **more):
        offer = self.review(trace)["offers"].get(verdict, {"covers": [trace["trace_id"]]})
        usual = {"trace_id": trace["trace_id"], "verdict": verdict, "reason": "agreed"}
        return usual | {"covers": offer["covers"]} | more

    def decide(self, trace, verdict="approve", **more):
        done = self.post("verdict", self.answered("verdict", self.choice(trace, verdict, **more)))
        assert done.ok, done.text

    def registered(self, token, **faults):
        begun = self.post("enrol/begin", {"token": token})
        assert begun.ok, begun.text
        challenge = decoded(begun.json()["options"]["challenge"])
        credential = self.authenticator.registration(challenge, **faults)
        return {"token": token, "ticket": begun.json()["ticket"], "credential": credential}
