"""From an invitation to a published change, in Chromium, on the engine that TEST_ENGINE names."""

import json
import re
import shlex
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from browser.owner_phone import Phone
from browser.report_page import chromium

from harness import approver
from review_site import finance_project, free_port, raise_prices, serving


class Chat(BaseHTTPRequestHandler):
    """Takes notices, and shows the link of the last one on a page of another site."""

    def do_POST(self):
        self.server.notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.end_headers()

    def do_GET(self):
        link = re.search(r"http://localhost:\d+/review/[\w-]+", self.server.notices[-1]["text"])
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(f'<a href="{link[0]}">Review</a>'.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def chat():
    with ThreadingHTTPServer(("127.0.0.1", 0), Chat) as server:
        server.notices, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_an_owner_enrols_follows_a_notice_and_approves_on_a_phone(new_project, keys, chat):
    project, port = finance_project(new_project()), free_port()
    project.policy(
        approvers=[approver(keys["olga"])],
        review_url=f"http://localhost:{port}",
        webhooks=[{"name": "chat", "url": chat.url, "format": "slack", "teams": ["Finance"]}],
    )
    assert project.build().success

    with serving(project.path, port), chromium() as browser:
        phone = Phone(browser)
        invited = project.cli("invite", "fiona", "--team", "Finance", "--format=json")
        code, command = phone.enrol(json.loads(invited.stdout)["link"])
        phone.check_layout("enrolled")
        listing = project.cli("invitations").output
        assert code in listing
        assert command in listing

        phone.tab.goto(f"http://localhost:{port}/")
        phone.press("Sign in with your passkey")
        phone.shows("[role=alert]", "not on the list of approvers")
        phone.check_layout("sign-in")

        assert project.cli(*shlex.split(command)[1:]).exit_code == 0
        assert code in project.approve(project.build().trace("policy"), keys["olga"])
        assert project.build().success

        raise_prices(project)
        assert project.build().outcome("orders") == "escalated"
        assert project.rows("revenue", "net") == [(151_750,)]

        phone.tab.goto(chat.url)
        phone.tab.click("a")
        phone.press("Sign in with your passkey")
        phone.shows("#state", "Waiting for you")
        for figure in ("month_end_close", "151,750", "166,925", "+10%"):
            phone.shows("#mine", figure)
        phone.shows("#change", "+  amount * 11 / 10 as amount,")
        phone.shows("#radius", "order_book")
        order = phone.tab.eval_on_selector_all("section", "all => all.map(each => each.id)")
        assert order[0] == "mine"
        assert order.index("change") < order.index("radius") < order.index("decide")
        phone.check_layout("proposal")

        phone.tab_to("[name=reason]")
        phone.tab.keyboard.type("The new price list starts today")
        phone.tab_to("[name=approve]")
        phone.tab.keyboard.press("Enter")
        phone.shows("#state", "is published with the next update")
        phone.check_layout("approved")

        build = project.build()
        assert build.success, build.output
        assert build.trace("orders")["approved_by"] == "fiona"
        assert project.rows("revenue", "net") == [(166_925,)]
        assert project.cli("verify").exit_code == 0

        # The session comes along with a link from another site.
        phone.tab.goto(chat.url)
        phone.tab.click("a")
        phone.shows("header", "fiona")
        phone.press("Sign out")
        phone.shows("h1", "Sign in")
        assert phone.errors == []
