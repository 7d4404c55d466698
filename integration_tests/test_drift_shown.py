"""What `status` and `draft --profile` make of a history of builds."""

import json

import pytest
import yaml
from drifted_shop import COMMENT, drifted_shop

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def story(new_project, keys):
    return drifted_shop(new_project(), keys)


def test_status_says_what_hold_would_have_stopped(story):
    drift = json.loads(story.project.cli("status", "--format=json").stdout)["drift"]
    (row,) = drift["would_hold"]
    trace_id = story.bad.trace("halved")["trace_id"]
    assert (row["asset"], row["times"], row["judged"]) == ("halved", 1, 3)
    assert row["trace_id"] == trace_id
    assert (drift["learning_assets"], drift["profiled_assets"]) == (1, 6)
    text = story.project.cli("status").output
    assert f"`hold` would have stopped 1 of {drift['judged']} judged builds" in text
    assert f"trace {trace_id[:8]}\n    halved has 250 rows; the last 6 builds had 502 to 5" in text


def test_status_counts_the_assets_with_too_little_history(story):
    assert "too little history to judge 5 of 5 assets" in story.early
    assert "would have stopped" not in story.early


def suggested(text):
    """By column, the rules that come from history."""
    (table,) = yaml.safe_load(text)["schema"]
    entries = {None: table} | {each["name"]: each for each in table["properties"]}
    return {
        name: [r for r in each.get("quality", ()) if "Suggested as" in r.get("description", "")]
        for name, each in entries.items()
    }


def limits(rules):
    return {name: most for rule in rules for name, most in rule.get("implementation", {}).items()}


def test_a_steady_table_gets_ranges_that_leave_out_its_drift_and_the_rerun_of_it(story):
    rules = suggested(story.project.cli("draft", "halved", "--profile", "--stdout").stdout)
    ((low, high),) = (rule["mustBeBetween"] for rule in rules[None])
    assert 250 < low < 500 < 511 < high < 1000
    assert "7 builds had 501 to 510 rows" in rules[None][0]["description"]
    assert limits(rules["amount"]) == {"sumChange": 10}
    assert rules["amount"][-1]["query"].endswith("where {property} > 50")  # It has `< 0` already.
    assert rules["id"] == []


@pytest.fixture(scope="module")
def updated(story):
    result = story.project.cli("draft", "--update", "--profile")
    assert result.exit_code == 0, result.output
    files = (story.project.path / "contracts").glob("*.odcs.yaml")
    return result.output, {file.name.split(".")[0]: file.read_text() for file in files}


def test_a_growing_table_gets_no_upper_bound_and_a_classified_column_no_values(updated):
    text = updated[1]["growing"]
    rules = suggested(text)
    assert [limits([rule]) for rule in rules[None]] == [{"rowCountChange": 20}]
    assert "{property} >" not in text
    assert [list(limits([rule])) for rule in rules["pay"]] == [["nullShareChange"]]
    assert COMMENT in text


def test_batches_get_only_relative_bounds(updated):
    rules = [rule for own in suggested(updated[1]["batches"]).values() for rule in own]
    assert all("implementation" in rule for rule in rules)
    assert set(limits(rules)) == {"rowCountChange", "sumChange", "nullShareChange"}


def test_too_little_history_gives_no_bounds(story, updated):
    output, files = updated
    assert "young: No bounds are suggested from history, as it has 1 build" in output
    assert "Suggested" not in files["young"]


def test_the_bounds_pass_lint_and_the_next_build_and_notice_a_bad_day(story, updated):
    project = story.project
    assert "No contract edit needs a signature" in updated[0]
    assert project.cli("lint").exit_code == 0
    build = story.day()
    assert build.success, build.output
    assert [f for f in build.findings if f["status"] == "fail"] == []
    again = project.cli("draft", "--update", "--profile", "--format=json")
    assert json.loads(again.stdout)["files"] == []
    passed = {f["rule"] for f in build.findings_of("halved", "pass")}
    assert {"rowCount", "sumChange", "nullShareChange", "sql"} <= passed
    spoiled = story.day(halved={"rows": 250, "times": 3})
    assert spoiled.outcome("halved") == "allowed"
    assert {("rowCount", None), ("sumChange", "amount"), ("sql", "amount")} <= spoiled.failures(
        "halved"
    )


def test_an_edited_model_gets_no_bounds_from_its_old_rows(story):
    story.project.replace("models/held.sql", "raw_held", "raw_held where id < 9")
    drafted = story.project.cli("draft", "held", "--profile", "--stdout")
    assert "its code has changed since its last build" in drafted.output
    assert "Suggested as" not in drafted.stdout
