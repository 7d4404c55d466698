"""Direct writes on Postgres, under the roles that `init` prints."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import psycopg2
import pytest

import support_desk
from contract_guard import Writer
from harness import STATUS_CONTRACT, approver

NEW = "insert into customers (id, status, {}) values (99, 'active', {})"


@pytest.fixture(scope="module")
def desk(new_project, keys):
    project = new_project()
    warehouse = project.warehouse
    project.sql("""
        create role agent login;
        grant all on schema main to agent;
        create schema app;
        create table app.customers (
            id int, status text, balance numeric(20, 2) default 0, credit int,
            email varchar(20), "unit price" float, joined date, seen timestamp
        );
        insert into app.customers (id, status) select generate_series(1, 50), 'active';
        create table app.orders (id int generated always as identity, customer int, tags int[]);
        insert into app.orders (customer) values (1);
        create table app.calls as select 1 as id, 'good' as mood, 1 as customer;
        create function app.peek() returns text language sql as 'select 1';
        grant usage on schema app to agent;
        grant all on all tables in schema app to agent;
    """)
    warehouse.outputs = {
        "prod": warehouse.output("agent"),
        "writer": warehouse.output("contract_guard_writer"),
    }
    project.move_to(warehouse)
    tables = [{"name": name} for name in ("customers", "orders", "calls")]
    project.write("models/sources.yml", f"sources: [{{name: app, tables: {tables}}}]")
    project.contract("customers", support_desk.CUSTOMERS)
    project.contract("orders", support_desk.ORDERS[:-1] + ", {name: tags}]")
    project.contract("calls", support_desk.CALLS)
    project.model(
        "statuses",
        "select id, status from {{ source('app', 'customers') }}",
        STATUS_CONTRACT,
        materialized="view",
    )
    project.policy(approvers=[approver(keys["olga"])])
    assert (build := project.build()).success, build.output
    project.sql(json.loads(project.cli("init", "--format=json").stdout)["roles"])
    return project


@pytest.fixture(scope="module")
def writer(desk):
    with Writer(project_dir=desk.path, target="writer") as opened:
        yield opened


@pytest.mark.parametrize(
    "statement",
    [
        "update decision_traces set outcome = 'allowed'",
        "delete from contract_guard_state",
        "truncate decision_findings",
        "drop table contract_guard_chain",
        "alter table decision_traces rename to old",
        "drop schema main cascade",
        "update app.customers set status = 'probably_churned'",
        "insert into app.calls values (2, 'odd', 1)",
        "set role contract_guard_writer",
    ],
)
def test_the_agents_role_can_only_append_to_the_ledger_and_read_sources(desk, statement):
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        desk.warehouse.query(statement, "agent")


def test_the_agent_still_builds_and_writes_only_through_the_guards_role(desk):
    assert (build := desk.build()).success, build.output
    statement = (
        "write",
        "customers",
        "--sql",
        "update customers set status = 'paused' where id = 40",
    )
    assert "permission denied" in desk.cli(*statement).output
    assert desk.cli(*statement, "--target=writer").exit_code == 0
    assert desk.sql("select status from statuses where id = 40") == [("paused",)]


@pytest.mark.parametrize(
    ("sql", "outcome", "cause"),
    [
        ("update customers set status = 'probably_churned' where id = 2", "blocked", "enum"),
        ("insert into customers (id, status) values (2, 'active')", "blocked", "primaryKey"),
        (NEW.format("balance", 7.125), "blocked", "storedType"),
        (NEW.format("balance", "'7.125'"), "blocked", "storedType"),
        (NEW.format("balance", "'many'"), "blocked", "storedType"),
        (NEW.format("email", "repeat('x', 21)"), "blocked", "storedType"),
        (NEW.format("seen", "'2024-01-01 10:00:00+02'"), "blocked", "storedType"),
        (NEW.format("score", 1), "blocked", "extraColumn"),
        ("delete from customers where id = 1", "blocked", "relationship"),
        ("update customers set id = 98 where id = 2", "escalated", "write.immutable"),
        ("delete from customers where id > 1", "escalated", "write.cap"),
        (NEW.format("email", "pg_read_file('PG_VERSION')"), "error", "could reach beyond"),
        (NEW.format("email", "('PG_VERSION'::text).pg_read_file"), "error", "could reach beyond"),
        (NEW.format("email", "app.peek()"), "error", "could reach beyond"),
        (NEW.format("email", "set_config('role', 'admin', false)"), "error", "could reach beyond"),
        ("delete from customers; drop table app.orders", "error", "2 statements"),
    ],
)
def test_a_refused_write_changes_nothing(desk, writer, sql, outcome, cause):
    before = desk.rows("app.customers")
    decision = writer.write("customers", sql=sql).decision
    assert (decision.outcome, cause in decision.reason) == (outcome, True), decision.reason
    assert desk.rows("app.customers") == before


@pytest.mark.parametrize(
    "sql",
    [
        "insert into app.customers (id, status, balance, joined) values (101, 'active', default, "
        "'2024-02-29'), (102, 'paused', 1.5, current_date)",
        "insert into app.customers (id, status, email) select 103, 'active', 'O''Hare; \\ %s'",
        "update app.customers as c set status = 'paused', balance = balance + 1.25, "
        "email = upper(status) from app.orders as o where c.id = o.id + 3",
        "delete from app.customers as c using app.orders as o where c.id = o.customer + 4",
        "merge into app.customers as c using (values (6, 'paused'), (7, 'churned'), (106, "
        "'active')) as s (id, status) on c.id = s.id "
        "when matched "
        "and s.status = 'churned' then delete when matched then update set status = s.status "
        "when not matched then insert (id, status) values (s.id, s.status)",
    ],
)
def test_an_allowed_write_does_what_the_engine_would(desk, writer, sql):
    expected = desk.sql(f"begin; {sql}; select * from app.customers order by id")
    result = writer.write("customers", sql=sql)
    assert result.is_written, result.decision.reason
    assert desk.sql("select * from app.customers order by id") == expected


def test_files_objects_remedies_and_approvals(desk, writer, keys):
    desk.write("rows.csv", "ID;Status;Balance;Joined\n70;active;1.234,50;31.01.2024\n")
    desk.write(
        "rows.jsonl",
        '{"id": 71, "status": "active"}\n{"id": 72, "status": "active", '
        '"balance": 123456789012345678.91}',
    )
    for name in ("rows.csv", "rows.jsonl"):
        assert (result := writer.write("customers", file=desk.path / name)).is_written, (
            result.decision.reason
        )
    assert writer.write("customers", rows=[{"id": 70, "status": "paused"}], upsert=True).is_written
    assert desk.sql(
        "select status, balance, joined from app.customers where id between 70 and 72 order by id"
    ) == [
        ("paused", Decimal("1234.50"), date(2024, 1, 31)),
        ("active", 0, None),
        ("active", Decimal("123456789012345678.91"), None),
    ]
    assert writer.write("orders", rows=[{"customer": 2, "tags": [1, None]}]).is_written
    assert desk.sql("select id, tags from app.orders where customer = 2") == [(2, [1, None])]

    calls = [{"id": 2, "mood": "great", "customer": 1}, {"id": 3, "mood": "bad", "customer": 777}]
    assert writer.write("calls", rows=calls).decision.rows_held == 1
    assert writer.write("customers", rows=[{"id": 777, "status": "active"}]).is_written
    assert (
        released := desk.cli("quarantine", "release", "--asset=calls", "-t", "writer")
    ).exit_code == 0, released.output
    assert desk.rows("app.calls")[1:] == [(2, "good", 1), (3, "bad", 777)]

    credit = "update customers set credit = 5 where id = 9"
    desk.approve(vars(writer.write("customers", sql=credit).decision), keys["olga"])
    assert writer.write("customers", sql=credit).decision.approved_by == "olga"


def test_many_writers_cannot_repeat_a_key_or_break_the_chain(desk):
    def write(_):
        with Writer(project_dir=desk.path, target="writer") as own:
            rows = ([{"id": n, "status": "active"}] for n in range(500, 510))
            return [str(own.write("customers", rows=each).outcome) for each in rows]

    with ThreadPoolExecutor(6) as pool:
        outcomes = [outcome for own in pool.map(write, range(6)) for outcome in own]
    assert sorted(outcomes) == ["allowed"] * 10 + ["blocked"] * 50
    assert desk.sql("select count(*) from app.customers where id between 500 and 509") == [(10,)]
    assert (verified := desk.cli("verify")).exit_code == 0, verified.output
