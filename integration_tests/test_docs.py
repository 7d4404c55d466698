"""The README's contract, refusal and queries, and the manual's queries, as they are printed."""

import contextlib
import re
import shlex

from contract_guard.interfaces.cli.bundled import package_root
from contract_guard.policy.files import parse_policy


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (package_root() / page).read_text(), re.DOTALL)


def test_the_docs_show_what_happens(project):
    project.write("contracts/customers.odcs.yaml", blocks("README.md", "yaml")[0])
    rows = "(1, 'active'), (2, 'paused'), (3, 'probably_churned')"
    project.model("customers", f"from (values {rows}) as t (id, status)")
    project.model("report", "from {{ ref('customers') }}")
    output = project.build().output
    for line in blocks("README.md", "text")[0].splitlines():
        assert line in output
    queries = blocks("README.md", "sql") + blocks("docs/evidence.md", "sql")
    assert [len(project.sql(query)) for query in queries] == [1, 1, 1]


def test_the_page_on_impact_shows_what_happens(project):
    project.write("models/exposures.yml", blocks("docs/impact.md", "yaml")[0])
    project.model("revenue", "select 1 as month, 2.5 as total")
    assert project.build().success
    project.model("revenue", "select 1 as month, 'much' as total")
    names = {}
    with contextlib.chdir(project.path):
        exec(blocks("docs/impact.md", "python")[0], names)
    assert (names["owners"], names["refused"]) == ({"Finance"}, ["revenue"])


def test_the_policies_in_the_manual_load():
    limits, notices = (
        parse_policy(text, "policy.yml") for text in blocks("docs/policy.md", "yaml")
    )
    assert (limits.mode_for("dev"), len(notices.webhooks)) == ("sandbox", 2)


def test_the_page_on_writes_shows_what_happens(desk):
    statement = shlex.split(blocks("docs/writes.md", "sh")[0].splitlines()[0])
    assert desk.cli(*statement[1:]).exit_code == 0
    with contextlib.chdir(desk.path):
        exec(blocks("docs/writes.md", "python")[0], {})
    rows = desk.sql("select id, status from app.customers where id in (2, 99) order by 1")
    assert rows == [(2, "paused"), (99, "active")]
