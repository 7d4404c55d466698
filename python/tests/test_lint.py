"""A contract's SQL is read in the dialect of the warehouse that will run it."""

import json

import pytest
import yaml
from click.testing import CliRunner

from contract_guard.interfaces.cli.main import main
from contract_text import document

POSTGRES_ONLY = "select count(*) from {object} where to_tsvector(kind) @@ to_tsquery('x')"
SPARK_ONLY = "select count(`kind`) from {object}"


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("DBT_PROJECT_DIR", "DBT_PROFILES_DIR", "DBT_TARGET"):
        monkeypatch.delenv(name, raising=False)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def contract(folder, query, *types, top=""):
    body = {"quality": [{"type": "sql", "query": query, "mustBe": 0}]}
    if types:
        top = yaml.safe_dump({"servers": [{"server": kind, "type": kind} for kind in types]})
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "events.odcs.yaml"
    path.write_text(document("events", body, top))
    return path


@pytest.fixture
def project(tmp_path):
    """Its default target is Postgres, at a socket folder in which no server listens."""
    folder = tmp_path / "shop"
    (folder / "models").mkdir(parents=True)
    (folder / "models/events.sql").write_text("select 'a' as kind")
    (folder / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    login = {"host": str(folder), "port": 5432, "user": "u", "password": "", "retries": 0}
    outputs = {
        "prod": {"type": "postgres", "dbname": "d", "schema": "s", **login},
        "local": {"type": "duckdb", "path": "local.duckdb"},
    }
    profile = {"shop": {"target": "prod", "outputs": outputs}}
    (folder / "profiles.yml").write_text(yaml.safe_dump(profile))
    contract(folder / "contracts", POSTGRES_ONLY, "duckdb")
    return folder


@pytest.mark.parametrize("files", [[], ["shop/contracts"]], ids=["project", "files"])
def test_in_a_project_the_target_decides(project, files):
    passed = run("lint", *files, "--project-dir", project)
    assert (passed.exit_code, passed.stdout) == (0, "OK: 1 contract, 1 rule.\n")
    refused = run("lint", *files, "--project-dir", project, "--target", "local")
    assert refused.exit_code == 2
    assert "The query cannot be run as a rule" in refused.output


def test_pre_commit_finds_the_project_above_the_file(project):
    result = run("lint", "shop/contracts/events.odcs.yaml")
    assert (result.exit_code, result.stdout) == (0, "OK: 1 contract, 1 rule.\n")


def test_a_misspelled_target_is_an_error(project):
    result = run("lint", project / "contracts", "--target", "prodd")
    assert result.exit_code == 2
    assert "Did you mean 'prod'?" in result.output


def test_without_a_profile_the_server_decides(project):
    (project / "profiles.yml").unlink()
    assert run("lint", project / "contracts").exit_code == 2
    assert run("lint", contract(project / "contracts", POSTGRES_ONLY, "postgres")).exit_code == 0


def test_other_commands_read_the_contract_as_the_target_does(project):
    assert "Contracts: 1 of 1 model" in run("status", "--project-dir", project).stdout
    assert run("impact", "events", "--project-dir", project).exit_code == 0


@pytest.mark.parametrize(
    ("query", "types", "exit_code"),
    [
        (POSTGRES_ONLY, ["postgres"], 0),
        (POSTGRES_ONLY, ["postgresql"], 0),
        (POSTGRES_ONLY, [" PostgreSQL"], 0),
        (POSTGRES_ONLY, ["kafka", "duckdb", "postgres"], 0),
        (POSTGRES_ONLY, ["duckdb"], 2),
        (SPARK_ONLY, ["databricks"], 0),
        (SPARK_ONLY, ["postgres", "duckdb"], 2),
        ("select top 1 [kind] from {object}", ["sqlserver"], 0),
        ("select count(*) from {object}", [], 0),
        ("delete from {object}", [], 2),
        ("select 1; select 2", [], 2),
    ],
)
def test_without_a_project_the_server_decides(tmp_path, query, types, exit_code):
    result = run("lint", contract(tmp_path, query, *types))
    assert result.exit_code == exit_code
    assert "warning" not in result.output


@pytest.mark.parametrize(
    "top", ["", "servers: [{server: a, type: s3}]", "servers: none", "servers: [a, {type: [b]}]"]
)
def test_sql_of_an_unknown_dialect_only_warns(tmp_path, top):
    result = run("lint", contract(tmp_path, POSTGRES_ONLY, top=top), "--format", "json")
    assert result.exit_code == 0
    (note,) = json.loads(result.stdout)["notes"]
    assert note.startswith("events.odcs.yaml:9: warning: The query is not standard SQL")
