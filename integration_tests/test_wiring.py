"""A guard that is not in place stops the run, and says how to put it back."""

import shutil
import subprocess
import sys

import pytest

from contract_text import document
from harness import PROFILE, PROJECT, STATUS_CONTRACT, Project

pytestmark = pytest.mark.slow

GOOD = "select 1 as id, 'active' as status"
SHIMS = "macros/contract_guard_shims.sql"
CUSTOM = """
{% materialization plain, default %}
  {{ run_hooks(pre_hooks) if config.get('meta', {}).get('hooks') }}
  {% call statement('main') %} create or replace table {{ this }} as {{ sql }} {% endcall %}
  {{ run_hooks(post_hooks) if config.get('meta', {}).get('hooks') }}
  {% do adapter.commit() %}
  {{ return({'relations': [this.incorporate(type='table')]}) }}
{% endmaterialization %}
"""
FAULTS = {
    "no_shims": (lambda p: (p.path / SHIMS).unlink(), "Run `contract-guard init`"),
    "edited_shim": (
        lambda p: p.replace(
            SHIMS, "contract_guard.guard('table')", "dbt.materialization_table_duckdb()"
        ),
        "missing the guard or are overridden: table",
    ),
    "no_hook": (
        lambda p: p.write("dbt_project.yml", PROJECT),
        "The pre-hook {{ contract_guard.enforce() }} is missing",
    ),
    "other_version": (
        lambda p: p.replace(
            "dbt_packages/contract_guard/dbt_project.yml", 'version: "', 'version: "9'
        ),
        "install the same version of both",
    ),
    "dispatched_away": (
        lambda p: p.write("macros/x.sql", "{% macro duckdb__guard_can_rename(r) %}{% endmacro %}"),
        "override the guard's own: shop.duckdb__guard_can_rename",
    ),
    "hooks_disabled": (
        lambda p: p.replace(
            "dbt_project.yml", "  shop:", "  contract_guard: {+enabled: false}\n  shop:"
        ),
        "on-run-start hook did not run",
    ),
    "unknown_model": (
        lambda p: p.contract("peoples", STATUS_CONTRACT),
        "contracts/peoples.odcs.yaml:6: The project has no model, seed, snapshot or source table "
        "'peoples'. Did you mean 'people'?",
    ),
    "two_contracts": (
        lambda p: p.write("contracts/z.yml", document("PEOPLE", STATUS_CONTRACT)),
        "contracts/z.yml:6: people has two contracts: this one and contracts/people.odcs.yaml:6",
    ),
    "misspelt_key": (
        lambda p: p.replace("contracts/people.odcs.yaml", "required", "requierd"),
        "contracts/people.odcs.yaml:13: Unknown key 'requierd'. Did you mean 'required'?",
    ),
    "ephemeral": (lambda p: p.model("people", GOOD, materialized="ephemeral"), "is ephemeral"),
    "custom_materialization": (
        lambda p: (
            p.write("macros/plain.sql", CUSTOM),
            p.model("people", GOOD, materialized="plain"),
        ),
        "cannot check the materialization 'plain'",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_nothing_is_built(project, name):
    fault, hint = FAULTS[name]
    project.model("people", GOOD, STATUS_CONTRACT)
    project.model("other", "select 1 as n")
    fault(project)
    build = project.build()
    assert not build.success
    assert hint in build.output
    assert project.relations() == set()
    if name not in ("other_version", "hooks_disabled"):
        assert [trace["outcome"] for trace in build.traces] == ["error"]
        assert build.report["outcome"] == "error"
        assert build.report["problems"][0]["suggestion"]


def test_a_missing_plugin_stops_the_run(project):
    project.model("people", GOOD)
    hide = "import sys, types; sys.modules['dbt_contract_guard'] = types.ModuleType('absent')"
    run = subprocess.run(
        [sys.executable, "-c", f"{hide}; from dbt.cli.main import cli; cli(['build'])"],
        cwd=project.path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 2
    assert "Install the Python package dbt-contract-guard" in run.stdout
    assert project.relations() == set()


def test_a_project_without_the_package_is_untouched(tmp_path):
    project = Project(tmp_path)
    project.write("dbt_project.yml", PROJECT)
    project.write("profiles.yml", PROFILE)
    project.model("people", "select '{{ modules | join(' ') }}' as modules", STATUS_CONTRACT)
    build = project.build()
    assert build.success
    assert project.sql("show tables") == [("people",)]
    assert "contract_guard" not in build.output + project.rows("people")[0][0]
    assert build.report is None


def test_an_uncontracted_custom_materialization_is_traced_and_checked_for_views(project):
    project.write("macros/plain.sql", CUSTOM)
    project.model("silent", GOOD, materialized="plain")
    project.raw("raw", GOOD)
    project.model("hooked", "from raw", materialized="plain", meta={"hooks": True})
    project.model("shown", "from {{ ref('hooked') }}", STATUS_CONTRACT, materialized="view")
    assert [trace["outcome"] for trace in project.build().traces] == ["allowed"] * 3
    project.sql("update raw set status = 'probably_churned'")
    assert project.build().outcome("hooked") == "blocked"
    assert project.rows("shown") == [(1, "active")]


def test_init_after_an_upgrade_replaces_the_packages_files(project):
    project.write("vendor/contract_guard/macros/old.sql", "{% macro guard() %}{% endmacro %}")
    shutil.rmtree(project.path / "vendor/contract_guard/models")
    project.model("people", GOOD, STATUS_CONTRACT)
    assert project.cli("init").exit_code == 0
    assert project.dbt("deps").success
    build = project.build("--warn-error", "--no-partial-parse")
    assert build.success, build.output
    assert "Deprecat" not in build.output
