import pytest
from test_init import run, snapshot

from contract_guard.policy.files import load_policy

PROFILE = """
shop:
  target: dev
  outputs:
    dev: {type: duckdb, path: dev.duckdb}
    prod: {type: duckdb, path: prod.duckdb}
    "no": {type: duckdb, path: prod.duckdb, schema: ci}
    backfill: {type: duckdb, path: ./prod.duckdb, schema: MAIN, threads: 16}
"""
OWN = """\
# Ours
mode: sandbox  # for now
modes:
  # Never lax
  - {target: "no", mode: enforce}
  - {target: prod, mode: sandbox}
  - {folder: models/lab, mode: observe}  # the lab
# The end
"""


@pytest.fixture
def init(tmp_path):
    (tmp_path / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    (tmp_path / "profiles.yml").write_text(PROFILE)
    return lambda *arguments: run("init", "--project-dir", tmp_path, *arguments)


def modes(folder):
    return [load_policy(folder).mode_for(name) for name in ("prod", "backfill", "dev", "no", "new")]


def test_plain_init_suggests_it_and_guesses_nothing(init, tmp_path):
    assert "init --production TARGET" in init().output
    assert modes(tmp_path) == ["enforce"] * 5
    assert "backfill is no sandbox" in init("--production", "prod").output
    assert modes(tmp_path) == ["enforce", "enforce", "sandbox", "sandbox", "enforce"]
    first = snapshot(tmp_path)
    assert "--production" not in init().output
    assert init("--production", "prod").exit_code == 0
    assert snapshot(tmp_path) == first


@pytest.mark.parametrize("own", [None, "", "# Later\n", "modes:\n", "modes: []\n", OWN])
def test_it_keeps_the_comments_and_can_be_undone(init, tmp_path, own):
    policy = tmp_path / "contracts/policy.yml"
    if own is not None:
        policy.parent.mkdir()
        policy.write_text(own)
    before = snapshot(tmp_path)
    assert init().exit_code == 0
    comments = [line[line.index("#") :] for line in policy.read_text().splitlines() if "#" in line]
    assert init("--production", "prod").exit_code == 0
    assert modes(tmp_path)[:3] == ["enforce", "enforce", "sandbox"]
    assert [comment for comment in comments if comment not in policy.read_text()] == []
    if own == OWN:
        assert modes(tmp_path)[3] == "enforce"
        assert load_policy(tmp_path).mode_for("dev", "models/lab") == "observe"
    assert init("--remove").exit_code == 0
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--production", "prd"], "no target 'prd', only dev, prod, no, backfill"),
        (["--production", ""], "no target"),
        (["--production", "prod", "--profiles-dir", "nowhere"], "cannot be read"),
        (["--production", "prod", "--remove"], "--remove takes no --production"),
    ],
)
def test_a_mistake_changes_nothing(init, tmp_path, arguments, message):
    before = snapshot(tmp_path)
    result = init(*arguments)
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert snapshot(tmp_path) == before
