import json

import duckdb

from harness import Project


def test_the_demo_plays_its_story_through_real_builds(tmp_path):
    result = Project(tmp_path).cli("demo", "story", "--format", "json")
    assert result.exit_code == 0, result.output
    assert "probably_churned" in str(json.loads(result.output)["scenes"][1])
    with duckdb.connect(tmp_path / "story/logistics.duckdb") as warehouse:
        refusals = warehouse.sql(
            "select actor, asset, outcome, impacted_exposures, impacted_models = 47 "
            "from decision_traces where not passed order by decided_at"
        ).fetchall()
        statuses = warehouse.sql("select distinct customer_status from dim_customers").fetchall()
    assert refusals == [
        ("retention-agent", "dim_customers", "blocked", 1, False),
        ("retention-agent", "fct_shipments", "blocked", 3, True),
    ]
    assert sorted(statuses) == [("active",), ("churned",), ("paused",)]

    story = Project(tmp_path / "story")
    assert story.cli("lint").output.startswith("OK: 4 contracts")
    story.replace("contracts/shipments.odcs.yaml", "to: dim_carriers.", "to: dim_carrier.")
    assert "Did you mean 'dim_carriers'?" in story.cli("lint").output

    again = Project(tmp_path).cli("demo", "story")
    assert (again.exit_code, "not empty" in again.output) == (2, True)
