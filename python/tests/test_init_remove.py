import itertools
import json
import shutil

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from contract_guard.interfaces.cli.main import main
from contract_guard.manifest.hooks import ENFORCE
from contract_guard.operations.init import wire
from contract_guard.policy.signatures import new_key

pytestmark = pytest.mark.slow

RECEIPT = ".contract_guard_init.json"
SECTIONS = (
    "",
    "NAME:\n",
    "NAME: {}\n",
    "NAME: ~  # none yet\n",
    "NAME:\n    # Ours\n    shop:\n        +enabled: true\n\n",
    "NAME: {shop: {+enabled: true}, +pre-hook: 'select 1'}\n",
    "NAME:\n  +pre_hook:   select 1  # mine\n  +post-hook: select 2\n",
    "NAME:\n  +pre-hook: |\n    select 1\n  # After\n  +tags: [a]\n",
    "NAME:\n  +pre-hook: [ 'select 1' ]\n",
    "NAME:\n  +pre-hook: []\n",
    "NAME:\n  +pre-hook:\n  - select 1  # first\n  - sql: select 2\n    transaction: false\n",
    "NAME:\n  pre-hook: {sql: select 1, transaction: false}\n",
    "NAME:\n  +pre-hook: &NAME [select 1]\n  +post-hook: *NAME\n",
    "NAME:\n  <<: *shared\n  +tags: [é]\n",
    "NAME: *shared\n",
)
LISTINGS = (
    None,
    "",
    "# None yet\n",
    "packages:\n",
    "packages: []\n",
    "packages: [{local: ../a}]\n",
    "# Ours\npackages:\n- local: ../a  # why\n\n# The end\n",
    "packages:\n    - package: dbt-labs/dbt_utils\n      version: [ '>=1.0' ]\n",
)
EACH_LAYOUT = list(zip(SECTIONS, itertools.cycle(LISTINGS)))


@pytest.fixture(autouse=True)
def small_package(monkeypatch):
    """Copying the real one would take most of these tests' time."""
    files = {"dbt_project.yml": "name: contract_guard\n", "macros/hooks/run.sql": ""}
    monkeypatch.setattr(wire, "_package_files", lambda to: ((to / n, files[n]) for n in files))


def run(folder, *options, exit_code=0):
    arguments = ["init", "--project-dir", str(folder), "--format=json", *options]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def append(path, text):
    path.write_bytes(path.read_bytes() + text.encode())


@st.composite
def styled(draw, text):
    """With or without a BOM and a last line break, and with any mix of line endings."""
    text = text.removesuffix("\n") if draw(st.booleans()) else text
    text = text.replace("\n", "\r\n", draw(st.sampled_from([2, 0, -1])))
    return (draw(st.sampled_from(["", "\ufeff"])) + text).encode()


def generated_project(draw, folder, models, listing):
    text = draw(st.sampled_from(["", "---\n", "# Shop\n"])) + "name:   'shop'  # aligned\n"
    text += "vars:\n  shared: &shared {+enabled: true}\n" + models.replace("NAME", "models")
    # Rotated, since the first example takes the first of each choice.
    for step, name in ((5, "seeds"), (10, "snapshots")):
        at = SECTIONS.index(models) + step + draw(st.integers(0, len(SECTIONS) - 1))
        text += SECTIONS[at % len(SECTIONS)].replace("NAME", name)
    (folder / "dbt_project.yml").write_bytes(draw(styled(text)))
    if listing is not None:
        name = draw(st.sampled_from(["packages.yml", "dependencies.yml"]))
        (folder / name).write_bytes(draw(styled(listing)))
    for name in draw(st.sets(st.sampled_from(["macros", "contracts", "vendor"]))):
        (folder / name).mkdir()
    return folder


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "dbt_project.yml").write_text(
        "name: shop\nmodels:\n  +pre-hook: select 1  # mine\n"
    )
    return tmp_path


@pytest.mark.parametrize(("models", "listing"), EACH_LAYOUT)
@settings(max_examples=2)
@given(data=st.data())
def test_removing_restores_every_byte_and_folder(tmp_path_factory, models, listing, data):
    folder = generated_project(data.draw, tmp_path_factory.mktemp("shop"), models, listing)
    before = snapshot(folder)
    run(folder)
    assert run(folder, "--remove")["restored"][0] == "dbt_project.yml"
    assert snapshot(folder) == before
    assert run(folder, "--remove") == {"restored": [], "removed": [], "notes": []}


def hooks_and_rest(text):
    """A missing section, an empty one and one with no hooks all mean the same to dbt."""
    config = yaml.safe_load(text)
    for name in ("models", "seeds", "snapshots"):
        section = dict(config.get(name) or {})
        own = [section.pop(k) for k in ("+pre-hook", "+pre_hook", "pre-hook") if k in section]
        config[name] = section, [h for v in own for h in (v if isinstance(v, list) else [v])]
    return config


@pytest.mark.parametrize(("models", "listing"), EACH_LAYOUT[: len(LISTINGS)])
@settings(max_examples=2)
@given(data=st.data())
def test_without_its_receipt_it_keeps_the_meaning_and_the_comments(
    tmp_path_factory, models, listing, data
):
    folder = generated_project(data.draw, tmp_path_factory.mktemp("shop"), models, listing)
    file = folder / "dbt_project.yml"
    before = file.read_text()
    run(folder)
    (folder / RECEIPT).unlink()
    run(folder, "--remove")
    assert hooks_and_rest(file.read_text()) == hooks_and_rest(before)
    assert all(line.partition("#")[2] in file.read_text() for line in before.splitlines())
    assert not any(b"contract_guard" in (text or b"") for text in snapshot(folder).values())


