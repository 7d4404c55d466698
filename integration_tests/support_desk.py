"""A project whose source tables take direct writes."""

from harness import approver

CUSTOMERS = """
properties:
  - {name: id, primaryKey: true, customProperties: [{property: immutable, value: true}]}
  - name: status
    required: true
    enum: [active, paused, churned]
  - {name: balance, physicalType: "decimal(20,2)"}
  - {name: credit, customProperties: [{property: ownerOnly, value: true}]}
  - {name: email, classification: pii}
  - {name: unit price}
  - {name: joined}
  - {name: seen}
"""
ORDERS = (
    "properties: [{name: id, unique: true}, {name: customer, relationships: [{to: customers.id}]}]"
)
CALLS = """
customProperties: [{property: onViolation, value: quarantine}]
properties:
  - {name: id, primaryKey: true}
  - name: mood
    enum: [good, bad, unknown]
    customProperties:
      - {property: valueMapping, value: {great: good}}
      - {property: defaultValue, value: unknown}
  - {name: customer, relationships: [{to: customers.id}]}
"""


def set_up(project, keys):
    project.sql("""
        create schema app;
        create table app.customers (
            id int, status varchar, balance decimal(20, 2) default 0, credit int,
            email varchar, "unit price" double, joined date, seen timestamp
        );
        insert into app.customers (id, status) select range + 1, 'active' from range(50);
        create table app.orders as select 1 as id, 1 as customer;
        create table app.calls as select 1 as id, 'good' as mood, 1 as customer;
        create table app.secrets as select 1 as id;
        create macro peek(path) as (select content from read_text(path));
    """)
    tables = [{"name": name} for name in ("customers", "orders", "calls", "secrets")]
    project.write("models/sources.yml", f"sources: [{{name: app, tables: {tables}}}]")
    for name, contract in {"customers": CUSTOMERS, "orders": ORDERS, "calls": CALLS}.items():
        project.contract(name, contract)
    solvent = "properties: [{name: id}, {name: balance, logicalTypeOptions: {minimum: -100}}]"
    sql = "select id, balance from {{ source('app', 'customers') }}"
    project.model("balances", sql, solvent, materialized="view")
    project.exposure("billing", "balances", ["balance"])
    project.policy(approvers=[approver(keys["olga"])])
    build = project.build()
    assert build.success, build.output
    return project
