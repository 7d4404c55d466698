"""The two ways in which the dbt package reaches a project."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from contract_guard.core.bundled import package_root
from harness import PROFILE, PROJECT, STATUS_CONTRACT, Project

pytestmark = pytest.mark.slow


def run(*command, cwd, **environment):
    return subprocess.run(
        command, cwd=cwd, env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout


def new_project(path):
    project = Project(path)
    project.write("dbt_project.yml", PROJECT)
    project.write("profiles.yml", PROFILE)
    project.model("people", "select 1 as id, 'probably_churned' as status", STATUS_CONTRACT)
    return project


def test_a_wheel_carries_the_dbt_package_and_the_demo(tmp_path):
    run(
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "-t",
        "wheel",
        "-d",
        tmp_path,
        cwd=package_root(),
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert (tmp_path / "site/contract_guard/_files/integration_tests/logistics/models").is_dir()
    project = new_project(tmp_path / "shop")
    script = "import contract_guard.interfaces.cli.main as m; print(m.__file__); m.main(['init'])"
    output = run(sys.executable, "-c", script, cwd=project.path, PYTHONPATH=str(tmp_path / "site"))
    assert output.startswith(str(tmp_path / "site"))
    assert project.dbt("deps").success
    assert project.build().outcome("people") == "blocked"


def test_dbt_deps_installs_it_from_git(tmp_path):
    repository = tmp_path / "any_name"
    for folder in ("macros", "models", "contracts"):
        shutil.copytree(package_root() / folder, repository / folder)
    shutil.copy(package_root() / "dbt_project.yml", repository)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add"]):
        run("git", *identity, *command, cwd=repository)
    project = new_project(tmp_path / "shop")
    project.write("packages.yml", f"packages: [{{git: '{repository.as_uri()}', revision: main}}]")
    assert project.dbt("deps").success
    assert project.cli("init").exit_code == 0
    assert not (project.path / "vendor").exists()
    assert project.build().outcome("people") == "blocked"