@pytest.mark.parametrize("runs_init_again", [False, True])
def test_later_edits_stay(shop, runs_init_again):
    file = shop / "dbt_project.yml"
    before = file.read_text()
    run(shop)
    file.write_text(f"# New\n{file.read_text()}  +tags: [new]\n")
    append(shop / "packages.yml", "  - local: ../other\n")
    append(shop / "contracts/policy.yml", "run_parameters: [batch]\n")
    (shop / "contracts/orders.odcs.yaml").write_text("mine")
    if runs_init_again:
        (shop / "macros/contract_guard_shims.sql").unlink()
        run(shop)
    run(shop, "--remove")
    assert file.read_text() == f"# New\n{before}snapshots:\n  +tags: [new]\n"
    assert (shop / "packages.yml").read_text() == "packages:\n  - local: ../other\n"
    kept = {path.name for path in (shop / "contracts").iterdir()}
    assert kept == {"orders.odcs.yaml", "policy.yml", "policy.schema.json"}


@pytest.mark.parametrize(("models", "listing"), EACH_LAYOUT[: len(SECTIONS)])
@settings(max_examples=1)
@given(data=st.data())
def test_removing_after_an_edit_leaves_each_section_once(tmp_path_factory, models, listing, data):
    tmp_path = generated_project(data.draw, tmp_path_factory.mktemp("shop"), models, listing)
    file = tmp_path / "dbt_project.yml"
    before = file.read_text() + "\nversion: '2'\n"
    run(tmp_path)
    append(file, "\nversion: '2'\n")
    run(tmp_path, "--remove")
    assert hooks_and_rest(file.read_text()) == hooks_and_rest(before)
    assert all(file.read_text().count(f"\n{name}:") <= 1 for name in ("models", "seeds"))


def test_a_checkout_with_other_line_endings_is_restored_in_those(shop):
    before = (shop / "dbt_project.yml").read_bytes()
    run(shop)
    for path in filter(lambda path: path.is_file(), shop.rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    run(shop, "--remove")
    assert snapshot(shop) == {shop / "dbt_project.yml": before.replace(b"\n", b"\r\n")}


@pytest.mark.parametrize("policy", [None, "mode: observe  # for now"])
def test_an_approver_that_init_added_goes_too(shop, policy):
    key = new_key(shop / "key")
    if policy:
        (shop / "contracts").mkdir()
        (shop / "contracts/policy.yml").write_text(policy)
    before = snapshot(shop)
    run(shop)
    run(shop, "--approver", f"olga={key}.pub")
    run(shop, "--remove")
    assert snapshot(shop) == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_keeps_its_encoding_and_line_endings(shop, encoding):
    key, policy = new_key(shop / "key"), shop / "contracts/policy.yml"
    policy.parent.mkdir()
    original = "\ufeffmode: observe  # Zoé\r\n".encode(encoding)
    policy.write_bytes(original)
    run(shop, "--approver", f"René={key}.pub")
    assert policy.read_bytes().startswith(original + "approvers:\r\n".encode(encoding))
    assert "name: René\r\n".encode(encoding) in policy.read_bytes()
    run(shop, "--remove")
    assert policy.read_bytes() == original


@pytest.mark.parametrize("is_link", [True, False])
def test_the_installed_package_and_its_lock_entry_go(shop, is_link):
    append(shop / "dbt_project.yml", "packages-install-path: libs\n")
    (shop / "packages.yml").write_text("packages:\n  - local: ../a\n")
    (shop / "libs/a").mkdir(parents=True)
    lock = "packages:\n  - local: ../a\n    name: a\n{}sha1_hash: {}\n"
    (shop / "package-lock.yml").write_text(lock.format("", "0a1"))
    before = snapshot(shop)
    run(shop)
    entry = "  - local: vendor/contract_guard\n    name: contract_guard\n"
    (shop / "package-lock.yml").write_text(lock.format(entry, "0b2"))
    if is_link:
        (shop / "libs/contract_guard").symlink_to(shop / "vendor/contract_guard")
    else:
        shutil.copytree(shop / "vendor/contract_guard", shop / "libs/contract_guard")
    run(shop, "--remove")
    assert snapshot(shop) == before


def test_a_package_of_the_users_own_is_unlisted_and_its_uses_are_named(shop):
    (shop / "guard").mkdir()
    (shop / "guard/dbt_project.yml").write_text("name: contract_guard")
    (shop / "packages.yml").write_text("packages:\n  - local: guard\n  # Utils\n  - local: a\n")
    (shop / "models").mkdir()
    (shop / "models/audit.sql").write_text("select * from {{ ref('decision_traces') }}")
    run(shop)
    (note,) = run(shop, "--remove")["notes"]
    assert "models/audit.sql" in note
    assert (shop / "packages.yml").read_text() == "packages:\n  # Utils\n  - local: a\n"
    assert (shop / "guard/dbt_project.yml").exists()


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("packages.yml", "packages: [", "Invalid YAML"),
        ("package-lock.yml", "packages: [", "Invalid YAML"),
        (RECEIPT, "<<<<<<< HEAD", "is damaged"),
        (
            "dbt_project.yml",
            f"name: shop\nmodels:\n  +pre-hook: &h '{ENFORCE}'\nseeds:\n  +pre-hook: *h\n",
            "cannot be taken out alone",
        ),
    ],
)
def test_nothing_changes_when_it_cannot_finish(shop, file, text, cause):
    run(shop)
    (shop / file).write_text(text)
    before = snapshot(shop)
    assert cause in run(shop, "--remove", exit_code=2)["problems"][0]["cause"]
    assert snapshot(shop) == before
