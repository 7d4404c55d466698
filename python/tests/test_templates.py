import pytest

from contract_guard.manifest.project import Project
from contract_guard.manifest.templates import render_branches
from contract_guard.warehouse.duckdb.dialect import DUCKDB


@pytest.mark.parametrize(
    ("code", "queries"),
    [
        ("{{ config(enabled=var('on', false) | as_bool) }}select 1", ["select 1"]),
        ("{{ config({'schema': env_var('SCHEMA')}) }}select 1", ["select 1"]),
        ("{{ config(enabled=true) }}select {{ var('column', 'a') }}", []),
    ],
)
def test_only_the_query_itself_must_do_without_dbt(code, queries):
    node = {"unique_id": "m", "name": "m", "resource_type": "model", "depends_on": {}}
    project = Project("shop", {"nodes": {"m": node | {"raw_code": code}}}, DUCKDB)
    assert render_branches(project, project.assets["m"]) == queries
