"""The rules on change since the previous build, from ODCS and from dbt's `meta`."""

import pytest

pytestmark = pytest.mark.slow

ORDERS = """
quality: [{type: custom, engine: contract_guard, implementation: {rowCountChange: {fall: 20}}}]
properties:
  - {name: id, logicalType: integer}
  - name: amount
    logicalType: integer
    quality:
      - {type: custom, engine: contract_guard, implementation: {sumChange: 10}, severity: warning}
"""
PROPERTIES = """
models:
  - name: payments
    config:
      meta: {contract_guard: {drift: {action: off}}}
    columns:
      - name: amount
        config:
          meta: {contract_guard: {sumChange: 25%}}
"""
SELECT = "select id, amount from {{ target.schema }}.raw_orders"


def supply(project, count, amount):
    rows = (f"select {n} as id, {amount} as amount" for n in range(count))
    project.raw("raw_orders", " union all ".join(rows))


@pytest.fixture
def shop(new_project):
    project = new_project()
    supply(project, 10, 5)
    project.model("orders", SELECT, ORDERS, materialized="table")
    project.model("payments", SELECT, materialized="table")
    project.write("models/properties.yml", PROPERTIES)
    first = project.build()
    assert first.published("orders")
    skipped = {found["rule"] for found in first.findings_of("orders", "not_evaluated")}
    assert skipped >= {"rowCountChange", "sumChange"}
    return project


def test_a_build_is_compared_with_the_last_published_one(shop):
    supply(shop, 5, 5)
    for _ in range(2):
        halved = shop.build()
        assert [halved.outcome(name) for name in ("orders", "payments")] == ["blocked"] * 2
    observed = {found["rule"]: found["observed"] for found in halved.findings_of("orders")}
    assert observed["rowCountChange"] == "5 rows, 50% fewer than the 10 of the previous build"
    assert halved.failures("payments") == {("sumChange", "amount")}
    assert len(shop.rows("orders")) == len(shop.rows("payments")) == 10

    supply(shop, 12, 5)
    grown = shop.build()
    assert ("sumChange", "amount") in grown.failures("orders")
    assert len(shop.rows("orders")) == len(shop.rows("payments")) == 12


def test_a_wider_limit_needs_an_approval(shop):
    shop.replace("contracts/orders.odcs.yaml", "fall: 20", "fall: 60")
    shop.replace("models/properties.yml", "25%", "60%")
    supply(shop, 5, 5)
    widened = shop.build()
    for name in ("orders", "payments"):
        assert widened.outcome(name) == "escalated"
        assert "contract.ruleLoosened" in {rule for rule, _ in widened.failures(name)}
        assert len(shop.rows(name)) == 10


def test_an_updated_contract_keeps_the_rule_of_a_renamed_column(shop):
    for name in ("orders", "payments"):
        shop.replace(f"models/{name}.sql", "amount", "amount as total")
    result = shop.cli("draft", "--update")
    assert result.exit_code == 0, result.output
    for file in ("contracts/orders.odcs.yaml", "models/properties.yml"):
        text = (shop.path / file).read_text()
        assert "sumChange" in text.partition("name: total")[2]
    assert shop.cli("lint").exit_code == 0
